"""The checks that every model makes of its data. Errors name the column and the row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from .parsing import ROW, doubtful_points, look_like_dates, look_like_numbers

_CHUNK = 2**20
"""How many values are checked at once. More would take fewer calls, and larger masks."""
_ULPS = 8
"""How many units in the last place a value may pass 0 or 1 by, and count as that end.

It is a choice: room for a few roundings, such as a scaler's, and far too little for a real fault.
"""


class MissingValues(ValueError):
    """A column has missing cells. `rows` is true where it lacks its value."""

    def __init__(self, message: str, rows: Any = None) -> None:
        super().__init__(message)
        self.rows = rows


def place_of(x: Any, row: int, column: int) -> str:
    """Say where a cell is, in the names that the user knows its row and its column by."""
    if isinstance(x, pd.DataFrame):
        return f"Column {x.columns[column]!r}, row {x.index[row]}"
    if isinstance(x, pd.Series):
        return f"Row {x.index[row]}" if x.name is None else f"Column {x.name!r}, row {x.index[row]}"
    return f"Row {row}" if np.ndim(x) == 1 else f"Column {column}, row {row}"


def numbers(x: Any) -> np.ndarray:
    """Give an array, list or pandas object as floats. Float32 and float64 arrays are not copied."""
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
            raise ValueError(f"{place_of(x, row, column)}: {fault}")
    return frame.to_numpy(dtype=float, na_value=np.nan).reshape(np.shape(x))


def _row_of_text(cells: pd.Series) -> int | None:
    """Find the cell that keeps a column from being numbers, if there is one."""
    text = cells.notna() & pd.to_numeric(cells, errors="coerce").isna()
    if not text.any():
        text = doubtful_points(cells)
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
        hint = " It looks like a percentage: drop the sign, and for a share divide by 100."
        hint += " For a command's values in [0, 1], --percent does both."
    elif look_like_numbers(cell).item():
        hint = " Say which marks the file's numbers have, with --decimal and --thousands."
    return f"{text!r} is text, not a number.{hint}"


def _advice_on_notes(cells: pd.Series, row: int) -> str:
    """Advise on words above a file's first number, which may be notes or the true header."""
    numeric = look_like_numbers(cells)
    if cells.index.name != ROW or not numeric.any() or numeric.iloc[: row + 1].any():
        return ""
    return (
        " If the rows above the numbers are notes, name the header's row with --header, or leave "
        "them out with --skiprows."
    )


def rounding(x: Any) -> float:
    """Give how far past 0 or 1 arithmetic in the type of x may leave a value."""
    dtypes = x.dtypes if isinstance(x, pd.DataFrame) else [getattr(x, "dtype", float)]
    single = any(str(dtype).lower().endswith("float32") for dtype in dtypes)
    return _ULPS * float(np.finfo(np.float32 if single else float).eps)


def unit_values(x: Any, *, allow_missing: bool = False) -> np.ndarray:
    """Check that the data lies in [0, 1], and give it as floats with any rounding clipped."""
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
            raise ValueError(f"{place_of(x, start + row, column)}: {fault}")
        rounded |= bool(((block < 0) | (block > 1)).any())
    return values.clip(0, 1) if rounded else values


def seem_percentages(low: float, high: float) -> bool:
    """Tell whether values with this range, which is not within [0, 1], may be percentages."""
    # Up to 1.5, a choice, they are more likely shares that overshoot.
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
    """Check that a column of any type has no missing cell, and give it as a series."""
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()
    column = labels if isinstance(labels, pd.Series) else pd.Series(labels)
    missing = column.isna()
    if missing.any():
        raise MissingValues(
            f"{place_of(column, int(missing.argmax()), 0)}: the value is missing "
            f"({missing.sum()} in all). Remove or fill such rows.",
            missing.to_numpy(),
        )
    return column


def cbeta_prior(prior: Sequence[float]) -> tuple[float, float, float]:
    """Check a C-Beta prior's α, β and ν, and give them as floats."""
    values = np.asarray(prior, dtype=float)
    if values.shape == (3,) and np.isfinite(values).all():
        alpha, beta, nu = values.tolist()
        if alpha > 0 and beta > 0 and nu >= 0:
            return alpha, beta, nu
    raise ValueError(f"The prior must be (α, β, ν) with α > 0, β > 0 and ν ≥ 0, not {prior}.")


# MERGED: From percentages, with or without their signs, to shares.


def from_percentages(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a table of values from 0 to 100, such as 25 or "25%", into shares. Gaps stay gaps."""
    bare = table.copy(deep=False)
    signed = np.zeros(table.shape, bool)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            cells = table.iloc[:, place].astype(object)
            signed[:, place] = [isinstance(cell, str) and "%" in cell for cell in cells]
            bare.isetitem(place, cells.map(_without_sign).to_numpy())
    values = numbers(bare)
    slack = 100 * rounding(table)
    wrong = np.argwhere((values < -slack) | (values > 100 + slack))
    if len(wrong):
        row, column = wrong[0]
        raise ValueError(
            f"{place_of(table, row, column)}: {values[row, column]} is no percentage from 0 to 100."
        )
    # A cell with its sign is a percentage beyond doubt, however small.
    largest = np.fmax.reduce(values[~signed], initial=0)
    warn_if_shares(largest, f"in {listing(table.columns, 3)}")
    return pd.DataFrame((values / 100).clip(0, 1), table.index, table.columns)


def to_percentages(shares: np.ndarray) -> np.ndarray:
    """Turn shares back, so that a percentage with up to 12 decimals is again what was typed."""
    percentages = 100 * shares
    # Float64 keeps 15 digits, of which up to three stand before the point.
    return percentages.round(12) if shares.dtype == np.float64 else percentages


def _without_sign(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    bare = cell.rstrip("% \u00a0\u202f")  # with any plain or no-break space before the sign
    # No percentage reaches a thousand, so a comma in one is its decimal mark.
    return bare.replace(",", ".")


def warn_if_shares(largest: float, where: str) -> None:
    """Tell where the largest number that is to be divided by 100 may be a share already."""
    if 0 < largest <= 1:
        warn_of_data(
            f"No plain number {where} exceeds 1, yet each is divided by 100 as a percentage. A "
            "workbook stores the cell 25% as 0.25. If they are shares already, leave out "
            "percent=True (--percent)."
        )
