"""The pairs of `fit_lambda` whose data is a few statistics of each column or group.

Their cost does not grow with the rows, but they cannot generate. `ppl` is `pyro` or `numpyro`, and
`prior` is its `LogitCBeta`. The data has been checked, so the C-Betas check nothing.
"""

from types import ModuleType
from typing import Any

from cb_ppl import core
from cb_ppl.core.arrays import Array, namespace

from .hyperprior import LOG_DISPERSION, STRENGTH, pseudo_counts, quasi_log_likelihood

_FIRST_SCALES = 0.05, 0.3
"""A guide starts narrow in the population's logit, and in the log of the strength."""


def dispersed_model(
    ppl: ModuleType, estimates: Array, found: Array, rows: Array, prior: Any
) -> None:
    """Model one λ and one dispersion for each column, by the CB's quasi-likelihood.

    Args:
        estimates: the logits that have the columns' means, of shape (columns,).
        found: each column's sample variance, over that of the CB with its mean.
        rows: their number.
    """
    with ppl.plate("columns", len(found)):
        student = ppl.distributions.StudentT(*_like(found, LOG_DISPERSION))
        log_dispersion = ppl.sample("log_dispersion", student)
        logits = ppl.sample("logits", prior)
        ppl.factor("x", quasi_log_likelihood(logits, log_dispersion, estimates, found, rows))


def dispersed_guide(
    ppl: ModuleType, estimates: Array, found: Array, rows: Array, prior: Any
) -> None:
    """Draw the dispersion's log from a normal, and the logit exactly given that."""
    xp, dist = namespace(found), ppl.distributions
    unit = (2 / rows) ** 0.5  # the standard error of a variance's log
    loc = ppl.param("loc", xp.zeros_like(found))
    scale = ppl.param("scale", xp.ones_like(found), constraint=dist.constraints.positive)
    with ppl.plate("columns", len(found)):
        around = dist.Normal(xp.log(found) + unit * loc, unit * scale)
        count = rows * xp.exp(-ppl.sample("log_dispersion", around))
        ones, zeros, _ = pseudo_counts(estimates, count)
        alpha, beta = prior.concentration1 + ones, prior.concentration0 + zeros
        ppl.sample("logits", type(prior)(alpha, beta, prior.nu + count, validate_args=False))


def collapsed_model(
    ppl: ModuleType, means: Array, counts: Array, prior: Any, dispersion: Array | float
) -> None:
    """Integrate the groups' logits out of `grouped_model`, which leaves NUTS no funnel.

    Args:
        means, counts: of shape (groups,).
        dispersion: the values' variance over a CB's.
    """
    logits = ppl.sample("population_logits", prior)
    strength = ppl.sample("strength", ppl.distributions.LogNormal(*_like(means, STRENGTH)))
    shared = type(prior)(*pseudo_counts(logits, strength / dispersion), validate_args=False)
    with ppl.plate("groups", len(means)):
        ppl.factor("x", shared.log_marginal(means[None], counts[None] / dispersion))


def collapsed_guide(
    ppl: ModuleType, means: Array, counts: Array, prior: Any, dispersion: Array | float
) -> None:
    """Draw the population's logit, in a unit that suits steps from its start, and the strength."""
    dist = ppl.distributions
    mean = means.mean()
    # A mean of exactly 0 or 1 would have an infinite logit.
    start = core.inverse_mean(mean + 1e-6 * (1.0 * (mean == 0) - 1.0 * (mean == 1)))
    variance = core.variance(start)
    between = ((means - mean) ** 2).mean()
    unit = (between + dispersion * variance / counts.sum()) ** 0.5 / variance
    loc = ppl.param("loc", _like(means, (0.0, STRENGTH.loc)))
    scale = ppl.param("scale", _like(means, _FIRST_SCALES), constraint=dist.constraints.positive)
    ppl.sample("population_logits", dist.Normal(start + unit * loc[0], unit * scale[0]))
    ppl.sample("strength", dist.LogNormal(loc[1], scale[1]))


def _like(example: Array, numbers: tuple[float, ...]) -> Array:
    return namespace(example).asarray(numbers, dtype=example.dtype)
