"""Models of λ for NumPyro, with their guides. Copy this file to change them."""

# This comes first, so that a missing extra is named.
from cb_ppl.numpyro import ContinuousBernoulli, LogitCBeta

# isort: split
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_models.priors import logit_support, posterior_moments
from cb_ppl import core

__all__ = ["grouped_guide", "grouped_model", "guide", "model"]


def model(
    x: Array | None, prior: dist.Distribution, weights: Array | float = 1.0, *, size: int = 100
) -> Array:
    """Model one λ for x of shape (rows,), or one for each column of (rows, columns).

    Args:
        x: values in [0, 1], or None to generate them.
        prior: any distribution of the logit. To generate a table, expand it to (columns,).
        weights: how often each row counts: one number, or of shape (rows,).
        size: the number of rows to generate.

    >>> numpyro.handlers.seed(model, 0)(None, dist.Normal(0.0, 5.0).expand([3]), size=10).shape
    (10, 3)
    """
    prior = _for_columns(prior, x)
    logits = numpyro.sample("logits", prior)
    rows = size if x is None else len(x)
    with numpyro.plate("rows", rows), numpyro.handlers.scale(scale=weights):
        likelihood = ContinuousBernoulli(logits=logits).to_event(prior.event_dim)
        return numpyro.sample("x", likelihood, obs=x)


def guide(
    x: Array | None, prior: dist.Distribution, weights: Array | float = 1.0, *, size: int = 100
) -> None:
    """Learn the size and the mean of pseudo-data that update a `LogitCBeta` prior.

    Any other prior gets a normal guide. Both start at the posterior, except that a joint prior is
    left out of the start. x serves only for that, so after a fit it may be None.
    """
    mean, count = (None, None) if x is None else _mean_and_count(x, weights)
    base = prior.base_dist if isinstance(prior, dist.ExpandedDistribution) else prior
    if isinstance(base, LogitCBeta):
        mean = numpyro.param("mean", mean, constraint=constraints.unit_interval)
        count = numpyro.param("count", count, constraint=constraints.positive)
        numpyro.sample("logits", base.posterior(mean[None], count[None]).to_event())
    else:
        numpyro.sample("logits", _normal_guide("logits", prior, mean, count))


def grouped_model(
    x: Array | None, prior: dist.Distribution, *, groups: Array, num_groups: int | None = None
) -> Array:
    """Model one λ for each group. They share a prior worth `strength` values at a common mean.

    Args:
        x: values in [0, 1] of shape (rows,), or None to generate one for each entry of `groups`.
        prior: any distribution of the population's logit.
        groups: each row's group, as an integer from 0.
        num_groups: by default, one more than the largest of those. Give it if `groups` is traced.
    """
    population = numpyro.sample("population_logits", _for_columns(prior, None))
    strength = numpyro.sample("strength", dist.LogNormal(0.0, 3.0))
    with numpyro.plate("groups", _count(groups, num_groups)):
        logits = numpyro.sample("logits", _group_prior(population, strength))
    with numpyro.plate("rows", len(groups)):
        return numpyro.sample("x", ContinuousBernoulli(logits=_take(logits, groups)), obs=x)


def grouped_guide(
    x: Array | None, prior: dist.Distribution, *, groups: Array, num_groups: int | None = None
) -> None:
    """Draw the two shared parameters from normals, and update their prior for each group.

    The update is on `group_count` values of mean `group_mean`. These start at the data's, where it
    is exact. After a fit x may be None.
    """
    num_groups = _count(groups, num_groups)
    overall = None if x is None else _inside(jnp.mean(x))
    around = _normal_guide("population", prior, overall, num_groups)  # a group as one value
    population = numpyro.sample("population_logits", around)
    loc = numpyro.param("strength_loc", 0.0)
    scale = numpyro.param("strength_scale", 0.3, constraint=constraints.positive)
    strength = numpyro.sample("strength", dist.LogNormal(loc, scale))

    means, counts = (None, None) if x is None else _group_means(x, groups, num_groups)
    mean = numpyro.param("group_mean", means, constraint=constraints.unit_interval)
    count = numpyro.param("group_count", counts, constraint=constraints.positive)
    with numpyro.plate("groups", num_groups):
        updated = _group_prior(population, strength).posterior(mean[None], count[None])
        numpyro.sample("logits", updated)


def _for_columns(prior: dist.Distribution, x: Array | None) -> dist.Distribution:
    """Return the prior of all columns' logits as one event."""
    logit_support(prior)  # it refuses a prior of λ itself
    if x is not None and not prior.event_shape:
        prior = prior.expand(x.shape[1:])
    return prior.to_event()


def _group_prior(population: Array, strength: Array) -> LogitCBeta:
    """Return the C-Beta that is worth `strength` values at the mean of the population's CB."""
    return LogitCBeta(strength * core.mean(population), strength * core.mean(-population), strength)


def _normal_guide(
    name: str, prior: dist.Distribution, mean: Array | None, count: Array | int | None
) -> dist.Distribution:
    """Return a normal on the prior's support, started at the posterior given `count` values."""
    to_support = dist.biject_to(logit_support(prior))
    start = cache(lambda: posterior_moments(prior, to_support, mean, count))
    # Through sinh, an optimiser's steps grow with the logit, which may be in the thousands.
    loc = jnp.sinh(numpyro.param(f"{name}_loc", lambda key: jnp.arcsinh(start()[0])))
    scale = numpyro.param(f"{name}_scale", lambda key: start()[1], constraint=constraints.positive)
    return dist.TransformedDistribution(dist.Normal(loc, scale).to_event(), to_support)


def _mean_and_count(x: Array, weights: Array | float) -> tuple[Array, Array]:
    """Return each column's weighted mean and total weight."""
    weights = jnp.broadcast_to(weights, len(x))
    mean = _inside(jnp.average(x, axis=0, weights=weights))
    return mean, jnp.full_like(mean, weights.sum())


def _group_means(x: Array, groups: Array, num_groups: int) -> tuple[Array, Array]:
    """Return each group's mean and count. An empty group's count is small, but positive."""
    counts = jnp.zeros(num_groups).at[groups].add(1).clip(1e-6)
    return _inside(jnp.zeros(num_groups).at[groups].add(x) / counts), counts


def _count(groups: Array, num_groups: int | None) -> int:
    """A plate's size must be known while JAX traces, so NumPy finds it."""
    if not isinstance(groups, jax.core.Tracer) and np.asarray(groups).min() < 0:
        raise ValueError("Groups are counted from 0. pandas gives a missing label the code -1.")
    return num_groups or int(np.asarray(groups).max()) + 1


def _take(logits: Array, groups: Array) -> Array:
    """A group beyond the last gets NaN, where plain indexing would silently take the last."""
    return jnp.take(logits, jnp.asarray(groups, int), axis=-1, mode="fill")


def _inside(mean: Array) -> Array:
    """Move a mean off exactly 0 and 1, where its logit would be infinite."""
    return jnp.where(mean == 0, 1e-6, jnp.where(mean == 1, 1 - 1e-6, mean))
