"""From whatever the user has to a `Dataset`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.choices import TABLE_OPTIONS
from ..support.files import user_path
from ..support.messages import listing, one_of, warn_of_data
from . import images, tables
from .checks import complete, from_percentages, numbers, unit_values
from .items import Dataset, Items, from_array, from_files, from_torch
from .named import NAMES, named_set
from .parsing import look_like_dates, look_like_numbers
from .tables import column_name, find_column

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

    Args:
        source: `digits`, `mnist`, `fashion-mnist` or `cifar10`; a folder of images, perhaps
            split into `train` and `test`; a folder of `train*.npz` and `test*.npz`; a `.npy`
            or `.npz` file; a table; an array, a data frame or a torch `Dataset`.
        data_dir: where the named sets are kept; `~/.cache/cb-ppl` by default.
        resize: (height, width) for the images of a folder.
        levels: how many even levels an array's values lie on. 8 and 16 bits need no telling.
        name_column: the column of a table that names its rows.
        label_column: the column of a table with each row's class, for evaluation and pictures.
        covariates: columns of a table that are no data, and are set aside where it has them.
        factors: those of `covariates` that hold labels. In a file they stay as typed, so that
            1.1 and 1.10 are two labels, and 01 keeps its zero.
        percent: the values of a table or an array run to 100. The items still run to 1.
        keep_shape: the items of an array, a NumPy file or a torch `Dataset` keep their axes, and
            may have any shape. Otherwise they must be rows or images, whose channels come last.
        **table_options: `sep`, `decimal`, `thousands`, `header`, `skiprows`, `skipfooter`,
            `encoding` and `sheet`, as for `read_table`.

    Returns:
        A `Dataset`, whose items are read a batch at a time.

    Raises:
        ValueError: if a value lies outside [0, 1] or a file cannot be read; it names the place.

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
    of_table = partial(
        from_frame,
        name_column=name_column,
        levels=levels,
        label_column=label_column,
        covariates=covariates,
        percent=percent,
    )
    # Whoever has a torch dataset has imported torch, so it need not be loaded to find out.
    torch_data = sys.modules.get("torch.utils.data")
    if isinstance(source, str) and source.lower() in NAMES:
        _refuse_percent(source, percent)
        data = named_set(source.lower(), data_dir)
    elif isinstance(source, str | Path) and _is_table(user_path(source)):
        labels = [name for name in (name_column, label_column, *factors) if name]
        table, _ = tables.read(source, labels, matrix=True, **table_options)
        data = Dataset(of_table(table))
    elif isinstance(source, str | Path):
        data = _from_path(user_path(source), resize, levels, percent, keep_shape)
    elif isinstance(source, pd.DataFrame):
        data = Dataset(of_table(source))
    elif torch_data and isinstance(source, torch_data.DataLoader):
        raise ValueError(
            "Pass the loader's dataset, as `loader.dataset`, and its batch size as `batch_size`. "
            "The trainer draws its own batches, so that a run can be resumed and shared out."
        )
    elif torch_data and isinstance(source, torch_data.Dataset):
        data = Dataset(from_torch(source, levels, percent, keep_shape))
    else:
        array = source if np.ma.isMaskedArray(source) else np.asarray(source)
        data = Dataset(from_array(array, None, levels, percent, keep_shape))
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


def _refuse_percent(source: str | Path, percent: bool) -> None:
    if percent:
        raise ValueError(
            f"percent is for tables and arrays, and {source} is read as images, which have a "
            "scale of their own. Give percent=False (--no-percent)."
        )


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in (*_NUMPY, *images.SUFFIXES)


def _from_path(
    path: Path, resize: tuple[int, int] | None, levels: int | None, percent: bool, keep_shape: bool
) -> Dataset:
    """Open a folder, a NumPy file or one image."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist, and is not one of {', '.join(NAMES)}.")
    if path.is_dir():
        return _from_folder(path, resize, levels, percent, keep_shape)
    if path.suffix.lower() in _NUMPY:
        return Dataset(from_files([path], levels, percent, keep_shape))
    _refuse_percent(path, percent)
    return Dataset(images.from_folder(path, resize))


def _from_folder(
    folder: Path,
    resize: tuple[int, int] | None,
    levels: int | None,
    percent: bool,
    keep_shape: bool,
) -> Dataset:
    """Open a folder's NumPy files if one is named train*, and otherwise its images."""
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    numpy_files = [entry for entry in entries if entry.suffix.lower() in _NUMPY]
    train = [file for file in numpy_files if file.name.lower().startswith("train")]
    test = [file for file in numpy_files if file.name.lower().startswith("test")]
    if train:
        parts = [files for files in (train, test) if files]
        return Dataset(*(from_files(files, levels, percent, keep_shape) for files in parts))
    _refuse_percent(folder, percent)
    subfolders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if set(subfolders) != {"train", "test"}:
        return Dataset(images.from_folder(folder, resize))
    training = images.from_folder(subfolders["train"], resize)
    in_colour = len(training.shape) > 2
    testing = images.from_folder(subfolders["test"], resize, in_colour)
    return Dataset(training, testing)


# MERGED: Items from a data frame, whose columns may also hold names, labels and covariates.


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
