"""Items from arrays, NumPy files, data frames and torch datasets."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.messages import listing, progress_bar, warn_of_data
from .cells import look_like_dates, look_like_numbers
from .checks import complete, numbers, rounding, unit_values
from .items import LEVELS, Items, check_size
from .percentages import from_percentages, warn_if_shares
from .tables import column_name, find_column


class ShapeError(ValueError):
    """The items are neither rows nor images."""


def is_usual(shape: tuple[int, ...]) -> bool:
    """Whether items of this shape are rows, or images with any channels last."""
    return len(shape) in (1, 2) or shape[2:] == (3,)


def _layout(shape: tuple[int, ...], keep_shape: bool) -> tuple[tuple[int, ...], bool]:
    """An item's shape, and whether its channels must move from the first axis to the last."""
    if 0 in shape:
        raise ValueError(f"Items of shape {shape} hold no values.")
    check_size(shape, "Each item")
    if not shape:
        return (1,), False
    if keep_shape or is_usual(shape):
        return shape, False
    if shape[2:] == (1,):
        return shape[:2], False
    if len(shape) == 3 and shape[0] in (1, 3):
        return (shape[1:] if shape[0] == 1 else (*shape[1:], 3)), True
    raise ShapeError(
        f"Items of shape {shape} are not rows, grey images or colour images with 3 channels. "
        "Reshape the data to (items, values). In Python, a VAE with your own networks takes any "
        "shape, and so does load_data with keep_shape=True."
    )


def from_array(
    array: Any,
    labels: Any = None,
    levels: int | None = None,
    percent: bool = False,
    keep_shape: bool = False,
) -> Items:
    """Items along the first axis of anything that has a shape and takes an array of rows."""
    if not array.shape or not array.shape[0]:
        raise ValueError("There are no items: give an array with at least one row.")
    count, kind = array.shape[0], array.dtype.kind
    shape, channels_first = _layout(tuple(array.shape[1:]), keep_shape)
    if kind not in "fiub":
        raise ValueError(f"The data must be real numbers, not {array.dtype}.")
    own_levels = None if percent else LEVELS.get(array.dtype.name)
    levels = levels or own_levels or 0
    if kind != "f" and not (levels or percent):
        raise ValueError(
            f"Integers of type {array.dtype} do not say what their largest level is. Give their "
            "number of levels (--levels 256 for 0 to 255), or scale them to [0, 1] yourself."
        )
    if labels is not None and len(labels := np.ravel(labels)) != count:
        raise ValueError(f"There are {len(labels)} labels for {count} items.")

    def fetch(rows: np.ndarray) -> np.ndarray:
        block = np.moveaxis(array[rows], 1, -1) if channels_first else array[rows]
        if percent:
            return numbers(block) / 100
        if np.ma.isMaskedArray(block):
            block = numbers(block)
        return block if kind == "f" else np.divide(block, levels - 1, dtype=np.float32)

    rows = np.arange(count)
    items = Items(fetch, shape, rows, np.broadcast_to(levels, count), rows, labels)
    if levels == own_levels:
        return replace(items, _complete=not np.ma.isMaskedArray(array))
    scale = 100 if percent else 1 if kind == "f" else levels - 1
    low, high = _checked_range(items, levels, scale, rounding(array))
    if percent:
        warn_if_shares(100 * high, "in the array")
    rounded = low < 0 or high > 1
    return replace(items, _fetch=lambda rows: fetch(rows).clip(0, 1)) if rounded else items


def _checked_range(items: Items, levels: int, scale: int, slack: float) -> tuple[float, float]:
    """The least and the largest value, which may pass 0 or 1 by no more than rounding."""
    low, high, first = np.inf, -np.inf, None
    for batch in progress_bar(list(items.batches()), "checking"):
        x = batch.read()
        low = np.fmin(low, np.fmin.reduce(x, axis=None))
        high = np.fmax(high, np.fmax.reduce(x, axis=None))
        if first is None and (low < -slack or high > 1 + slack):
            first = batch.names[((x < -slack) | (x > 1 + slack)).any(axis=1)][0]
        steps = x * (levels - 1)
        if first is None and levels and (abs(steps - steps.round()) > 0.05).any():
            raise ValueError(f"The values do not lie on {levels} even levels from 0 to 1.")
    if first is not None:
        seem_percentages = scale == 1 and low >= 0 and 1.5 < high <= 100
        advice = ", or for percentages give percent=True (--percent)" if seem_percentages else ""
        raise ValueError(
            f"The values must lie in [0, {scale}], but run from {low * scale:g} to "
            f"{high * scale:g}; item {first} is the first outside. Rescale them{advice}."
        )
    if low > high:
        raise ValueError("Every value is missing.")
    return low, high


def _names_the_rows(table: pd.DataFrame) -> bool:
    """Whether the first column holds text, or row numbers."""
    first = table.iloc[:, 0]
    if first.name == "column 1" and "column 2" not in table and first.dtype.kind == "i":
        return True  # as pandas saves its index
    if first.isna().any() or pd.to_numeric(first.astype(object), errors="coerce").notna().any():
        return False
    if look_like_dates(first).any():
        warn_of_data(
            f"The dates of column {first.name!r} are taken as the rows' names, not as data. "
            "Confirm that with --name-column."
        )
    return not look_like_numbers(first).mean() >= 0.5


def from_frame(
    table: pd.DataFrame,
    name_column: str | None,
    levels: int | None,
    label_column: str | None = None,
    covariates: Sequence[str] = (),
    percent: bool = False,
) -> Items:
    """One item for each row. A first column of text, or of row numbers, names the items."""
    wanted = [*covariates, *([label_column] if label_column else [])]
    found = [column_name(table, name) for name in wanted]
    aside = table[[name for name in dict.fromkeys(found) if name is not None]]
    table = table.drop(columns=aside.columns)
    labels = [column for _, column in aside.items() if column.dtype.kind != "f"][:1]
    if label_column and found[-1] is not None:
        labels = [aside[found[-1]]]
    elif label_column:
        warn_of_data(f"There is no column {label_column!r}, so the items have no labels.")
    if name_column is None and _names_the_rows(table):
        name_column = str(table.columns[0])
    names = table.index.to_numpy()
    if name_column is not None:
        names = complete(find_column(table, name_column)).to_numpy()
        table = table.drop(columns=column_name(table, name_column))
    try:
        table = from_percentages(table) if percent else table
        values = numbers(table)
        if levels and (values > 1).any() and not (values % 1 > 0).any():
            values = np.ma.masked_array(np.nan_to_num(values).astype(np.int64), np.isnan(values))
        else:
            values = unit_values(table, allow_missing=True)
    except ValueError as error:
        if name_column is None:
            error.args = (f"{error} If that column names the rows, say so with --name-column.",)
        raise
    if (empty := table.isna().all(axis=1).to_numpy()).any():
        warn_of_data(
            f"The rows {listing(names[empty], 3)} have no values. Remove any that are notes."
        )
    items = from_array(values, complete(labels[0]).to_numpy() if labels else None, levels)
    return replace(items, names=names, columns=tuple(map(str, table.columns)), covariates=aside)


def from_files(
    paths: list[Path], levels: int | None, percent: bool = False, keep_shape: bool = False
) -> Items:
    """The items of .npy or .npz files. One .npy file is mapped, not loaded."""
    arrays, labels = zip(*map(_load, paths), strict=True)
    if len({(array.shape[1:], array.dtype) for array in arrays}) > 1:
        raise ValueError(f"{listing(paths)} differ in the shape or the type of their items.")
    return from_array(
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays),
        None if any(part is None for part in labels) else np.concatenate(labels),
        levels,
        percent,
        keep_shape,
    )


def _load(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content, None
        with content:
            found = {key.lower(): content[key] for key in content.files}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} is truncated, or is not a NumPy file of plain numbers."
        ) from error
    keys = [key for key in ("images", "x", "data") if key in found] or [
        key for key, array in found.items() if array.ndim > 1
    ]
    if len(keys) != 1:
        raise ValueError(f"{path} holds {listing(found)}. Name the one with the items 'images'.")
    return found[keys[0]], found.get("labels", found.get("y"))


class _Stacked:
    """A torch dataset of x or (x, label), seen as an array."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        first = self._item(0)
        self.shape, self.dtype = (len(dataset), *first.shape), first.dtype

    def _item(self, row: int) -> np.ndarray:
        item = self.dataset[row]
        return np.asarray(item[0] if isinstance(item, tuple | list) else item)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        items = [self._item(int(row)) for row in rows]
        for row, item in zip(rows, items, strict=True):
            if item.shape != self.shape[1:]:
                raise ValueError(f"Item {row} has shape {item.shape}, not {self.shape[1:]}.")
        return np.stack(items)


def from_torch(
    dataset: Any, levels: int | None, percent: bool = False, keep_shape: bool = False
) -> Items:
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise ValueError("The dataset must have a length above 0, and be indexed by position.")
    first, labels = dataset[0], None
    if isinstance(first, tuple | list) and len(first) == 2 and np.ndim(first[1]) == 0:
        rows = progress_bar(range(len(dataset)), "reading labels")
        labels = [np.asarray(dataset[row][1]) for row in rows]
    return from_array(_Stacked(dataset), labels, levels, percent, keep_shape)
