"""How the terms follow a numeric covariate: steps for their slopes, and the places of jumps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.tables import find_column
from ..model.specification import Built
from .covariates import ChangedTerm, with_columns

_STEPS = 10.0 ** -np.arange(5, 19, 2)
"""These are shares of the covariate's range. A logarithm over many decades needs the small ones."""
_SMALLEST_STEP = 1e-11
"""At this share of the value, five digits of a tenth of the step survive rounding."""
_AGREEMENT = 1e-4
"""A step is short enough where a tenth of it gives the same slope to this share."""
_ROUNDING = 1e-13
"""The change of a term, as a share of its size, that rounding alone may bring."""

_PROBES, _INTERVALS = 2000, 250
"""Jumps are sought in so many intervals, each with the other covariates of several rows."""
_HALVINGS = 40
"""They narrow an interval to 1e-12 of its length."""
_SMALLEST_JUMP = 1e-4
"""A change by less than this share of a term's size is not taken for a jump."""


class _Span(NamedTuple):
    """A lower and an upper value of the covariate, for each of some rows."""

    lower: np.ndarray
    upper: np.ndarray


class Dependence:
    """The terms that read one covariate, as functions of its value in some rows."""

    def __init__(self, built: Built, covariate: str) -> None:
        self.table = built.table
        self.covariate = covariate
        self.parts = list(ChangedTerm.all_of(built, [covariate]))
        self.x = find_column(built.table, covariate).to_numpy(float)
        self.low, self.high = self.x.min(), self.x.max()
        largest = np.abs(self._terms(np.arange(len(self.x)), self.x)).max(axis=0)
        self.sizes = np.where(largest > 0, largest, 1.0)

    def _terms(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        table = with_columns(self.table.iloc[rows], {self.covariate: values})
        return np.hstack([part.matrix(table) for part in self.parts])

    def at(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Compute the terms, as shares of their largest size in the data."""
        return self._terms(rows, values) / self.sizes

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Find values below and above each row's own, between which the terms are straight.

        At a jump both lie on one side of it. Both are NaN where the slope is not finite.
        """
        below, above = np.full((2, len(self.x)), np.nan)
        # Each trial steps down and up. A negative step leaves the row's own value out.
        both_sides = [(step, step) for step in _STEPS]
        first = _STEPS[0]
        one_side = [(0, first), (first, 0), (-first, 2 * first), (2 * first, -first)]
        for down, up in [*both_sides, *one_side]:
            rows = np.flatnonzero(np.isnan(below))
            if not len(rows):
                break
            long = self._around(rows, down, up, part=1)
            short = self._around(rows, down, up, part=0.1)
            straight = self._is_straight(rows, long, short)
            below[rows[straight]] = long.lower[straight]
            above[rows[straight]] = long.upper[straight]
        return below, above

    def _around(self, rows: np.ndarray, down: float, up: float, part: float) -> _Span:
        """Take a part of the steps down and up, which are shares of the range."""
        x = self.x[rows]
        least = _SMALLEST_STEP * np.abs(x)

        def step(share: float) -> np.ndarray | float:
            if not share:
                return 0.0
            return part * share * np.maximum(self.high - self.low, least / abs(share))

        # Beyond the data a spline or a logarithm may have no value.
        lower = np.clip(x - step(down), self.low, self.high)
        upper = np.clip(x + step(up), self.low, self.high)
        return _Span(lower, upper)

    def _is_straight(self, rows: np.ndarray, long: _Span, short: _Span) -> np.ndarray:
        """Mark the rows in which every term has the same slope over both spans."""
        change = self.at(rows, long.upper) - self.at(rows, long.lower)
        small_change = self.at(rows, short.upper) - self.at(rows, short.lower)
        small_length = short.upper - short.lower
        has_room = small_length > 0
        ratio = (long.upper - long.lower) / np.where(has_room, small_length, 1)
        expected = small_change * ratio[:, None]
        agrees = np.abs(change - expected) <= _AGREEMENT * np.abs(change) + _ROUNDING
        return has_room & agrees.all(axis=1)

    def jumps(self) -> np.ndarray:
        """Find the values at which some term jumps, by halving intervals that are not straight."""
        distinct = np.unique(self.x)
        places = np.linspace(0, len(distinct) - 1, min(len(distinct), _INTERVALS + 1))
        edges = distinct[places.round().astype(int)]
        # The rows are drawn, since any even spacing could fall in step with a design's.
        rows = np.random.default_rng(0).integers(len(self.x), size=_PROBES)
        interval = np.arange(_PROBES) % (len(edges) - 1)
        start, end = edges[interval], edges[interval + 1]
        for _ in range(_HALVINGS):
            middle = (start + end) / 2
            values = self.at(np.tile(rows, 3), np.concatenate([start, middle, end]))
            first, second = np.abs(np.diff(np.split(values, 3), axis=0))
            # A smooth term changes ever more alike in both halves, whereas a jump stays in one.
            excess = first - second
            most_uneven = np.abs(excess).argmax(axis=1)
            largest = excess[np.arange(len(excess)), most_uneven]
            start, end = np.where(largest > 0, [start, middle], [middle, end])
            kept = np.abs(largest) > _SMALLEST_JUMP
            rows, start, end = rows[kept], start[kept], end[kept]
            if not kept.any():
                break
        # Halving leaves twelve digits of the range, and the rest would only confuse.
        digits = 9 - int(np.ceil(np.log10(self.high - self.low)))
        rounded = end.round(digits) + 0.0  # the sum turns −0 into 0
        return np.sort(pd.unique(rounded))
