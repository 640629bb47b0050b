"""The regression model for Pyro. For SVI its guide is `AutoMultivariateNormal`."""

import pyro
import pyro.distributions as dist

from .model import Problem


def model(problem: Problem) -> None:
    values = {}
    for site in problem.model.sampled_sites:
        values[site.name] = pyro.sample(site.name, site.distribution(dist))
    pyro.factor("y", problem.log_likelihood(values))
