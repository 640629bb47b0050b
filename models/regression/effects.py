"""Average marginal effects, marginal means and their contrasts, on the response's scale."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.tables import find_column
from ..support.messages import listing, warn_of_fit
from .averages import Averager, ChangedTerm, Covariates, with_columns
from .posterior import Estimated, summarise
from .specification import Built

_MAX_ROWS = 20_000
"""The most rows in a table of means or contrasts. All pairs of 200 levels fit."""
_MAX_VALUES = 10
"""A number with more different values is shown at its quartiles."""

Names = str | Sequence[str] | None

_STEPS = 10.0 ** -np.arange(5, 19, 2)
"""Finite-difference steps, as fractions of the covariate's range. A logarithm over many decades
needs the small ones."""
_SMALLEST_STEP = 1e-11
"""At this fraction of the value, five digits of a tenth of the step survive rounding."""
_AGREEMENT = 1e-4
"""A step is short enough if a tenth of it gives the same slope, to this relative error."""
_ROUNDING = 1e-13
"""The relative change of a term that rounding alone may cause."""

_PROBES, _INTERVALS = 2000, 250
"""The rows, and the intervals of the covariate, in which jumps are sought."""
_HALVINGS = 40
"""They narrow an interval to 1e-12 of its length."""
_SMALLEST_JUMP = 1e-4
"""A change by less than this fraction of a term's size is not taken for a jump."""


class Grid(NamedTuple):
    """All combinations of some covariates' values. The last covariate varies fastest."""

    names: list[str]
    values: list[pd.Index]

    @classmethod
    def of(
        cls, covariates: Covariates, names: list[str], at: Mapping[str, Any] | None = None
    ) -> "Grid":
        """Check the names, and take each one's values from `at` or from the data."""
        names = [covariates.known(name) for name in names]
        if not names or len(set(names)) < len(names):
            raise ValueError(f"Name at least one covariate, and each only once, not {names}.")
        given = {covariates.known(name): values for name, values in (at or {}).items()}
        if unnamed := given.keys() - set(names):
            raise ValueError(f"`at` has values for {listing(unnamed)}. Name that in `by` too.")
        for term in ChangedTerm.all_of(covariates.built, names):
            term.check_is_by_row()
        grid = cls(names, [_values(covariates, name, given.get(name)) for name in names])
        _check_size(math.prod(map(len, grid.values)), "means", names)
        return grid

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, one, strict=True)) for one in itertools.product(*self.values)]

    @property
    def labels(self) -> pd.Index:
        if len(self.names) == 1:
            return self.values[0].rename(self.names[0])
        return pd.MultiIndex.from_product(self.values, names=self.names)

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """List all pairs of the last covariate's values, as earlier indices and later ones."""
        count = len(self.values[-1])
        others = math.prod(map(len, self.values[:-1]))
        if count < 2:
            raise ValueError(f"{self.names[-1]!r} has only one value, and so no contrast.")
        _check_size(others * math.comb(count, 2), "contrasts", self.names)
        return np.triu_indices(count, 1)


def as_list(names: Names) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _values(covariates: Covariates, covariate: str, given: Any) -> pd.Index:
    """Choose a covariate's values: those given, its levels, all of a few, or its quartiles."""
    if given is not None:
        values = pd.Index(given if pd.api.types.is_list_like(given) else [given])
        if values.empty or not values.is_unique:
            raise ValueError(f"`at` must give {covariate!r} at least one value, and each once.")
        return values
    if (levels := covariates.levels(covariate)) is not None:
        return levels
    weights = covariates.built.response.weights
    column = covariates.column(covariate)[weights > 0]
    weights = weights[weights > 0]
    order = column.argsort().to_numpy()
    if column.nunique() > _MAX_VALUES:
        reached = weights[order].cumsum()
        order = order[np.searchsorted(reached / reached[-1], [0.25, 0.5, 0.75])]
    return pd.Index(column.iloc[order]).unique()


def _check_size(rows: int, what: str, names: list[str]) -> None:
    if rows > _MAX_ROWS:
        raise ValueError(
            f"{listing(names)} would give {rows:,} {what}, over {_MAX_ROWS:,}. "
            "Choose some of the values with `at`."
        )


def marginal_means(averager: Averager, grid: Grid, prob: float, simultaneous: bool) -> pd.DataFrame:
    table = summarise(averager.means(grid.settings), grid.labels, prob, simultaneous)
    return table.clip(0, 1)  # a widened interval may pass 0 or 1


def _names(levels: pd.Index) -> list[str]:
    """Round long numbers, where that keeps them apart."""
    exact = [str(level) for level in levels]
    if levels.dtype.kind != "f":
        return exact
    rounded = [str(float(f"{level:.6g}")) for level in levels]
    return rounded if len(set(rounded)) == len(levels) else exact


def pairwise_contrasts(
    averager: Averager, grid: Grid, prob: float, simultaneous: bool
) -> pd.DataFrame:
    """Contrast the values of the grid's last covariate, within each combination of the others."""
    earlier, later = grid.pairs()
    levels = grid.values[-1]
    names = _names(levels)
    labels = [f"{names[b]} − {names[a]}" for a, b in zip(earlier, later, strict=True)]
    rows = Grid(grid.names, [*grid.values[:-1], pd.Index(labels)])
    indices = np.arange(len(grid.labels)).reshape(-1, len(levels))
    differences = averager.means(grid.settings).differences(indices[:, earlier], indices[:, later])
    return summarise(differences, rows.labels, prob, simultaneous).clip(-1, 1)


def average_change(averager: Averager, covariate: str, first: Any, second: Any) -> Estimated:
    """Estimate the change in the average, as all rows go from one value to another."""
    return averager.means([{covariate: first}, {covariate: second}]).differences(0, 1)


def marginal_effects(averager: Averager, prob: float) -> pd.DataFrame:
    """Tabulate each number's average slope, and each level of a factor minus the first."""
    labels = []
    found = [Estimated(np.empty(0), np.empty((0, len(averager.posterior))))]
    for covariate in averager.covariates:
        column = averager.column(covariate)
        if (levels := averager.levels(covariate)) is not None:
            labels += [f"{covariate}[T.{level}]" for level in levels[1:]]
            means = averager.means([{covariate: level} for level in levels])
            found.append(means.differences(0, np.arange(1, len(levels))))
        elif column.dtype.kind in "iuf" and column.min() < column.max():
            labels.append(covariate)
            is_binary = column.isin([0, 1]).all()
            found.append(
                average_change(averager, covariate, 0, 1)
                if is_binary
                else _slope(averager, covariate)
            )
    joined = Estimated(*map(np.concatenate, zip(*found, strict=True)))
    return summarise(joined, pd.Index(labels, name="covariate"), prob)


def _slope(averager: Averager, covariate: str) -> Estimated:
    """Estimate the average slope, or the whole change where the model only jumps."""
    terms = _Dependence(averager.built, covariate)
    below, above = terms.steps()
    has_slope = ~np.isnan(below)
    below, above = np.where(has_slope, [below, above], terms.x)
    advice = f"For the change between two values, call contrast({covariate!r}, a, b)."

    jumps = terms.jumps()
    if len(jumps):
        values = listing((f"{value:.8g}" for value in jumps), 5)
        rows = np.arange(len(below))
        if np.array_equal(terms.at(rows, below), terms.at(rows, above)):
            warn_of_fit(
                f"The model changes with {covariate!r} only in jumps, at {values}. Its effect is "
                f"the whole change from {terms.low:g} to {terms.high:g}, not a slope. {advice}"
            )
            return average_change(averager, covariate, terms.low, terms.high)
        warn_of_fit(
            f"The model jumps where {covariate!r} passes {values}. Its effect is the slope "
            f"between the jumps, and leaves them out. {advice}"
        )
    missing = ~has_slope & (averager.built.response.weights > 0)
    if missing.any():
        value = terms.x[missing][0]
        warn_of_fit(f"The model has no finite slope where {covariate!r} is {value:g}. {advice}")
        return Estimated(np.full(1, np.nan), np.full((1, len(averager.posterior)), np.nan))

    per_step = 1 / np.where(has_slope, above - below, np.inf)
    return averager.means([{covariate: below}, {covariate: above}], per_step).differences(0, 1)


class _Span(NamedTuple):
    """A lower and an upper value of the covariate, for each of some rows."""

    lower: np.ndarray
    upper: np.ndarray


class _Dependence:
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
        """Compute the terms, as fractions of their largest size in the data."""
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
        """Take a part of the steps down and up, which are fractions of the range."""
        x = self.x[rows]
        least = _SMALLEST_STEP * np.abs(x)

        def step(fraction: float) -> np.ndarray | float:
            if not fraction:
                return 0.0
            return part * fraction * np.maximum(self.high - self.low, least / abs(fraction))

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
        indices = np.linspace(0, len(distinct) - 1, min(len(distinct), _INTERVALS + 1))
        edges = distinct[indices.round().astype(int)]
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
