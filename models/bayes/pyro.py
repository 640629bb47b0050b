"""Models of λ for Pyro. `prior` is a `LogitCBeta`; `weights` says how often each row counts."""

from cb_ppl._extras import require

require("pyro")

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Tensor

from cb_ppl import core
from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

from .hyperprior import FIRST_SCALES, STRENGTH, inside, pseudo_counts

__all__ = ["collapsed_guide", "collapsed_model", "grouped_guide", "grouped_model", "guide", "model"]


def model(x: Tensor, prior: LogitCBeta, weights: Tensor | float = 1.0) -> None:
    """Model one λ for x of shape (rows,), or one for each column of (rows, columns).

    Args:
        x: values in [0, 1].
        prior: a `LogitCBeta`, for each column's logit.
        weights: how often each row counts: one number, or of shape (rows,).
    """
    logits = pyro.sample("logits", prior.expand(x.shape[1:]).to_event(x.ndim - 1))
    with pyro.plate("rows", len(x)), pyro.poutine.scale(scale=weights):
        pyro.sample("x", ContinuousBernoulli(logits=logits).to_event(x.ndim - 1), obs=x)


def guide(x: Tensor, prior: LogitCBeta, weights: Tensor | float = 1.0) -> None:
    """Update the prior on `count` values of mean `mean`: exact where these are the data's."""
    rows = torch.as_tensor(weights).expand(len(x)).sum()
    mean = pyro.param("mean", inside(x.mean(dim=0)), constraints.unit_interval)
    first_count = torch.ones_like(x[0]) * rows / 10  # the guide starts wide
    count = pyro.param("count", first_count, constraints.positive)
    pyro.sample("logits", prior.posterior(mean[None], count[None]).to_event(x.ndim - 1))


def _population(x: Tensor, prior: LogitCBeta) -> LogitCBeta:
    logits = pyro.sample("population_logits", prior)
    strength = pyro.sample("strength", dist.LogNormal(*x.new_tensor(STRENGTH)))
    return LogitCBeta(*pseudo_counts(logits, strength))


def grouped_model(means: Tensor, counts: Tensor, prior: LogitCBeta) -> None:
    """Model one λ for each group, given the mean and the number of its values, which suffice.

    The groups share a C-Beta prior worth `strength` observations at the population's mean.

    Args:
        means, counts: of shape (groups,).
        prior: a `LogitCBeta`, for the population's logit.
    """
    shared = _population(means, prior)
    with pyro.plate("groups", len(means)):
        logits = pyro.sample("logits", shared)
        with pyro.poutine.scale(scale=counts):
            pyro.sample("x", ContinuousBernoulli(logits=logits), obs=means)


def grouped_guide(means: Tensor, counts: Tensor, prior: LogitCBeta) -> None:
    """Draw the two shared parameters from normals, and the groups exactly given those."""
    logits, strength = collapsed_guide(means, counts, prior)
    with pyro.plate("groups", len(means)):
        pyro.sample("logits", LogitCBeta(*pseudo_counts(logits, strength, means, counts)))


def collapsed_model(means: Tensor, counts: Tensor, prior: LogitCBeta) -> None:
    """Integrate the groups' logits out of `grouped_model`, which leaves NUTS no funnel."""
    shared = _population(means, prior)
    with pyro.plate("groups", len(means)):
        pyro.factor("x", shared.log_marginal(means[None], counts[None]))


def collapsed_guide(means: Tensor, counts: Tensor, prior: LogitCBeta) -> tuple[Tensor, Tensor]:
    """Draw the population's logit and the strength. The ELBO is that of the grouped pair."""
    start = core.inverse_mean(inside(means.mean()))
    unit = core.variance(start) ** -0.5  # so that steps suit a logit of 1 and one of 1,000
    loc = pyro.param("loc", means.new_tensor([0.0, STRENGTH.loc]))
    scale = pyro.param("scale", means.new_tensor(FIRST_SCALES), constraints.positive)
    logits = pyro.sample("population_logits", dist.Normal(start + unit * loc[0], unit * scale[0]))
    strength = pyro.sample("strength", dist.LogNormal(loc[1], scale[1]))
    return logits, strength
