"""What was observed of each row: a value, or the cell that it lies in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.checks import complete, numbers, unit_values
from ...data.percentages import from_percentages
from ...data.tables import find_column


@dataclass(frozen=True)
class Response:
    y: pd.Series
    """For an interval, its middle."""
    weights: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    resolution: float | None = None

    def rounded(self, resolution: float) -> Self:
        if not 0 < resolution <= 1:
            raise ValueError(f"resolution must lie in (0, 1], as y does, not {resolution}.")
        low, high = (np.clip(self.y.to_numpy() + side * resolution / 2, 0, 1) for side in (-1, 1))
        return replace(self, low=low, high=high, resolution=resolution)

    def take(self, rows: Any) -> Self:
        parts = {"weights": self.weights, "low": self.low, "high": self.high}
        taken: dict[str, Any] = {k: v[rows] for k, v in parts.items() if v is not None}
        return replace(self, y=self.y.iloc[rows], **taken)

    def at_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that a mass at 0, and one at 1, would explain."""
        if self.resolution is not None:
            return np.asarray(self.low == 0), np.asarray(self.high == 1)
        return self.y.to_numpy() == 0, self.y.to_numpy() == 1

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of each row's cell, which for an exact value are both that value."""
        if self.low is None or self.high is None:
            return self.y.to_numpy(), self.y.to_numpy()
        return self.low, self.high

    def as_observed(self, x: np.ndarray) -> np.ndarray:
        """Drawn responses, rounded as the data was."""
        if self.resolution is None:
            return x
        half = self.resolution / 2
        inside = np.round(x / self.resolution) * self.resolution
        return np.where(x < half, 0, np.where(x > 1 - half, 1, inside.clip(0, 1)))


def shares(column: pd.Series) -> pd.Series:
    """A column as floats, once it is known to be complete and to lie in [0, 1]."""
    values = pd.Series(numbers(complete(column)), column.index, name=column.name)
    return pd.Series(unit_values(values), column.index, name=column.name)


def with_shares(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The table with the percentages of these columns as shares."""
    columns = pd.DataFrame({name: find_column(table, name) for name in names})
    return table.assign(**from_percentages(columns))


def read_interval(table: pd.DataFrame, names: Any, percent: bool) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(names, str) or len(names) != 2:
        raise ValueError(f"interval must name two columns, low and high, not {names!r}.")
    if percent:
        table = with_shares(table, names)
    low, high = (shares(find_column(table, name)) for name in names)
    if (wrong := (low > high) | ((low == high) & (low > 0) & (low < 1))).any():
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
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any() or not weights.any():
        row = table.index[wrong.argmax()]
        raise ValueError(f"Column {name!r}, row {row}: weights must be at least 0, and not all 0.")
    return weights
