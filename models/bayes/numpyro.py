"""Models of λ for NumPyro. `prior` is a `LogitCBeta`; `weights` says how often each row counts."""

# ruff: noqa: E402
from cb_ppl._extras import require

require("numpyro")

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_ppl.numpyro import ContinuousBernoulli, LogitCBeta

from .hyperprior import (
    FIRST_SCALES,
    LOG_DISPERSION,
    STRENGTH,
    inside,
    population_start,
    pseudo_counts,
    quasi_log_likelihood,
)

__all__ = [
    "collapsed_guide",
    "collapsed_model",
    "dispersed_guide",
    "dispersed_model",
    "grouped_guide",
    "grouped_model",
    "guide",
    "model",
]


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


def dispersed_model(estimates: Array, found: Array, rows: Array, prior: LogitCBeta) -> None:
    """Model one λ and one dispersion for each column, by the CB's quasi-likelihood.

    Args:
        estimates: the logits that have the columns' means, of shape (columns,).
        found: each column's sample variance, over that of the CB with its mean.
        rows: their number.
        prior: a `LogitCBeta`, for each column's logit.
    """
    with numpyro.plate("columns", len(found)):
        student = dist.StudentT(*LOG_DISPERSION)
        log_dispersion = numpyro.sample("log_dispersion", student)
        logits = numpyro.sample("logits", prior)
        numpyro.factor("x", quasi_log_likelihood(logits, log_dispersion, estimates, found, rows))


def dispersed_guide(estimates: Array, found: Array, rows: Array, prior: LogitCBeta) -> None:
    """Draw the dispersion's log from a normal, and the logit exactly given that."""
    unit = (2 / rows) ** 0.5  # the standard error of a variance's log
    loc = numpyro.param("loc", jnp.zeros_like(found))
    scale = numpyro.param("scale", jnp.ones_like(found), constraint=constraints.positive)
    with numpyro.plate("columns", len(found)):
        around = dist.Normal(jnp.log(found) + unit * loc, unit * scale)
        count = rows * jnp.exp(-numpyro.sample("log_dispersion", around))
        ones, zeros, _ = pseudo_counts(estimates, count)
        alpha, beta = prior.concentration1 + ones, prior.concentration0 + zeros
        numpyro.sample("logits", LogitCBeta(alpha, beta, prior.nu + count))


def _population(prior: LogitCBeta, dispersion: Array | float) -> LogitCBeta:
    logits = numpyro.sample("population_logits", prior)
    strength = numpyro.sample("strength", dist.LogNormal(*STRENGTH))
    return LogitCBeta(*pseudo_counts(logits, strength / dispersion))


def grouped_model(
    means: Array, counts: Array, prior: LogitCBeta, dispersion: Array | float = 1.0
) -> None:
    """Model one λ for each group, given the mean and the number of its values, which suffice.

    The groups share a C-Beta prior worth `strength` observations at the population's mean.

    Args:
        means, counts: of shape (groups,).
        prior: a `LogitCBeta`, for the population's logit.
        dispersion: the values' variance over a CB's.
    """
    shared = _population(prior, dispersion)
    with numpyro.plate("groups", len(means)):
        logits = numpyro.sample("logits", shared)
        with numpyro.handlers.scale(scale=counts / dispersion):
            numpyro.sample("x", ContinuousBernoulli(logits=logits), obs=means)


def grouped_guide(
    means: Array, counts: Array, prior: LogitCBeta, dispersion: Array | float = 1.0
) -> None:
    """Draw the two shared parameters from normals, and the groups exactly given those."""
    logits, strength = collapsed_guide(means, counts, prior, dispersion)
    posterior = pseudo_counts(logits, strength / dispersion, means, counts / dispersion)
    with numpyro.plate("groups", len(means)):
        numpyro.sample("logits", LogitCBeta(*posterior))


def collapsed_model(
    means: Array, counts: Array, prior: LogitCBeta, dispersion: Array | float = 1.0
) -> None:
    """Integrate the groups' logits out of `grouped_model`, which leaves NUTS no funnel."""
    shared = _population(prior, dispersion)
    with numpyro.plate("groups", len(means)):
        numpyro.factor("x", shared.log_marginal(means[None], counts[None] / dispersion))


def collapsed_guide(
    means: Array, counts: Array, prior: LogitCBeta, dispersion: Array | float = 1.0
) -> tuple[Array, Array]:
    """Draw the population's logit and the strength. The ELBO is that of the grouped pair."""
    start, unit = population_start(means, counts, dispersion)
    loc = numpyro.param("loc", jnp.array([0.0, STRENGTH.loc]))
    scale = numpyro.param("scale", jnp.array(FIRST_SCALES), constraint=constraints.positive)
    around = dist.Normal(start + unit * loc[0], unit * scale[0])
    logits = numpyro.sample("population_logits", around)
    strength = numpyro.sample("strength", dist.LogNormal(loc[1], scale[1]))
    return logits, strength
