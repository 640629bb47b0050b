"""The checks that every model makes of its data. Errors name the column and the row."""

from typing import Any

import numpy as np
import pandas as pd

_CHUNK = 2**20


def _place(x: Any, row: int, column: int) -> str:
    if isinstance(x, pd.DataFrame):
        return f"Column {x.columns[column]!r}, row {x.index[row]}"
    if isinstance(x, pd.Series):
        return f"Row {x.index[row]}" if x.name is None else f"Column {x.name!r}, row {x.index[row]}"
    return f"Row {row}" if np.ndim(x) == 1 else f"Column {column}, row {row}"


def numbers(x: Any) -> np.ndarray:
    """An array, list or pandas object as floats. A float array is not copied."""
    if isinstance(x, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(x)
    elif (array := np.asarray(x)).dtype.kind in "fiub":
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    elif array.ndim in (1, 2) and array.dtype.kind in "OUS":
        frame = pd.DataFrame(array)
    else:
        raise ValueError(f"Expected an array or a table of real numbers, not {type(x).__name__}.")
    for column, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_numeric_dtype(dtype):
            continue
        cells = frame.iloc[:, column].astype(object)
        text = cells.notna() & pd.to_numeric(cells, errors="coerce").isna()
        if text.any():
            row = int(text.argmax())
            cell = str(cells.iloc[row])
            hint = " It looks like a percentage: divide by 100." if cell.endswith("%") else ""
            raise ValueError(f"{_place(x, row, column)}: {cell!r} is text, not a number.{hint}")
    return frame.to_numpy(dtype=float, na_value=np.nan).reshape(np.shape(x))


def unit_values(x: Any, *, allow_missing: bool = False) -> np.ndarray:
    """The data as floats, once they are known to lie in [0, 1]."""
    values = numbers(x)
    if values.ndim == 0 or values.size == 0:
        raise ValueError("There are no observations: give an array with at least one row.")
    rows = values.reshape(len(values), -1)
    step = max(1, _CHUNK // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        wrong = (block < 0) | (block > 1) if allow_missing else ~((block >= 0) & (block <= 1))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            found = rows[:, column] if isinstance(x, pd.DataFrame) else rows
            fault = _fault(block[row, column], found)
            raise ValueError(f"{_place(x, start + row, column)}: {fault}")
    return values


def _fault(value: float, values: np.ndarray) -> str:
    if np.isnan(value):
        return f"the value is missing ({np.isnan(values).sum()} in all). Remove or fill such rows."
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    hint = ""
    if low >= 0 and 1.5 < high <= 100:
        hint = " If they are percentages, as they seem, divide by 100."
    return f"{value!s} lies outside [0, 1]; the values run from {low:g} to {high:g}.{hint}"


def complete(labels: Any) -> pd.Series:
    """A column of any type, once it is known to have no missing cell."""
    column = labels if isinstance(labels, pd.Series) else pd.Series(labels)
    if (missing := column.isna()).any():
        raise ValueError(
            f"{_place(column, int(missing.argmax()), 0)}: the value is missing "
            f"({missing.sum()} in all). Remove or fill such rows."
        )
    return column


def cbeta_prior(prior: Any) -> tuple[float, float, float]:
    values = np.asarray(prior, dtype=float)
    if (
        values.shape != (3,)
        or not np.isfinite(values).all()
        or min(*values[:2]) <= 0
        or values[2] < 0
    ):
        raise ValueError(f"The prior must be (α, β, ν) with α > 0, β > 0 and ν ≥ 0, not {prior}.")
    return float(values[0]), float(values[1]), float(values[2])
