"""Marginal means and their pairwise contrasts, on the response's scale."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...support.messages import listing
from .averages import Averager
from .covariates import ChangedTerm, Covariates
from .intervals import summarise

MAX_ROWS = 20_000
"""The most rows in a table of means or contrasts. All pairs of 200 levels fit."""
_MOST_VALUES = 10
"""A number with more different values is shown at its quartiles."""

Names = str | Sequence[str] | None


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
        """List all pairs of the last covariate's values, as earlier places and later ones."""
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
    if column.nunique() > _MOST_VALUES:
        reached = weights[order].cumsum()
        order = order[np.searchsorted(reached / reached[-1], [0.25, 0.5, 0.75])]
    return pd.Index(column.iloc[order]).unique()


def _check_size(rows: int, what: str, names: list[str]) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            f"{listing(names)} would give {rows:,} {what}, over {MAX_ROWS:,}. "
            "Choose some of the values with `at`."
        )


def means(averager: Averager, grid: Grid, prob: float, simultaneous: bool) -> pd.DataFrame:
    table = summarise(averager.means(grid.settings), grid.labels, prob, simultaneous)
    return table.clip(0, 1)  # a widened interval may pass an end


def _names(levels: pd.Index) -> list[str]:
    """Round long numbers, where that keeps them apart."""
    exact = [str(level) for level in levels]
    if levels.dtype.kind != "f":
        return exact
    rounded = [str(float(f"{level:.6g}")) for level in levels]
    return rounded if len(set(rounded)) == len(levels) else exact


def contrasts(averager: Averager, grid: Grid, prob: float, simultaneous: bool) -> pd.DataFrame:
    """Contrast the values of the grid's last covariate, within each combination of the others."""
    earlier, later = grid.pairs()
    levels = grid.values[-1]
    names = _names(levels)
    labels = [f"{names[b]} − {names[a]}" for a, b in zip(earlier, later, strict=True)]
    rows = Grid(grid.names, [*grid.values[:-1], pd.Index(labels)])
    places = np.arange(len(grid.labels)).reshape(-1, len(levels))
    differences = averager.means(grid.settings).differences(places[:, earlier], places[:, later])
    return summarise(differences, rows.labels, prob, simultaneous).clip(-1, 1)
