"""What was observed of each row: a value, or the cell that it lies in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ...data.checks import complete, from_percentages, numbers, unit_values
from ...data.tables import find_column


@dataclass(frozen=True)
class Response:
    """The rows' responses and weights. Rounded data and intervals also have cells."""

    y: pd.Series
    """The value, or the middle of an interval."""
    weights: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    resolution: float | None = None

    @property
    def in_cells(self) -> bool:
        return self.low is not None

    def rounded(self, resolution: float) -> Self:
        """Give each value the cell that rounds to it."""
        if not 0 < resolution <= 1:
            raise ValueError(f"resolution must lie in (0, 1], as y does, not {resolution}.")
        y = self.y.to_numpy()
        low = np.clip(y - resolution / 2, 0, 1)
        high = np.clip(y + resolution / 2, 0, 1)
        return replace(self, low=low, high=high, resolution=resolution)

    def take(self, rows: np.ndarray) -> Self:
        low = None if self.low is None else self.low[rows]
        high = None if self.high is None else self.high[rows]
        return replace(self, y=self.y.iloc[rows], weights=self.weights[rows], low=low, high=high)

    def at_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows that a mass at 0 would explain, and those that one at 1 would."""
        if self.resolution is not None:
            return np.asarray(self.low == 0), np.asarray(self.high == 1)
        return self.y.to_numpy() == 0, self.y.to_numpy() == 1

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of each row's cell, which for an exact value are both that value."""
        if self.low is None or self.high is None:
            return self.y.to_numpy(), self.y.to_numpy()
        return self.low, self.high

    def as_observed(self, x: np.ndarray) -> np.ndarray:
        """Round drawn responses as the data was."""
        if self.resolution is None:
            return x
        half = self.resolution / 2
        inside = np.round(x / self.resolution) * self.resolution
        rounded = np.where(x > 1 - half, 1, inside.clip(0, 1))
        return np.where(x < half, 0, rounded)


def shares(column: pd.Series) -> pd.Series:
    """Read a column as floats, and check that it is complete and lies in [0, 1]."""
    values = pd.Series(numbers(complete(column)), column.index, name=column.name)
    return pd.Series(unit_values(values), column.index, name=column.name)


def with_shares(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Copy the table, with the percentages of these columns as shares."""
    columns = pd.DataFrame({name: find_column(table, name) for name in names})
    return table.assign(**from_percentages(columns))


def read_interval(
    table: pd.DataFrame, names: Sequence[str], percent: bool
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(names, str) or len(names) != 2:
        raise ValueError(f"interval must name two columns, low and high, not {names!r}.")
    if percent:
        table = with_shares(table, names)
    low, high = (shares(find_column(table, name)) for name in names)
    is_point_inside = (low == high) & (low > 0) & (low < 1)
    wrong = (low > high) | is_point_inside
    if wrong.any():
        raise ValueError(
            f"Row {table.index[int(wrong.argmax())]}: {names[0]!r} must be below {names[1]!r}, "
            "unless both are 0 or both are 1. Give a single value the interval that it was "
            "rounded from."
        )
    return low.to_numpy(), high.to_numpy()


def read_weights(table: pd.DataFrame, name: str | None) -> np.ndarray:
    if name is None:
        return np.ones(len(table))
    weights = numbers(complete(find_column(table, name))).astype(float)
    wrong = ~np.isfinite(weights) | (weights < 0)
    if wrong.any() or not weights.any():
        row = table.index[wrong.argmax()]
        raise ValueError(f"Column {name!r}, row {row}: weights must be at least 0, and not all 0.")
    return weights
