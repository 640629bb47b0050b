"""The regression model for Pyro. For SVI its guide is `AutoMultivariateNormal`."""

import pyro
import pyro.distributions as dist

from ..model.problem import Problem


def model(problem: Problem) -> None:
    values = {}
    for site in problem.model.sampled_sites:
        prior = getattr(dist, site.law)(*site.prior).to_event(len(site.shape))
        values[site.name] = pyro.sample(site.name, prior)
    pyro.factor("y", problem.log_likelihood(values))
