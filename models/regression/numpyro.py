"""The regression model for NumPyro. For SVI its guide is `AutoMultivariateNormal`."""

import numpyro
import numpyro.distributions as dist

from .model import Problem


def model(problem: Problem) -> None:
    values = {}
    for site in problem.model.sampled_sites:
        values[site.name] = numpyro.sample(site.name, site.distribution(dist))
    numpyro.factor("y", problem.log_likelihood(values))
