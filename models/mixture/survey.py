"""What a fit needs to know of each column, whatever its family."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .resolution import Resolution
from .rows import Rows

_LEAST_CAP = 1000.0
"""The logit of a column that is all 0 or all 1."""
_MOST_CAP = 1e12
"""The log density's terms grow with the logit and cancel. Here they lose about 1e-4."""
_SAMPLED_VALUES = 2**20
_SAMPLED_ROWS = 64, 4096
"""The resolution comes from a sample of about so many values, within these numbers of rows."""


@dataclass(frozen=True)
class Census:
    """Each column's weighted counts, and its extremes inside (0, 1). Those of blocks add up."""

    zeros: np.ndarray
    inside: np.ndarray
    ones: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    has_ends: bool
    """Whether any value is exactly 0 or 1, even in a row of weight 0."""

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> Self:
        zero, inside, one = x == 0, (x > 0) & (x < 1), x == 1
        counted = inside & (weights > 0)[:, None]
        weights = np.ascontiguousarray(weights)  # BLAS does not take a broadcast 1
        return cls(
            zeros=weights @ zero,
            inside=weights @ inside,
            ones=weights @ one,
            least=np.where(counted, x, 1).min(axis=0).astype(float),
            greatest=np.where(counted, x, 0).max(axis=0).astype(float),
            has_ends=bool(zero.any() or one.any()),
        )

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.zeros + other.zeros,
            self.inside + other.inside,
            self.ones + other.ones,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
            self.has_ends or other.has_ends,
        )

    @property
    def counts(self) -> np.ndarray:
        """The numbers of 0s, of values inside and of 1s, of shape (3, columns)."""
        return np.array([self.zeros, self.inside, self.ones])

    @property
    def varies(self) -> np.ndarray:
        return (self.least < self.greatest) | (np.count_nonzero(self.counts, axis=0) > 1)

    def times(self, factor: float) -> Self:
        zeros, inside, ones = factor * self.counts
        return replace(self, zeros=zeros, inside=inside, ones=ones)

    def without_ends(self) -> Self:
        return replace(self, zeros=0 * self.zeros, ones=0 * self.ones)

    def stand_ins(self) -> np.ndarray:
        """Return what to score for a 0 and for a 1, of shape (2, columns).

        Where a column lacks that end, it is the point halfway from the end to the nearest value.
        """
        halfway = np.array([self.least / 2, (1 + self.greatest) / 2])
        halfway = halfway.clip(np.nextafter(0, 1), np.nextafter(1, 0))
        has_only_ends = (self.inside == 0) & (self.zeros + self.ones > 0)
        is_lacking = (self.counts[::2] == 0) & ~has_only_ends
        return np.where(is_lacking, halfway, [[0], [1]])


class Survey:
    """The data's census, its caps on the logits and its resolution."""

    def __init__(self, data: Rows, max_logit: float | None) -> None:
        self._data = data
        self.rows = data.count
        # Weights that are shares count as though their mean were 1.
        self.effective_rows = max(self.rows, int(np.count_nonzero(data.weights)))
        self.census: Census = data.total(Census.of)
        self.max_logit = self._caps() if max_logit is None else np.full(data.shape[1], max_logit)

    def _caps(self) -> np.ndarray:
        """Cap each column where no component with a value off the end can reach."""
        census = self.census
        nearest = np.minimum(census.least, 1 - census.greatest).clip(min=1 / _MOST_CAP)
        caps = (self.effective_rows / nearest).clip(_LEAST_CAP, _MOST_CAP)
        return np.where(census.varies | (census.inside > 0), caps, _LEAST_CAP)

    @functools.cached_property
    def resolution(self) -> Resolution:
        data = self._data
        size = np.clip(_SAMPLED_VALUES // data.shape[1], *_SAMPLED_ROWS)
        rows = data.choose(size, np.random.default_rng(0))
        return Resolution(data.take(rows), data.weights[rows])
