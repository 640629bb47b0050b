"""A table's columns, as a formula reads them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.checks import complete, numbers
from ...data.factors import codes
from ...data.tables import find_column


class Use(NamedTuple):
    """One way to read a column: as floats, or in its own type."""

    column: str
    as_number: bool

    def read(self, table: pd.DataFrame) -> pd.Series:
        """Read the column, and refuse values that are missing or infinite."""
        column = complete(find_column(table, self.column))
        if isinstance(column.dtype, pd.CategoricalDtype) and not self.as_number:
            return column.cat.remove_unused_categories()
        if not (self.as_number or pd.api.types.is_numeric_dtype(column)):
            return column.astype(object) if pd.api.types.is_string_dtype(column) else column
        values = pd.Series(numbers(column), column.index, float, self.column)
        infinite = np.isinf(values)
        if infinite.any():
            place = f"Column {self.column!r}, row {values.index[infinite.argmax()]}"
            raise ValueError(f"{place}: the value is infinite.")
        if self.as_number:
            return values
        return column.astype(np.int64) if column.dtype.kind in "iu" else column


class Columns(dict[Use, pd.Series]):
    """Each column is read on first use. Rows are numbered from 0, whatever the table's index."""

    def __init__(self, table: pd.DataFrame, levels: Mapping[str, pd.Index]) -> None:
        self.table = table
        self.levels = levels

    def __missing__(self, use: Use) -> pd.Series:
        column = use.read(self.table)
        if not use.as_number and use.column in self.levels:
            # Labels take the fit's type and order, so that "7" finds the level 7.
            levels = self.levels[use.column]
            column = pd.Series(levels[codes(column, levels)])
        self[use] = column.reset_index(drop=True)
        return self[use]

    def take(self, rows: np.ndarray) -> "Columns":
        """Keep some rows of the columns that have been read."""
        some = Columns(pd.DataFrame(index=self.table.index[rows]), {})
        for use, column in self.items():
            some[use] = column.iloc[rows].reset_index(drop=True)
        return some
