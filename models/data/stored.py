"""Tables in the formats that store their types: Parquet, Feather and Stata."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from . import formats
from .cells import ROW, whole_as_integers


def read(path: Path, labels: Container[str]) -> pd.DataFrame:
    """Read the table with its amounts as numbers. `labels` has columns' names in lower case."""
    table = _frame(path)
    is_stata = formats.suffix_of(path) == ".dta"
    for place, (name, column) in enumerate(list(table.items())):
        is_label = str(name).casefold() in labels
        if pd.api.types.infer_dtype(column) == "decimal" and not is_label:
            amounts = column.to_numpy(float, na_value=np.nan)
            table.isetitem(place, whole_as_integers(amounts))
        elif is_stata and column.dtype.kind == "O":
            table[name] = _stata_column(path, column, is_label)
    return table


def read_exactly(path: Path) -> pd.DataFrame:
    """Read the values as stored. With NumPy's types, a gap would make long integers floats."""
    if formats.suffix_of(path) == ".dta":
        return _frame(path)
    return _frame(path, dtype_backend="numpy_nullable")


def _frame(path: Path, **options: Any) -> pd.DataFrame:
    """Read the file with its rows numbered from 1. An index that says more becomes columns."""
    suffix = formats.suffix_of(path)
    readers: dict[str, Callable[..., pd.DataFrame]] = {
        ".dta": pd.read_stata,
        ".feather": pd.read_feather,
    }
    reader = readers.get(suffix, pd.read_parquet)
    with formats.unzipped(path) as source:
        table = reader(source, **options)
    only_counts_rows = table.index.name is None and table.index.dtype.kind == "i"
    table = table.reset_index(drop=only_counts_rows)
    return table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name=ROW))


def _stata_column(path: Path, column: pd.Series, is_label: bool) -> pd.Series:
    """Read a Stata column of text or of labelled values.

    Stata's missing text is empty, and a number may have labels for only some of its values.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.mask(column == "")
    named = [level for level in column.cat.categories if isinstance(level, str)]
    if len(named) == len(column.cat.categories):
        return column
    if is_label:
        return column.cat.rename_categories(str) if named else column
    numbers = _frame(path, columns=[column.name], convert_categoricals=False)[column.name]
    if named:
        meanings = [f"{numbers[column == label].iloc[0]:g} = {label}" for label in named]
        warn_of_data(
            f"In {path}, column {column.name!r} has labels for only some of its values "
            f"({listing(meanings, 3)}), so it is read as numbers. If one stands for a missing "
            f"value, recode it. For a factor, write C({column.name}), or name it in labels=."
        )
    return numbers
