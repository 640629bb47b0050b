"""From whatever the user has to a `Dataset`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.choices import TABLE_OPTIONS
from ..support.files import user_path
from ..support.messages import one_of
from . import arrays, frames, images, tables
from .items import Dataset, Items
from .named import NAMES, named_set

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
        frames.from_frame,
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
        data = Dataset(arrays.from_torch(source, levels, percent, keep_shape))
    else:
        array = source if np.ma.isMaskedArray(source) else np.asarray(source)
        data = Dataset(arrays.from_array(array, None, levels, percent, keep_shape))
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
        return Dataset(arrays.from_files([path], levels, percent, keep_shape))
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
        return Dataset(*(arrays.from_files(files, levels, percent, keep_shape) for files in parts))
    _refuse_percent(folder, percent)
    subfolders = {entry.name.lower(): entry for entry in entries if entry.is_dir()}
    if set(subfolders) != {"train", "test"}:
        return Dataset(images.from_folder(folder, resize))
    training = images.from_folder(subfolders["train"], resize)
    in_colour = len(training.shape) > 2
    testing = images.from_folder(subfolders["test"], resize, in_colour)
    return Dataset(training, testing)
