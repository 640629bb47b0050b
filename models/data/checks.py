"""The checks and conversions that every model applies to its data. Errors name the cell."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from .parsing import ROW, have_ambiguous_points, look_like_dates, look_like_numbers

_CHUNK = 2**20
"""Values are checked this many at a time, which bounds the memory for masks."""
_ULPS = 8
"""A value may pass 0 or 1 by this many units in the last place, as after a scaler's rounding."""


class MissingValues(ValueError):
    """A column has missing cells. `rows` is True for each of them."""

    def __init__(self, message: str, rows: Any = None) -> None:
        super().__init__(message)
        self.rows = rows


def _location(x: Any, row: int, column: int) -> str:
    """Name a cell by the user's own labels for its row and its column."""
    if isinstance(x, pd.DataFrame):
        return f"Column {x.columns[column]!r}, row {x.index[row]}"
    if isinstance(x, pd.Series):
        return f"Row {x.index[row]}" if x.name is None else f"Column {x.name!r}, row {x.index[row]}"
    return f"Row {row}" if np.ndim(x) == 1 else f"Column {column}, row {row}"


def numbers(x: Any) -> np.ndarray:
    """Return an array, list or pandas object as floats, without copying float32 or float64."""
    if np.ma.isMaskedArray(x):
        return np.where(np.ma.getmaskarray(x), np.nan, numbers(x.filled(0)))
    if isinstance(x, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(x)
    else:
        array = np.asarray(x)
        if array.dtype.kind in "fiub":
            return array if array.dtype in (np.float32, np.float64) else array.astype(float)
        if array.ndim not in (1, 2) or array.dtype.kind not in "OUS":
            raise ValueError(
                f"Expected an array or a table of real numbers, not {type(x).__name__}."
            )
        frame = pd.DataFrame(array)

    for column, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_numeric_dtype(dtype):
            continue
        cells = frame.iloc[:, column].astype(object)
        row = _row_of_text(cells)
        if row is not None:
            fault = _not_a_number(cells.iloc[[row]]) + _advice_on_notes(cells, row)
            raise ValueError(f"{_location(x, row, column)}: {fault}")
    return frame.to_numpy(dtype=float, na_value=np.nan).reshape(np.shape(x))


def _row_of_text(cells: pd.Series) -> int | None:
    """Find the cell that keeps a column from being numbers, if there is one."""
    text = cells.notna() & pd.to_numeric(cells, errors="coerce").isna()
    if not text.any():
        text = have_ambiguous_points(cells)
    if not text.any():
        return None
    # One stray word leaves a whole column of decimal commas as text: name the word.
    words = text & ~look_like_numbers(cells)
    at_fault = words if words.any() else text
    return int(at_fault.argmax())


def _not_a_number(cell: pd.Series) -> str:
    """Say what the one cell of this series holds, and how it might become a number."""
    text = str(cell.item())
    if look_like_dates(cell).item():
        return f"{text!r} is a date, not a number."
    hint = ""
    if text.endswith("%"):
        hint = " It looks like a percentage: drop the sign, and for a proportion divide by 100."
        hint += " For a command's values in [0, 1], --percent does both."
    elif look_like_numbers(cell).item():
        hint = " Say which marks the file's numbers have, with --decimal and --thousands."
    return f"{text!r} is text, not a number.{hint}"


def _advice_on_notes(cells: pd.Series, row: int) -> str:
    """Suggest options for words above a file's first number, which may be notes or the header."""
    numeric = look_like_numbers(cells)
    if cells.index.name != ROW or not numeric.any() or numeric.iloc[: row + 1].any():
        return ""
    return (
        " If the rows above the numbers are notes, name the header's row with --header, or leave "
        "them out with --skiprows."
    )


def rounding(x: Any) -> float:
    """Return how far past 0 or 1 a value of x's type may lie through rounding."""
    dtypes = x.dtypes if isinstance(x, pd.DataFrame) else [getattr(x, "dtype", float)]
    single = any(str(dtype).lower().endswith("float32") for dtype in dtypes)
    return _ULPS * float(np.finfo(np.float32 if single else float).eps)


def unit_values(x: Any, *, allow_missing: bool = False) -> np.ndarray:
    """Check that the data lies in [0, 1], and return it as floats with any rounding clipped."""
    values = numbers(x)
    if values.ndim == 0 or values.size == 0:
        raise ValueError("There are no observations: give an array with at least one row.")
    rows = values.reshape(len(values), -1)
    slack = rounding(x)
    rounded = False
    step = max(1, _CHUNK // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        if block.min() >= 0 and block.max() <= 1:
            continue
        wrong = (block < -slack) | (block > 1 + slack)
        if not allow_missing:
            wrong |= np.isnan(block)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            found = rows[:, column] if isinstance(x, pd.DataFrame) else rows
            fault = _fault(block[row, column], found)
            raise ValueError(f"{_location(x, start + row, column)}: {fault}")
        rounded |= bool(((block < 0) | (block > 1)).any())
    return values.clip(0, 1) if rounded else values


def seem_percentages(low: float, high: float) -> bool:
    """True if values that do not fit in [0, 1] may be percentages."""
    # Up to 1.5, they are more likely proportions that overshoot.
    return low >= 0 and 1.5 < high <= 100


def _fault(value: float, values: np.ndarray) -> str:
    """Say what is wrong with one of these values."""
    if np.isnan(value):
        return f"the value is missing ({np.isnan(values).sum()} in all). Remove or fill such rows."
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    hint = ""
    if seem_percentages(low, high):
        hint = " If they are percentages, as they seem, divide by 100, or give --percent."
    return f"{value!s} lies outside [0, 1]; the values run from {low:g} to {high:g}.{hint}"


def complete(labels: Any) -> pd.Series:
    """Check that a column of any type has no missing cell, and return it as a series."""
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()
    column = labels if isinstance(labels, pd.Series) else pd.Series(labels)
    missing = column.isna()
    if missing.any():
        raise MissingValues(
            f"{_location(column, int(missing.argmax()), 0)}: the value is missing "
            f"({missing.sum()} in all). Remove or fill such rows.",
            missing.to_numpy(),
        )
    return column


def from_percentages(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a table of values from 0 to 100, such as 25 or "25%", into proportions."""
    bare = table.copy(deep=False)
    signed = np.zeros(table.shape, bool)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            cells = table.iloc[:, i].astype(object)
            signed[:, i] = [isinstance(cell, str) and "%" in cell for cell in cells]
            bare.isetitem(i, cells.map(_without_sign).to_numpy())
    values = numbers(bare)
    slack = 100 * rounding(table)
    wrong = np.argwhere((values < -slack) | (values > 100 + slack))
    if len(wrong):
        row, column = wrong[0]
        fault = f"{values[row, column]} is no percentage from 0 to 100."
        raise ValueError(f"{_location(table, row, column)}: {fault}")
    # A cell with a % sign is certainly a percentage, however small.
    largest = np.fmax.reduce(values[~signed], initial=0)
    warn_if_proportions(largest, f"in {listing(table.columns, 3)}")
    return pd.DataFrame((values / 100).clip(0, 1), table.index, table.columns)


def to_percentages(proportions: np.ndarray) -> np.ndarray:
    """Multiply by 100, such that a percentage with up to 12 decimals is again what was typed."""
    percentages = 100 * proportions
    # Float64 keeps 15 digits, of which up to three stand before the point.
    return percentages.round(12) if proportions.dtype == np.float64 else percentages


def _without_sign(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    bare = cell.rstrip("% \u00a0\u202f")  # with any plain or no-break space before the sign
    # No percentage reaches a thousand, so a comma in one is its decimal mark.
    return bare.replace(",", ".")


def warn_if_proportions(largest: float, where: str) -> None:
    """Warn if numbers that are to be divided by 100 may be proportions already."""
    if 0 < largest <= 1:
        warn_of_data(
            f"No plain number {where} exceeds 1, yet each is divided by 100 as a percentage. A "
            "workbook stores the cell 25% as 0.25. If they are proportions already, leave out "
            "percent=True (--percent)."
        )


def cbeta_prior(prior: Sequence[float]) -> tuple[float, float, float]:
    """Check a C-Beta prior's α, β and ν, and return them as floats."""
    with suppress(TypeError, ValueError):  # such as a distribution, or too few numbers
        alpha, beta, nu = np.asarray(prior, dtype=float).tolist()
        if 0 < alpha < np.inf and 0 < beta < np.inf and 0 <= nu < np.inf:
            return alpha, beta, nu
    raise ValueError(f"The prior must be (α, β, ν) with α > 0, β > 0 and ν ≥ 0, not {prior}.")
