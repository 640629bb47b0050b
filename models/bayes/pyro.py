"""Models of λ for Pyro, with their guides. Copy this file to change them."""

# This comes first, so that a missing extra is named.
from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

# isort: split
from functools import cache

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Tensor
from torch.distributions import biject_to

from cb_models.priors import logit_support, posterior_moments
from cb_ppl import core

__all__ = ["grouped_guide", "grouped_model", "guide", "model"]


def model(
    x: Tensor | None, prior: dist.Distribution, weights: Tensor | float = 1.0, *, size: int = 100
) -> Tensor:
    """Model one λ for x of shape (rows,), or one for each column of (rows, columns).

    Args:
        x: values in [0, 1], or None to generate them.
        prior: any distribution of the logit. To generate a table, expand it to (columns,).
        weights: how often each row counts: a positive number, or one for each row.
        size: the number of rows to generate.

    >>> model(None, dist.Normal(0.0, 5.0).expand([3]), size=10).shape
    torch.Size([10, 3])
    """
    prior = _for_columns(prior, x)
    logits = _before_rows(pyro.sample("logits", prior), prior.event_dim)
    with pyro.plate("rows", size if x is None else len(x)), pyro.poutine.scale(scale=weights):
        return pyro.sample("x", ContinuousBernoulli(logits=logits).to_event(prior.event_dim), obs=x)


def guide(
    x: Tensor | None, prior: dist.Distribution, weights: Tensor | float = 1.0, *, size: int = 100
) -> None:
    """Learn the size and the mean of pseudo-data that update a `LogitCBeta` prior.

    Any other prior gets a normal guide. Both start at the posterior, except that a joint prior is
    left out of the start. x serves only for that, so after a fit it may be None.
    """
    mean, count = (None, None) if x is None else _mean_and_count(x, weights)
    if isinstance(prior, LogitCBeta):
        mean = pyro.param("mean", mean, constraints.unit_interval)
        count = pyro.param("count", count, constraints.positive)
        pyro.sample("logits", prior.posterior(mean[None], count[None]).to_event())
    else:
        pyro.sample("logits", _normal_guide("logits", prior, mean, count))


def grouped_model(
    x: Tensor | None, prior: dist.Distribution, *, groups: Tensor, num_groups: int | None = None
) -> Tensor:
    """Model one λ for each group. They share a prior worth `strength` values at a common mean.

    Args:
        x: values in [0, 1] of shape (rows,), or None to generate one for each entry of `groups`.
        prior: any distribution of the population's logit.
        groups: each row's group, as an integer from 0.
        num_groups: by default, one more than the largest of those.
    """
    population = pyro.sample("population_logits", _for_columns(prior, None))
    strength = pyro.sample("strength", dist.LogNormal(population.new_zeros(()), 3.0))
    with pyro.plate("groups", num_groups or int(groups.max()) + 1):
        logits = pyro.sample("logits", _group_prior(population, strength))
    with pyro.plate("rows", len(groups)):
        return pyro.sample("x", ContinuousBernoulli(logits=logits[..., _index(groups)]), obs=x)


def grouped_guide(
    x: Tensor | None, prior: dist.Distribution, *, groups: Tensor, num_groups: int | None = None
) -> None:
    """Draw the two shared parameters from normals, and update their prior for each group.

    The update is on `group_count` values of mean `group_mean`. These start at the data's, where it
    is exact. After a fit x may be None.
    """
    num_groups = num_groups or int(groups.max()) + 1
    overall = None if x is None else _inside(x.mean())
    around = _normal_guide("population", prior, overall, num_groups)  # a group as one value
    population = pyro.sample("population_logits", around)
    loc = pyro.param("strength_loc", population.new_zeros(()))
    scale = pyro.param("strength_scale", population.new_tensor(0.3), constraints.positive)
    strength = pyro.sample("strength", dist.LogNormal(loc, scale))

    means, counts = (None, None) if x is None else _group_means(x, _index(groups), num_groups)
    mean = pyro.param("group_mean", means, constraints.unit_interval)
    count = pyro.param("group_count", counts, constraints.positive)
    with pyro.plate("groups", num_groups):
        pyro.sample("logits", _group_prior(population, strength).posterior(mean[None], count[None]))


def _for_columns(prior: dist.Distribution, x: Tensor | None) -> dist.Distribution:
    """Return the prior of all columns' logits as one event."""
    logit_support(prior)  # it refuses a prior of λ itself
    if x is not None and not prior.event_shape:
        prior = prior.expand(x.shape[1:])
    if isinstance(prior, dist.Distribution):
        return prior.to_event()
    return dist.Independent(prior, len(prior.batch_shape))  # it gives torch's own Pyro's methods


def _before_rows(value: Tensor, event_dim: int) -> Tensor:
    """Restore the axis of the rows, which a vectorised `Predictive`, as in ArviZ, leaves out."""
    has_draws_there = value.ndim > event_dim and value.shape[-event_dim - 1] > 1
    return value.unsqueeze(-event_dim - 1) if has_draws_there else value


def _group_prior(population: Tensor, strength: Tensor) -> LogitCBeta:
    """Return the C-Beta that is worth `strength` values at the mean of the population's CB."""
    return LogitCBeta(strength * core.mean(population), strength * core.mean(-population), strength)


def _normal_guide(
    name: str, prior: dist.Distribution, mean: Tensor | None, count: Tensor | int | None
) -> dist.Distribution:
    """Return a normal on the prior's support, started at the posterior given `count` values."""
    to_support = biject_to(logit_support(prior))
    start = cache(lambda: posterior_moments(prior, to_support, mean, count))
    # Through sinh, an optimiser's steps grow with the logit, which may be in the thousands.
    loc = pyro.param(f"{name}_loc", lambda: start()[0].asinh()).sinh()
    scale = pyro.param(f"{name}_scale", lambda: start()[1], constraints.positive)
    return dist.TransformedDistribution(dist.Normal(loc, scale).to_event(), to_support)


def _mean_and_count(x: Tensor, weights: Tensor | float) -> tuple[Tensor, Tensor]:
    """Return each column's weighted mean and total weight."""
    weights = torch.as_tensor(weights).to(x).expand(len(x))
    mean = _inside(weights @ x / weights.sum())
    return mean, torch.ones_like(mean) * weights.sum()


def _group_means(x: Tensor, groups: Tensor, num_groups: int) -> tuple[Tensor, Tensor]:
    """Return each group's mean and count. An empty group's count is small, but positive."""
    counts = x.new_zeros(num_groups).index_add(0, groups, torch.ones_like(x)).clamp_min(1e-6)
    return _inside(x.new_zeros(num_groups).index_add(0, groups, x) / counts), counts


def _index(groups: Tensor) -> Tensor:
    """pandas's codes are often 8-bit integers, which torch does not take as an index."""
    if (groups := torch.as_tensor(groups).long()).min() < 0:
        raise ValueError("Groups are counted from 0. pandas gives a missing label the code -1.")
    return groups


def _inside(mean: Tensor) -> Tensor:
    """Move a mean off exactly 0 and 1, where its logit would be infinite."""
    return torch.where(mean == 0, 1e-6, torch.where(mean == 1, 1 - 1e-6, mean))
