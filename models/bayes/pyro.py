"""Models of λ for Pyro. `prior` is a `LogitCBeta`; `weights` says how often each row counts."""

from cb_ppl._extras import require

require("pyro")

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Tensor

from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

from ..support.isolation import validate_args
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


def model(x: Tensor, prior: LogitCBeta, weights: Tensor | float = 1.0) -> None:
    """Model one λ for x of shape (rows,), or one for each column of (rows, columns).

    Args:
        x: values in [0, 1].
        prior: a `LogitCBeta`, for each column's logit.
        weights: how often each row counts: one number, or of shape (rows,).
    """
    logits = pyro.sample("logits", prior.expand(x.shape[1:]).to_event(x.ndim - 1))
    with pyro.plate("rows", len(x)), pyro.poutine.scale(scale=weights):
        law = ContinuousBernoulli(logits=logits, validate_args=validate_args())
        pyro.sample("x", law.to_event(x.ndim - 1), obs=x)


def guide(x: Tensor, prior: LogitCBeta, weights: Tensor | float = 1.0) -> None:
    """Update the prior on `count` values of mean `mean`: exact where these are the data's."""
    rows = torch.as_tensor(weights).expand(len(x)).sum()
    mean = pyro.param("mean", inside(x.mean(dim=0)), constraints.unit_interval)
    first_count = torch.ones_like(x[0]) * rows / 10  # the guide starts wide
    count = pyro.param("count", first_count, constraints.positive)
    pyro.sample("logits", prior.posterior(mean[None], count[None]).to_event(x.ndim - 1))


def dispersed_model(estimates: Tensor, found: Tensor, rows: Tensor, prior: LogitCBeta) -> None:
    """Model one λ and one dispersion for each column, by the CB's quasi-likelihood.

    Args:
        estimates: the logits that have the columns' means, of shape (columns,).
        found: each column's sample variance, over that of the CB with its mean.
        rows: their number.
        prior: a `LogitCBeta`, for each column's logit.
    """
    with pyro.plate("columns", len(found)):
        student = dist.StudentT(*found.new_tensor(LOG_DISPERSION))
        log_dispersion = pyro.sample("log_dispersion", student)
        logits = pyro.sample("logits", prior)
        pyro.factor("x", quasi_log_likelihood(logits, log_dispersion, estimates, found, rows))


def dispersed_guide(estimates: Tensor, found: Tensor, rows: Tensor, prior: LogitCBeta) -> None:
    """Draw the dispersion's log from a normal, and the logit exactly given that."""
    unit = (2 / rows) ** 0.5  # the standard error of a variance's log
    loc = pyro.param("loc", torch.zeros_like(found))
    scale = pyro.param("scale", torch.ones_like(found), constraints.positive)
    with pyro.plate("columns", len(found)):
        around = dist.Normal(found.log() + unit * loc, unit * scale)
        count = rows * torch.exp(-pyro.sample("log_dispersion", around))
        ones, zeros, _ = pseudo_counts(estimates, count)
        alpha, beta = prior.concentration1 + ones, prior.concentration0 + zeros
        pyro.sample(
            "logits", LogitCBeta(alpha, beta, prior.nu + count, validate_args=validate_args())
        )


def _population(x: Tensor, prior: LogitCBeta, dispersion: Tensor | float) -> LogitCBeta:
    logits = pyro.sample("population_logits", prior)
    strength = pyro.sample("strength", dist.LogNormal(*x.new_tensor(STRENGTH)))
    return LogitCBeta(*pseudo_counts(logits, strength / dispersion), validate_args=validate_args())


def grouped_model(
    means: Tensor, counts: Tensor, prior: LogitCBeta, dispersion: Tensor | float = 1.0
) -> None:
    """Model one λ for each group, given the mean and the number of its values, which suffice.

    The groups share a C-Beta prior worth `strength` observations at the population's mean.

    Args:
        means, counts: of shape (groups,).
        prior: a `LogitCBeta`, for the population's logit.
        dispersion: the values' variance over a CB's.
    """
    shared = _population(means, prior, dispersion)
    with pyro.plate("groups", len(means)):
        logits = pyro.sample("logits", shared)
        with pyro.poutine.scale(scale=counts / dispersion):
            pyro.sample(
                "x", ContinuousBernoulli(logits=logits, validate_args=validate_args()), obs=means
            )


def grouped_guide(
    means: Tensor, counts: Tensor, prior: LogitCBeta, dispersion: Tensor | float = 1.0
) -> None:
    """Draw the two shared parameters from normals, and the groups exactly given those."""
    logits, strength = collapsed_guide(means, counts, prior, dispersion)
    posterior = pseudo_counts(logits, strength / dispersion, means, counts / dispersion)
    with pyro.plate("groups", len(means)):
        pyro.sample("logits", LogitCBeta(*posterior, validate_args=validate_args()))


def collapsed_model(
    means: Tensor, counts: Tensor, prior: LogitCBeta, dispersion: Tensor | float = 1.0
) -> None:
    """Integrate the groups' logits out of `grouped_model`, which leaves NUTS no funnel."""
    shared = _population(means, prior, dispersion)
    with pyro.plate("groups", len(means)):
        pyro.factor("x", shared.log_marginal(means[None], counts[None] / dispersion))


def collapsed_guide(
    means: Tensor, counts: Tensor, prior: LogitCBeta, dispersion: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """Draw the population's logit and the strength. The ELBO is that of the grouped pair."""
    start, unit = population_start(means, counts, dispersion)
    loc = pyro.param("loc", means.new_tensor([0.0, STRENGTH.loc]))
    scale = pyro.param("scale", means.new_tensor(FIRST_SCALES), constraints.positive)
    logits = pyro.sample("population_logits", dist.Normal(start + unit * loc[0], unit * scale[0]))
    strength = pyro.sample("strength", dist.LogNormal(loc[1], scale[1]))
    return logits, strength
