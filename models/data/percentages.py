"""From percentages, with or without their signs, to shares."""

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from .checks import numbers, place_of, rounding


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
