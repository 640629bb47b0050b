"""Columns of labels, and the checks that none is a factor by accident."""

from collections.abc import Hashable, Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ...data.checks import numbers
from ...data.parsing import look_like_dates, look_like_numbers
from ...support.messages import listing, warn_of_data
from .arguments import Array


@dataclass(frozen=True)
class Labels:
    """The value of `C(data, contrasts, levels=…)`."""

    data: Array
    contrasts: object = None
    _: KW_ONLY
    levels: Iterable[Hashable] | None = None
    spans_intercept: bool = True


def hashed(
    data: Array, levels: int, contrasts: object = None, *, spans_intercept: bool = False
) -> Labels:
    """Put the labels into a fixed number of buckets."""
    buckets = np.asarray(TRANSFORMS["hashed"](data, levels))
    return Labels(buckets, contrasts, levels=range(levels), spans_intercept=spans_intercept)


def advice_on_dates(name: Hashable) -> str:
    return (
        f"{name!r} holds dates or times. For a trend, make a column of numbers from it, such as "
        f"the days since the start. For a level for each date, write C({name})."
    )


def check_not_by_accident(column: pd.Series) -> None:
    """Refuse or warn of a bare column that text has made a factor, though it looks like none."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return
    name = column.name
    counts = column.astype(str).value_counts()
    as_labels = f"If they are labels, write C({name})."
    if pd.api.types.infer_dtype(column) == "decimal":  # `check_decimals` refuses it in a new fit
        return
    spellings = counts.index.to_series()
    if counts[look_like_dates(spellings)].sum() > len(column) / 2:
        raise ValueError(advice_on_dates(name))
    numeric = look_like_numbers(spellings)
    if counts[numeric].sum() > len(column) / 2:
        try:
            numbers(column)
        except ValueError as error:
            raise ValueError(f"{error} Its other values look like numbers. {as_labels}") from None
    # Real levels recur. Ten or fewer are let pass, since a small table may have each only once.
    hardly_recur = len(counts) > max(10, len(column) / 2)
    if numeric.mean() > 0.5 or hardly_recur:
        warn_of_data(
            f"Column {name!r} is text, so each of its {len(counts)} values gets a level "
            f"({listing(spellings, 3)}). If they are amounts, make them numbers. {as_labels}"
        )
