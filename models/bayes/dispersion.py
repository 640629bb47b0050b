"""The dispersion, which is the data's variance over a CB's, and the predictive distribution."""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import betaln

from cb_ppl import core
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.beta import Beta
from cb_ppl.core.numerics import logit, sigmoid
from cb_ppl.core.wrappers import Inflated, Inflation

from ..support.messages import in_columns
from . import grid
from .summarised import LOG_DISPERSION, PRIOR_FREEDOM

_MIN_DISPERSION = 1e-13
"""A smaller spread is float32's rounding, and counts as none."""
REACH = 12
"""The grid of a log dispersion reaches this far from the observed one."""

_MIN_PRECISION = 0.1
"""A drawn variance may exceed any beta's. At this precision nearly all mass is near 0 and 1."""


class Summary(NamedTuple):
    """The statistics that a fit needs of each column or group."""

    counts: np.ndarray
    means: np.ndarray
    dispersions: np.ndarray
    """The sample variance over the CB's at the sample mean. It is NaN where no values differ."""

    @classmethod
    def of(cls, x: np.ndarray, codes: np.ndarray, size: int) -> Self:
        """Summarise the values that have each code from 0 to `size` − 1."""
        counts = np.bincount(codes, minlength=size)

        def average(values: np.ndarray) -> np.ndarray:
            return np.bincount(codes, values, size) / np.maximum(counts, 1)

        means = average(x)
        means += average(x - means[codes])  # the first sum loses the digits of values near 1
        squares = average((x - means[codes]) ** 2)
        logits = core.inverse_mean(np.where((means > 0) & (means < 1), means, 0.5))
        observed = squares * counts / np.maximum(counts - 1, 1) / core.variance(logits)
        return cls(counts, means, np.where(observed > _MIN_DISPERSION, observed, np.nan))

    @property
    def has_spread(self) -> np.ndarray:
        return ~np.isnan(self.dispersions)


def log_prior(log_dispersion: np.ndarray) -> np.ndarray:
    return stats.t.logpdf(log_dispersion, *LOG_DISPERSION)


def draw_for_groups(groups: Summary, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw each group's dispersion, as an array of shape (count, groups).

    Each has a scaled inverse-χ² prior, whose degrees of freedom and scale are inferred, as in limma
    (Smyth, 2004). So groups share a dispersion as far as their spreads agree.
    """
    freedom = np.where(groups.has_spread, groups.counts - 1, 0)
    squares = freedom * np.nan_to_num(groups.dispersions)
    observed, df = groups.dispersions[groups.has_spread], freedom[groups.has_spread]

    def log_density(log_prior_freedom: np.ndarray, log_typical: np.ndarray) -> np.ndarray:
        """Each observed dispersion is the typical one times an F variable."""
        prior_freedom = np.exp(log_prior_freedom)[..., None]
        odds = df * observed / (prior_freedom * np.exp(log_typical)[..., None])
        each = df * np.log(odds) - (df + prior_freedom) * np.log1p(odds)
        total = (each / 2 - betaln(df / 2, prior_freedom / 2)).sum(axis=-1)
        return total + stats.norm.logpdf(log_prior_freedom, *PRIOR_FREEDOM) + log_prior(log_typical)

    typical_range = np.log(observed.min()) - REACH, np.log(observed.max()) + REACH
    logs = grid.draw_pairs(log_density, PRIOR_FREEDOM.log_range, typical_range, rng, count)
    prior_freedom, typical = np.exp(logs)[..., None]
    # With under one degree of freedom, a draw may be too large for any float.
    return (prior_freedom * typical + squares) / rng.chisquare(
        np.maximum(prior_freedom + freedom, 1)
    )


def harmonic_mean(dispersions: np.ndarray) -> np.ndarray:
    """Return the dispersion at which a value has its average weight over these draws."""
    return 1 / np.mean(1 / dispersions, axis=0)


def check_spread(has_spread: np.ndarray, columns: np.ndarray | None, where: str = "") -> None:
    """Refuse to estimate a dispersion from a single value, or from equal ones."""
    if not has_spread.all():
        raise ValueError(
            f"No two values differ{where}{in_columns(~has_spread, columns)}, so the dispersion "
            "cannot be estimated. Give it: dispersion=1 (--dispersion 1) is a CB's spread."
        )


class Predictive(NamedTuple):
    """The predictive of each column or group: a beta, inflated at 0 and 1 where the data is.

    P(0) = (1 − mean)·(1 − exp(−zeros)), and P(1) = mean·(1 − exp(−ones)). So any mean is possible,
    and the log odds of the beta's mean are those of the overall mean + `zeros` − `ones`.
    """

    log_odds: np.ndarray
    """The log odds of the mean at which `zeros` and `ones` were estimated."""
    zeros: np.ndarray
    ones: np.ndarray
    inner_spread: np.ndarray
    """The dispersion of the values inside (0, 1), over that of all values."""

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        codes: np.ndarray,
        means: np.ndarray,
        pooled: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Estimate it from data. Groups are `pooled`, so that a small one resembles the others."""

        def mass(at_boundary: np.ndarray, distances: np.ndarray, mean: np.ndarray) -> np.ndarray:
            """One pseudo-observation keeps some mass inside. A group's resembles all the data."""
            typical = at_boundary.sum() / (distances.sum() + mean.mean()) if pooled else 0
            part = np.bincount(codes, at_boundary) + typical * mean
            return -np.log1p(-part / (np.bincount(codes, distances) + mean))

        def dispersions(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
            summary = Summary.of(x, codes, len(means))
            if pooled and summary.has_spread.any():
                return harmonic_mean(draw_for_groups(summary, rng, grid.ROUGH_DRAWS))
            return summary.dispersions

        inside = (x > 0) & (x < 1)
        ratio = (
            1.0 if inside.all() else dispersions(x[inside], codes[inside]) / dispersions(x, codes)
        )
        zeros, ones = mass(x == 0, 1 - x, 1 - means), mass(x == 1, x, means)
        return cls(logit(means), zeros, ones, np.nan_to_num(ratio, nan=1))

    def _masses(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split a change of the mean between the point masses and the beta, by their variances.

        Where a narrow beta stands beside 0s, only the proportion of 0s is uncertain.
        """
        inner = _bernoulli_ratio(self.log_odds + self.zeros - self.ones)
        of_masses = (1 - self.inner_spread * inner / _bernoulli_ratio(self.log_odds)).clip(min=0)
        total = self.zeros + self.ones
        change = (log_odds - self.log_odds) * of_masses / np.where(total > 0, total, 1)
        factor = np.exp(np.tanh(change))  # bounded, for the far tails of a small group's mean
        return self.zeros / factor, self.ones * factor

    def distribution(
        self, logits: np.ndarray, dispersion: np.ndarray | float, rows: np.ndarray
    ) -> UnitDistribution:
        """Return it for draws of shape (draws, columns or groups), indexed by `rows`."""
        mean, rest = core.mean(logits), core.mean(-logits)
        log_odds = np.log(mean / rest)
        zeros, ones = self._masses(log_odds)
        inner = log_odds + zeros - ones
        precision = 1 / (dispersion * self.inner_spread * _bernoulli_ratio(inner)) - 1
        shapes = np.maximum(precision, _MIN_PRECISION) * sigmoid(np.stack([inner, -inner]))
        inside = rest * np.exp(-zeros) + mean * np.exp(-ones)
        with np.errstate(divide="ignore"):  # a boundary that never occurs has probability 0
            log_weights = np.log([-rest * np.expm1(-zeros), inside, -mean * np.expm1(-ones)])
        return Inflated(Beta(*shapes[:, :, rows]), Inflation(*log_weights[:, :, rows]))


def _bernoulli_ratio(log_odds: np.ndarray) -> np.ndarray:
    """Return a CB's variance over a Bernoulli's, where their mean has these log odds."""
    mean = sigmoid(-np.abs(log_odds))
    return core.variance(core.inverse_mean(mean)) / (mean * (1 - mean))
