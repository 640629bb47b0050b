"""How the terms follow a numeric covariate: steps for their slopes, and the places of jumps."""

import numpy as np
import pandas as pd

from ...data.tables import find_column
from ..model.specification import Built
from .covariates import ChangedTerm, with_columns

_STEPS = 10.0 ** -np.arange(5, 19, 2)
"""As shares of the covariate's range. A logarithm over many decades needs the small ones."""
_SMALLEST_STEP = 1e-11
"""As a share of the value, so that five digits of a tenth of the step survive rounding."""
_AGREEMENT = 1e-4
"""A step is short enough where a tenth of it gives the same slope to this share."""
_ROUNDING = 1e-13
"""The change of a term, as a share of its size, that rounding alone may bring."""

_PROBES, _INTERVALS = 2000, 250
"""Jumps are sought in so many intervals, each with the other covariates of several rows."""
_HALVINGS = 40
_SMALLEST_JUMP = 1e-4
"""As a share of a term's size."""


class Dependence:
    """The terms that read one covariate, as functions of its value in some rows."""

    def __init__(self, built: Built, covariate: str) -> None:
        self.table, self.covariate = built.table, covariate
        self.parts = list(ChangedTerm.all_of(built, [covariate]))
        self.x = find_column(built.table, covariate).to_numpy(float)
        self.low, self.high = self.x.min(), self.x.max()
        largest = np.abs(self._terms(np.arange(len(self.x)), self.x)).max(axis=0)
        self.sizes = np.where(largest > 0, largest, 1.0)

    def _terms(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        table = with_columns(self.table.iloc[rows], {self.covariate: values})
        return np.hstack([part.matrix(table) for part in self.parts])

    def at(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The terms, as shares of their largest size in the data."""
        return self._terms(rows, values) / self.sizes

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a value below its own and one above, between which the terms are straight.

        At a jump both lie on one side of it. Both are NaN where the slope is not finite.
        """
        below, above = np.full((2, len(self.x)), np.nan)
        both_sides = [(step, step) for step in _STEPS]
        first = _STEPS[0]
        one_side = [(0, first), (first, 0), (-first, 2 * first), (2 * first, -first)]
        for shares in [*both_sides, *one_side]:
            if not len(rows := np.flatnonzero(np.isnan(below))):
                break
            lower, upper = self._around(rows, shares, 1)
            straight = self._is_straight(rows, (lower, upper), self._around(rows, shares, 0.1))
            below[rows[straight]] = lower[straight]
            above[rows[straight]] = upper[straight]
        return below, above

    def _around(
        self, rows: np.ndarray, shares: tuple[float, float], part: float
    ) -> tuple[np.ndarray, np.ndarray]:
        x, least = self.x[rows], _SMALLEST_STEP * np.abs(self.x[rows])
        down, up = (
            part * share * np.maximum(self.high - self.low, least / abs(share)) if share else 0.0
            for share in shares
        )
        # Beyond the data a spline or a logarithm may have no value.
        return np.clip(x - down, self.low, self.high), np.clip(x + up, self.low, self.high)

    def _is_straight(
        self, rows: np.ndarray, long: tuple[np.ndarray, ...], short: tuple[np.ndarray, ...]
    ) -> np.ndarray:
        change, small_change = (self.at(rows, b) - self.at(rows, a) for a, b in (long, short))
        length, small_length = (b - a for a, b in (long, short))
        has_room = small_length > 0
        expected = small_change * (length / np.where(has_room, small_length, 1))[:, None]
        agrees = np.abs(change - expected) <= _AGREEMENT * np.abs(change) + _ROUNDING
        return has_room & agrees.all(axis=1)

    def jumps(self) -> np.ndarray:
        """The values at which some term jumps, found by halving intervals that are not straight."""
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
            excess = first - second
            largest = np.take_along_axis(excess, np.abs(excess).argmax(axis=1)[:, None], 1)[:, 0]
            start, end = np.where(largest > 0, [start, middle], [middle, end])
            kept = np.abs(largest) > _SMALLEST_JUMP
            rows, start, end = rows[kept], start[kept], end[kept]
            if not kept.any():
                break
        # Halving leaves twelve digits of the range, and the rest would only confuse.
        digits = 9 - int(np.ceil(np.log10(self.high - self.low)))
        return np.sort(pd.unique(end.round(digits) + 0.0))
