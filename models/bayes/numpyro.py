"""Models of λ for NumPyro. `prior` is a `LogitCBeta`; `weights` says how often each row counts."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_ppl import core
from cb_ppl.numpyro import ContinuousBernoulli, LogitCBeta

from .hyperprior import FIRST_SCALES, STRENGTH, inside, pseudo_counts

__all__ = ["collapsed_guide", "collapsed_model", "grouped_guide", "grouped_model", "guide", "model"]


def model(x: Array, prior: LogitCBeta, weights: Array | float = 1.0) -> None:
    """Model one λ for x of shape (rows,), or one for each column of (rows, columns).

    Args:
        x: values in [0, 1].
        prior: a `LogitCBeta`, for each column's logit.
        weights: how often each row counts: one number, or of shape (rows,).
    """
    logits = numpyro.sample("logits", prior.expand(x.shape[1:]).to_event(x.ndim - 1))
    with numpyro.plate("rows", len(x)), numpyro.handlers.scale(scale=weights):
        numpyro.sample("x", ContinuousBernoulli(logits=logits).to_event(x.ndim - 1), obs=x)


def guide(x: Array, prior: LogitCBeta, weights: Array | float = 1.0) -> None:
    """Update the prior on `count` values of mean `mean`: exact where these are the data's."""
    rows = jnp.broadcast_to(weights, len(x)).sum()  # the guide starts wide, with a tenth of them
    start = inside(jnp.mean(x, axis=0))
    mean = numpyro.param("mean", start, constraint=constraints.unit_interval)
    count = numpyro.param("count", jnp.full_like(start, rows / 10), constraint=constraints.positive)
    numpyro.sample("logits", prior.posterior(mean[None], count[None]).to_event(x.ndim - 1))


def _population(prior: LogitCBeta) -> LogitCBeta:
    logits = numpyro.sample("population_logits", prior)
    strength = numpyro.sample("strength", dist.LogNormal(*STRENGTH))
    return LogitCBeta(*pseudo_counts(logits, strength))


def grouped_model(means: Array, counts: Array, prior: LogitCBeta) -> None:
    """Model one λ for each group, given the mean and the number of its values, which suffice.

    The groups share a C-Beta prior worth `strength` observations at the population's mean.

    Args:
        means, counts: of shape (groups,).
        prior: a `LogitCBeta`, for the population's logit.
    """
    shared = _population(prior)
    with numpyro.plate("groups", len(means)):
        logits = numpyro.sample("logits", shared)
        with numpyro.handlers.scale(scale=counts):
            numpyro.sample("x", ContinuousBernoulli(logits=logits), obs=means)


def grouped_guide(means: Array, counts: Array, prior: LogitCBeta) -> None:
    """Draw the two shared parameters from normals, and the groups exactly given those."""
    logits, strength = collapsed_guide(means, counts, prior)
    with numpyro.plate("groups", len(means)):
        numpyro.sample("logits", LogitCBeta(*pseudo_counts(logits, strength, means, counts)))


def collapsed_model(means: Array, counts: Array, prior: LogitCBeta) -> None:
    """Integrate the groups' logits out of `grouped_model`, which leaves NUTS no funnel."""
    shared = _population(prior)
    with numpyro.plate("groups", len(means)):
        numpyro.factor("x", shared.log_marginal(means[None], counts[None]))


def collapsed_guide(means: Array, counts: Array, prior: LogitCBeta) -> tuple[Array, Array]:
    """Draw the population's logit and the strength. The ELBO is that of the grouped pair."""
    start = core.inverse_mean(inside(jnp.mean(means)))
    unit = core.variance(start) ** -0.5  # so that steps suit a logit of 1 and one of 1,000
    loc = numpyro.param("loc", jnp.array([0.0, STRENGTH.loc]))
    scale = numpyro.param("scale", jnp.array(FIRST_SCALES), constraint=constraints.positive)
    around = dist.Normal(start + unit * loc[0], unit * scale[0])
    logits = numpyro.sample("population_logits", around)
    strength = numpyro.sample("strength", dist.LogNormal(loc[1], scale[1]))
    return logits, strength
