"""The dispersion: the data's variance over that of a CB with the same mean."""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import betaln

from cb_ppl import core

from . import grid
from .hyperprior import LIKENESS, LOG_DISPERSION

_LEAST_DISPERSION = 1e-13
"""A smaller spread is that of float32's rounding, and counts as none."""
REACH = 12
"""The log of a dispersion is sought this far from what the data shows."""


class Summary(NamedTuple):
    """What a fit needs of each column or group."""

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
        found = squares * counts / np.maximum(counts - 1, 1) / core.variance(logits)
        return cls(counts, means, np.where(found > _LEAST_DISPERSION, found, np.nan))

    @property
    def has_spread(self) -> np.ndarray:
        return ~np.isnan(self.dispersions)


def log_prior(log_dispersion: np.ndarray) -> np.ndarray:
    return stats.t.logpdf(log_dispersion, *LOG_DISPERSION)


def draw_for_groups(groups: Summary, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw each group's dispersion, as an array of shape (count, groups).

    Each starts with `likeness` imagined values of a typical dispersion, and both of those are
    inferred, as in limma (Smyth, 2004). So groups share a dispersion as far as their spreads agree.
    """
    freedom = np.where(groups.has_spread, groups.counts - 1, 0)
    squares = freedom * np.nan_to_num(groups.dispersions)
    found, df = groups.dispersions[groups.has_spread], freedom[groups.has_spread]

    def log_density(log_likeness: np.ndarray, log_typical: np.ndarray) -> np.ndarray:
        """Each found dispersion is the typical one times an F variable."""
        likeness = np.exp(log_likeness)[..., None]
        odds = df * found / (likeness * np.exp(log_typical)[..., None])
        each = df * np.log(odds) - (df + likeness) * np.log1p(odds)
        total = (each / 2 - betaln(df / 2, likeness / 2)).sum(axis=-1)
        return total + stats.norm.logpdf(log_likeness, *LIKENESS) + log_prior(log_typical)

    typical_range = np.log(found.min()) - REACH, np.log(found.max()) + REACH
    logs = grid.draw_pairs(log_density, LIKENESS.log_range, typical_range, rng, count)
    likeness, typical = np.exp(logs)[..., None]
    # With under one degree of freedom, a draw may be too large for any float.
    return (likeness * typical + squares) / rng.chisquare(np.maximum(likeness + freedom, 1))


def harmonic_mean(dispersions: np.ndarray) -> np.ndarray:
    """Return the dispersion at which a value has its average weight over these draws."""
    return 1 / np.mean(1 / dispersions, axis=0)
