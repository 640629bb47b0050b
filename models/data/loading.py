"""`load_data`, which turns any source of rows or images into a `Dataset`."""

import sys
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.choices import TABLE_OPTIONS
from ..support.files import user_path
from ..support.messages import listing, one_of, progress_bar, warn_of_data
from . import images
from .checks import complete, from_percentages, numbers, unit_values
from .items import Dataset, Items, from_array
from .named import NAMES, named_set
from .parsing import look_like_dates, look_like_numbers
from .tables import column_name, find_column, read_matrix

_NUMPY = (".npy", ".npz")


def load_data(
    source: Any,
    *,
    data_dir: str | Path | None = None,
    resize: tuple[int, int] | None = None,
    levels: int | None = None,
    name_column: str | None = None,
    label_column: str | None = None,
    covariates: Sequence[str] = (),
    factors: Sequence[str] = (),
    percent: bool = False,
    keep_shape: bool = False,
    **table_options: Any,
) -> Dataset:
    """Open and check data with values in [0, 1]. NaN, or a mask, marks a missing value.

    - Each row of a table is an item. A first column of text names the rows, or else the row names
      that R or pandas saved, or else the rows' numbers.
    - A `.npy` file is memory-mapped. A `.npz` file is loaded: the items are its `images`, `x`,
      `data` or only matrix, and the labels its `labels` or `y`.
    - Floats may pass 0 or 1 by eight units in the last place, and are then rounded to it.
    - Images may be PNG, JPEG or TIFF, and subfolders are their labels. Each is scaled by its own
      bit depth, and its orientation tag is obeyed. Transparent parts are laid over white, with a
      warning. Every file is decoded once at the start, so that a corrupt one is named.
    - A TIFF file may be grey, RGB, CMYK or have a palette, with up to 16 bits or floats. Its
      no-data value is missing. Other kinds, and stacks, are refused.

    Args:
        source: `digits`, `mnist`, `fashion-mnist` or `cifar10`; a folder of images, perhaps
            split into `train` and `test`; a folder of `train*.npz` and `test*.npz`; a `.npy`
            or `.npz` file; a table; an array, a data frame or a torch `Dataset`.
        data_dir: where the named sets are downloaded to, unless it has torchvision's copy;
            `~/.cache/cb-ppl` by default.
        resize: (height, width) for the images of a folder.
        levels: the number of evenly spaced levels that the values lie on. It is known for
            `uint8` and `uint16`, and needed for other integers.
        name_column: the column of a table that names its rows.
        label_column: the column of a table with each row's class, for evaluation and plots.
        covariates: columns of a table that are not values, and are set aside if it has them.
        factors: those of `covariates` that hold labels. In a file they stay as typed, so that
            1.1 and 1.10 are two labels, and 01 keeps its zero.
        percent: the values of a table or an array run to 100, and are divided by it. You get a
            warning if no number without a % sign exceeds 1.
        keep_shape: the items of an array, a NumPy file or a torch `Dataset` keep their axes, and
            may have any shape. Otherwise they must be rows or images, whose channels come last.
        **table_options: `sep`, `decimal`, `thousands`, `header`, `skiprows`, `skipfooter`,
            `encoding` and `sheet`, as for `read_table`.

    Returns:
        A `Dataset`, whose items are read a batch at a time.

    Raises:
        ValueError: if a value lies outside [0, 1] or a file cannot be read. It says where.

    >>> load_data(np.full((5, 4, 4), 255, dtype=np.uint8)).train.read().max().item()
    1.0
    """
    for name in table_options:
        one_of("An option for tables", name, TABLE_OPTIONS)
    if levels is not None and levels < 2:
        raise ValueError(f"levels must be at least 2, not {levels}.")
    if resize is not None:
        resize = resize[0], resize[1]  # a list would never equal a shape
    if isinstance(source, Dataset):
        return source
    if isinstance(source, Items):
        return Dataset(source)

    if _is_table_file(source):
        labels = [name for name in (name_column, label_column, *factors) if name]
        source = read_matrix(source, labels, **table_options)
    to_items = partial(from_array, levels=levels, percent=percent, keep_shape=keep_shape)
    # Whoever has a torch dataset has imported torch, so there is no need to load it here.
    torch_data = sys.modules.get("torch.utils.data")
    if _is_named_set(source):
        _refuse_percent(source, percent)
        data = named_set(source.lower(), data_dir)
    elif isinstance(source, str | Path):
        data = _from_path(user_path(source), to_items, resize, percent)
    elif isinstance(source, pd.DataFrame):
        data = Dataset(_from_frame(source, name_column, label_column, covariates, levels, percent))
    elif torch_data and isinstance(source, torch_data.DataLoader):
        raise ValueError(
            "Pass the loader's dataset, as `loader.dataset`, and its batch size as `batch_size`. "
            "The trainer draws its own batches, so that a run can be resumed and distributed."
        )
    elif torch_data and isinstance(source, torch_data.Dataset):
        dataset = _TorchArray(source)
        data = Dataset(to_items(dataset, dataset.labels()))
    else:
        data = Dataset(to_items(source if np.ma.isMaskedArray(source) else np.asarray(source)))

    if resize is not None and data.train.shape[:2] != resize:
        raise ValueError(
            f"The items have shape {data.train.shape}, not {resize}, "
            "and only image files can be resized."
        )
    if data.test is not None and data.test.shape != data.train.shape:
        raise ValueError(
            f"The training items have shape {data.train.shape}, the test items {data.test.shape}."
        )
    return data


def _is_named_set(source: Any) -> bool:
    return isinstance(source, str) and source.lower() in NAMES


def _is_table_file(source: Any) -> bool:
    if _is_named_set(source) or not isinstance(source, str | Path):
        return False
    path = user_path(source)
    return path.is_file() and path.suffix.lower() not in (*_NUMPY, *images.SUFFIXES)


def _refuse_percent(source: str | Path, percent: bool) -> None:
    if percent:
        raise ValueError(
            f"percent is for tables and arrays, and {source} is read as images, which have a "
            "scale of their own. Pass percent=False (--no-percent)."
        )


def _from_path(
    path: Path, to_items: Callable[..., Items], resize: tuple[int, int] | None, percent: bool
) -> Dataset:
    """Open a NumPy file, an image, or a folder: its train*.npz files if any, or else its images."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist, and is not one of {', '.join(NAMES)}.")
    if path.suffix.lower() in _NUMPY and not path.is_dir():
        return Dataset(to_items(*_read_numpy_files([path])))

    entries = sorted(path.iterdir()) if path.is_dir() else []
    entries = [entry for entry in entries if not entry.name.startswith(".")]
    numpy_files = [entry for entry in entries if entry.suffix.lower() in _NUMPY]
    train = [file for file in numpy_files if file.name.lower().startswith("train")]
    test = [file for file in numpy_files if file.name.lower().startswith("test")]
    if train:
        return Dataset(*(to_items(*_read_numpy_files(files)) for files in (train, test) if files))

    _refuse_percent(path, percent)
    subfolders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if set(subfolders) != {"train", "test"}:
        return Dataset(images.from_images(path, resize))
    training = images.from_images(subfolders["train"], resize)
    is_colour = len(training.shape) > 2
    return Dataset(training, images.from_images(subfolders["test"], resize, is_colour))


def _read_numpy_files(paths: list[Path]) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the files' items, and their labels if all have some. One .npy file is only mapped."""
    arrays, labels = zip(*map(_read_numpy_file, paths), strict=True)
    if len({(array.shape[1:], array.dtype) for array in arrays}) > 1:
        raise ValueError(f"{listing(paths)} differ in the shape or the type of their items.")
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    return joined, None if any(part is None for part in labels) else np.concatenate(labels)


def _read_numpy_file(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content, None
        with content:
            found = {key.lower(): content[key] for key in content.files}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        message = f"{path} is truncated, or is not a NumPy file of plain numbers."
        raise ValueError(message) from error
    keys = [key for key in ("images", "x", "data") if key in found]
    keys = keys or [key for key, array in found.items() if array.ndim > 1]
    if len(keys) != 1:
        raise ValueError(f"{path} holds {listing(found)}. Name the one with the items 'images'.")
    return found[keys[0]], found.get("labels", found.get("y"))


class _TorchArray:
    """A torch dataset of x or (x, label), with the interface of an array of x."""

    def __init__(self, dataset: Any) -> None:
        if not hasattr(dataset, "__len__") or not len(dataset):
            raise ValueError("The dataset must have a length above 0, and be indexed by position.")
        self.dataset = dataset
        first = self._item(0)
        self.shape = (len(dataset), *first.shape)
        self.dtype = first.dtype

    def _item(self, row: int) -> np.ndarray:
        item = self.dataset[row]
        return np.asarray(item[0] if isinstance(item, tuple | list) else item)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        items = [self._item(int(row)) for row in rows]
        for row, item in zip(rows, items, strict=True):
            if item.shape != self.shape[1:]:
                raise ValueError(f"Item {row} has shape {item.shape}, not {self.shape[1:]}.")
        return np.stack(items)

    def labels(self) -> list[np.ndarray] | None:
        first = self.dataset[0]
        if not (isinstance(first, tuple | list) and len(first) == 2 and np.ndim(first[1]) == 0):
            return None
        rows = progress_bar(range(self.shape[0]), "reading labels")
        return [np.asarray(self.dataset[row][1]) for row in rows]


def _from_frame(
    table: pd.DataFrame,
    name_column: str | None,
    label_column: str | None,
    covariates: Sequence[str],
    levels: int | None,
    percent: bool,
) -> Items:
    """Make an item of each row, without the columns that hold names, labels and covariates."""
    aside, label_cells = _set_aside(table, covariates, label_column)
    table = table.drop(columns=aside.columns)

    names = table.index.to_numpy()
    if _starts_with_row_numbers(table, name_column):
        names = table.iloc[:, 0].to_numpy()
        table = table.iloc[:, 1:]
    if name_column is None and _starts_with_row_names(table):
        name_column = str(table.columns[0])
    if name_column is not None:
        names = complete(find_column(table, name_column)).to_numpy()
        table = table.drop(columns=column_name(table, name_column))

    try:
        if percent:
            table = from_percentages(table)
        values = _frame_values(table, levels)
    except ValueError as error:
        advice = "All columns are modelled, so remove any that is not data."
        if name_column is None:
            advice += " If that column names the rows, say so with --name-column."
        elif not label_column:
            advice += " If that column holds classes, say so with --label-column."
        error.args = (f"{error} {advice}",)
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
    """Return the columns that are not values, and the one among them that labels the items.

    That is `label_column` or, failing that, the first covariate that holds no floats.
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


def _starts_with_row_numbers(table: pd.DataFrame, name_column: str | None) -> bool:
    """True if the first column is the unnamed row numbers that R and pandas save."""
    first = table.iloc[:, 0]
    # The reader calls an unnamed column "column N". Without a header, all are called so.
    is_only_unnamed = first.name == "column 1" and "column 2" not in table and table.shape[1] > 1
    # If the user names the rows by another column, one with repeated values is data.
    is_spare = name_column is None or (first.is_unique and name_column.casefold() != first.name)
    return is_only_unnamed and first.dtype.kind == "i" and is_spare


def _starts_with_row_names(table: pd.DataFrame) -> bool:
    first = table.iloc[:, 0]
    if first.isna().any() or pd.to_numeric(first.astype(object), errors="coerce").notna().any():
        return False
    if look_like_dates(first).any():
        warn_of_data(
            f"The dates of column {first.name!r} are taken as the rows' names, not as data. "
            "Confirm that with --name-column."
        )
    # Cells such as 25% are data that could not be parsed, and must reach the check that says so.
    return bool(look_like_numbers(first).mean() < 0.5)


def _frame_values(table: pd.DataFrame, levels: int | None) -> np.ndarray:
    """Return floats in [0, 1], or integers if the cells count `levels` from 0."""
    values = numbers(table)
    counts_levels = levels and (values > 1).any() and not (values % 1 > 0).any()
    if not counts_levels:
        return unit_values(table, allow_missing=True)
    return np.ma.masked_array(np.nan_to_num(values).astype(np.int64), np.isnan(values))
