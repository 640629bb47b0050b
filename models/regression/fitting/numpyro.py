"""The regression model for NumPyro. For SVI its guide is `AutoMultivariateNormal`."""

import numpyro
import numpyro.distributions as dist

from ..model.problem import Problem


def model(problem: Problem) -> None:
    values = {}
    for site in problem.model.sampled_sites:
        prior = getattr(dist, site.law)(*site.prior).to_event(len(site.shape))
        values[site.name] = numpyro.sample(site.name, prior)
    numpyro.factor("y", problem.log_likelihood(values))
