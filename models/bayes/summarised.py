"""The priors of `fit_lambda`, and its pairs on a few statistics of each column or group.

Their cost does not grow with the rows, but they cannot generate. `ppl` is `pyro` or `numpyro`, and
`prior` is its `LogitCBeta`. The data has been checked, so the C-Betas do not validate.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

from cb_ppl import core
from cb_ppl.core.arrays import Array, namespace

Prior = tuple[float, float, float]
"""The α, β and ν of a C-Beta."""

FLAT = (1e-20, 1e-20, 0.0)
"""The default prior is flat in the logit, under which the posterior mean is the sample mean."""
LOG_DISPERSION = 3.0, 0.0, 2.0
"""The df, loc and scale of the Student prior on the log dispersion, which is 0 for a CB."""

_INITIAL_SCALES = 0.05, 0.3
"""A guide starts narrow in the population's logit, and in the log of the strength."""


class LogNormal(NamedTuple):
    loc: float
    scale: float

    @property
    def log_range(self) -> tuple[float, float]:
        """The range of the log that a grid searches. Much data can carry it far into a tail."""
        return self.loc - 10 * self.scale, self.loc + 10 * self.scale


PRIOR_FREEDOM = LogNormal(math.log(20), 1.5)
"""The prior of the degrees of freedom with which groups shrink to the typical dispersion."""
STRENGTH = LogNormal(0.0, 3.0)
"""The prior of the pseudo-observations that each group has at the population's mean. With a
probability of 95%, groups then differ by 1/20 to 20 times as much as values within them do."""


def pseudo_counts(logits: Array, strength: Array) -> tuple[Array, Array, Array]:
    """Return (α, β, ν) worth `strength` observations at the mean μ(logits)."""
    return strength * core.mean(logits), strength * core.mean(-logits), strength


def quasi_log_likelihood(
    logits: Array, log_dispersion: Array, estimate: Array, observed: Array, rows: Array
) -> Array:
    """Return a column's quasi log likelihood, from its ML logit and its `observed` dispersion.

    In the logit this is the CB's likelihood, with each value weighted by 1 / dispersion. In the
    dispersion it is that of a normal sample's variance (Nelder and Pregibon, 1987).
    """
    deviance = 2 * rows * core.kl_divergence(estimate, logits) + (rows - 1) * observed
    return -(deviance * namespace(logits).exp(-log_dispersion) + rows * log_dispersion) / 2


def dispersed_model(
    ppl: ModuleType, estimates: Array, observed: Array, rows: Array, prior: Any
) -> None:
    """Model one λ and one dispersion for each column, by the CB's quasi-likelihood.

    Args:
        estimates: the logits that have the columns' means, of shape (columns,).
        observed: each column's sample variance, over that of the CB with its mean.
        rows: the number of rows.
    """
    with ppl.plate("columns", len(observed)):
        student = ppl.distributions.StudentT(*_like(observed, LOG_DISPERSION))
        log_dispersion = ppl.sample("log_dispersion", student)
        logits = ppl.sample("logits", prior)
        ppl.factor("x", quasi_log_likelihood(logits, log_dispersion, estimates, observed, rows))


def dispersed_guide(
    ppl: ModuleType, estimates: Array, observed: Array, rows: Array, prior: Any
) -> None:
    """Draw the log dispersion from a normal, and the logit from its exact conditional."""
    xp, dist = namespace(observed), ppl.distributions
    unit = (2 / rows) ** 0.5  # the standard error of a variance's log
    loc = ppl.param("loc", xp.zeros_like(observed))
    scale = ppl.param("scale", xp.ones_like(observed), constraint=dist.constraints.positive)
    with ppl.plate("columns", len(observed)):
        around = dist.Normal(xp.log(observed) + unit * loc, unit * scale)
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
    """Draw the population's logit and the strength, from normals scaled by the data."""
    dist = ppl.distributions
    mean = means.mean()
    # A mean of exactly 0 or 1 would have an infinite logit.
    start = core.inverse_mean(mean + 1e-6 * (1.0 * (mean == 0) - 1.0 * (mean == 1)))
    variance = core.variance(start)
    between = ((means - mean) ** 2).mean()
    unit = (between + dispersion * variance / counts.sum()) ** 0.5 / variance
    loc = ppl.param("loc", _like(means, (0.0, STRENGTH.loc)))
    scale = ppl.param("scale", _like(means, _INITIAL_SCALES), constraint=dist.constraints.positive)
    ppl.sample("population_logits", dist.Normal(start + unit * loc[0], unit * scale[0]))
    ppl.sample("strength", dist.LogNormal(loc[1], scale[1]))


def _like(example: Array, numbers: tuple[float, ...]) -> Array:
    return namespace(example).asarray(numbers, dtype=example.dtype)
