"""What a fit needs to know about each column, whatever its family."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter, median_filter

from .rows import Rows

_MIN_CAP = 1000.0
"""The logit of a column that is all 0 or all 1."""
_MAX_CAP = 1e12
"""The log density's terms grow with the logit and cancel. Here they lose about 1e-4."""
_SAMPLED_VALUES = 2**20
_SAMPLED_ROWS = 64, 4096
"""The resolution comes from a sample of about that many values, within these numbers of rows."""
_NEIGHBOURS = 5
"""A step is the median of this many gaps, so a stray value between two levels cannot shrink it."""
_MAX_LEVELS = 32
"""Among at most this many distinct values, a spike is taken for a tight, rounded cluster."""
_ULPS = 4
"""Values within this many units in the last place are one value, computed in two ways."""


@dataclass(frozen=True)
class ColumnCounts:
    """Each column's weighted counts, and its extremes inside (0, 1). Those of blocks add up."""

    zeros: np.ndarray
    inside: np.ndarray
    ones: np.ndarray
    smallest: np.ndarray
    largest: np.ndarray
    has_boundary_values: bool
    """True if any value is exactly 0 or 1, even in a row of weight 0."""

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> Self:
        zero, inside, one = x == 0, (x > 0) & (x < 1), x == 1
        counted = inside & (weights > 0)[:, None]
        weights = np.ascontiguousarray(weights)  # BLAS does not take a broadcast 1
        return cls(
            zeros=weights @ zero,
            inside=weights @ inside,
            ones=weights @ one,
            smallest=np.where(counted, x, 1).min(axis=0).astype(float),
            largest=np.where(counted, x, 0).max(axis=0).astype(float),
            has_boundary_values=bool(zero.any() or one.any()),
        )

    def __add__(self, other: "ColumnCounts") -> "ColumnCounts":
        return ColumnCounts(
            self.zeros + other.zeros,
            self.inside + other.inside,
            self.ones + other.ones,
            np.minimum(self.smallest, other.smallest),
            np.maximum(self.largest, other.largest),
            self.has_boundary_values or other.has_boundary_values,
        )

    @property
    def counts(self) -> np.ndarray:
        """The numbers of 0s, of values inside and of 1s, of shape (3, columns)."""
        return np.array([self.zeros, self.inside, self.ones])

    @property
    def varies(self) -> np.ndarray:
        return (self.smallest < self.largest) | (np.count_nonzero(self.counts, axis=0) > 1)

    def scaled(self, factor: float) -> Self:
        zeros, inside, ones = factor * self.counts
        return replace(self, zeros=zeros, inside=inside, ones=ones)

    def without_boundaries(self) -> Self:
        return replace(self, zeros=0 * self.zeros, ones=0 * self.ones)

    def stand_ins(self) -> np.ndarray:
        """Return the values to score in place of a 0 and of a 1, of shape (2, columns).

        If a column never reaches a boundary, that is the point halfway to its nearest value.
        """
        halfway = np.array([self.smallest / 2, (1 + self.largest) / 2])
        halfway = halfway.clip(np.nextafter(0, 1), np.nextafter(1, 0))
        is_binary = (self.inside == 0) & (self.zeros + self.ones > 0)
        return np.where((self.counts[::2] == 0) & ~is_binary, halfway, [[0], [1]])


class Survey:
    """The columns' counts, the caps on their logits, and their resolution."""

    def __init__(self, data: Rows, max_logit: float | None) -> None:
        self._data = data
        self.rows = data.count
        # Sample weights that are proportions count as though their mean were 1.
        self.effective_rows = max(self.rows, int(np.count_nonzero(data.weights)))
        self.columns: ColumnCounts = data.total(ColumnCounts.of)
        self.max_logit = self._caps() if max_logit is None else np.full(data.shape[1], max_logit)

    def resolution(self, means: np.ndarray) -> np.ndarray:
        """Return the step between a column's values at these means, as (components, columns).

        A density that narrows onto a rounded or repeated value grows without limit. One whose sd is
        at least half a step gives each step at most its true probability, to within 2%.
        """
        pairs = zip(means.T, self._steps, strict=True)
        return np.column_stack([np.interp(mean, *steps) for mean, steps in pairs])

    def _caps(self) -> np.ndarray:
        """Put each cap beyond the reach of any component that has a value inside (0, 1)."""
        columns = self.columns
        nearest = np.minimum(columns.smallest, 1 - columns.largest).clip(min=1 / _MAX_CAP)
        caps = (self.effective_rows / nearest).clip(_MIN_CAP, _MAX_CAP)
        return np.where(columns.varies | (columns.inside > 0), caps, _MIN_CAP)

    @functools.cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        data = self._data
        size = np.clip(_SAMPLED_VALUES // data.shape[1], *_SAMPLED_ROWS)
        rows = data.choose(size, np.random.default_rng(0))
        weights = data.weights[rows]
        return [_column_steps(column, weights) for column in data.take(rows).T]


def _column_steps(column: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's sorted distinct values inside (0, 1), and the step at each."""
    inside = np.flatnonzero((column > 0) & (column < 1))
    order = inside[column[inside].argsort()]
    values = column[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-1) > _ULPS * np.spacing(values))
    values, counts = values[firsts].astype(float), np.add.reduceat(weights[order], firsts)
    if len(values) < 2:
        return np.array([0.5]), np.ones(1)
    gaps = median_filter(np.diff(values), _NEIGHBOURS, mode="mirror")
    steps = np.append(gaps, gaps[-1])
    if len(values) > _MAX_LEVELS:
        steps = np.maximum(steps, _spike_widths(values, counts, steps))
    return values, steps


def _spike_widths(values: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Widen a value that is far more common than its neighbours, such as an imputed mean.

    It gets the width that its rows would fill at the neighbours' density, up to the column's sd.
    """
    others = np.arange(_NEIGHBOURS) != _NEIGHBOURS // 2
    excess = counts / maximum_filter(counts, footprint=others, mode="mirror") - 1
    sd = np.sqrt(np.cov(values, aweights=counts, ddof=0))
    widths = np.minimum(excess * steps, sd)
    # The width tapers off on both sides, so that a component cannot sit just beside the spike.
    from_below = np.maximum.accumulate(widths + values) - values
    from_above = np.maximum.accumulate((widths - values)[::-1])[::-1] + values
    return np.maximum(from_below, from_above)
