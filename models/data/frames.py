"""Items from a data frame, whose columns may also hold names, labels and covariates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from .arrays import from_array
from .cells import look_like_dates, look_like_numbers
from .checks import complete, numbers, unit_values
from .items import Items
from .percentages import from_percentages
from .tables import column_name, find_column


def from_frame(
    table: pd.DataFrame,
    name_column: str | None,
    levels: int | None,
    label_column: str | None = None,
    covariates: Sequence[str] = (),
    percent: bool = False,
) -> Items:
    """Make an item of each row. A first column of text names them, or else their row numbers do."""
    aside, label_cells = _set_aside(table, covariates, label_column)
    table = table.drop(columns=aside.columns)

    names = table.index.to_numpy()
    if _numbers_the_rows(table, name_column):
        names = table.iloc[:, 0].to_numpy()
        table = table.iloc[:, 1:]
    if name_column is None and _names_the_rows(table):
        name_column = str(table.columns[0])
    if name_column is not None:
        names = complete(find_column(table, name_column)).to_numpy()
        table = table.drop(columns=column_name(table, name_column))

    try:
        if percent:
            table = from_percentages(table)
        values = _values(table, levels)
    except ValueError as error:
        if name_column is None:
            error.args = (f"{error} If that column names the rows, say so with --name-column.",)
        raise
    empty = table.isna().all(axis=1).to_numpy()
    if empty.any():
        warn_of_data(
            f"The rows {listing(names[empty], 3)} have no values. Remove any that are notes."
        )

    labels = None if label_cells is None else complete(label_cells).to_numpy()
    items = from_array(values, labels, levels)
    return replace(items, names=names, columns=tuple(map(str, table.columns)), covariates=aside)


def _set_aside(
    table: pd.DataFrame, covariates: Sequence[str], label_column: str | None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Give the columns that are no data, and the one of them that labels the items.

    That is `label_column`, or failing that the first covariate that holds no floats.
    """
    label_name = column_name(table, label_column) if label_column else None
    found = [*(column_name(table, name) for name in covariates), label_name]
    aside = table[[name for name in dict.fromkeys(found) if name is not None]]
    if label_name is not None:
        return aside, aside[label_name]
    if label_column:
        warn_of_data(f"There is no column {label_column!r}, so the items have no labels.")
    discrete = (column for _, column in aside.items() if column.dtype.kind != "f")
    return aside, next(discrete, None)


def _numbers_the_rows(table: pd.DataFrame, name_column: str | None) -> bool:
    """Tell whether the first column is the row numbers that R and pandas save with no name."""
    first = table.iloc[:, 0]
    # The reader calls a column with no name "column N". Without a header, all are called so.
    alone_unnamed = first.name == "column 1" and "column 2" not in table and table.shape[1] > 1
    # Where the user names the rows, a column that repeats itself is data.
    is_spare = name_column is None or (first.is_unique and name_column.casefold() != first.name)
    return alone_unnamed and first.dtype.kind == "i" and is_spare


def _names_the_rows(table: pd.DataFrame) -> bool:
    """Tell whether the first column holds text."""
    first = table.iloc[:, 0]
    if first.isna().any() or pd.to_numeric(first.astype(object), errors="coerce").notna().any():
        return False
    if look_like_dates(first).any():
        warn_of_data(
            f"The dates of column {first.name!r} are taken as the rows' names, not as data. "
            "Confirm that with --name-column."
        )
    # Cells such as 25% are data that could not be read, and must reach the check that says so.
    mostly_numbers = look_like_numbers(first).mean() >= 0.5
    return not mostly_numbers


def _values(table: pd.DataFrame, levels: int | None) -> np.ndarray:
    """Give the cells as floats in [0, 1], or as integers where they count levels from 0."""
    values = numbers(table)
    counts_levels = levels and (values > 1).any() and not (values % 1 > 0).any()
    if not counts_levels:
        return unit_values(table, allow_missing=True)
    whole = np.nan_to_num(values).astype(np.int64)
    return np.ma.masked_array(whole, np.isnan(values))  # integers have no NaN
