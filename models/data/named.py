"""The image sets that are known by name."""

import contextlib
import sys
from pathlib import Path

import numpy as np

from cb_ppl._extras import require

from ..support.files import user_path
from ..support.imports import keeping_seeds
from .arrays import from_array
from .items import Dataset

_TORCHVISION = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10"}
NAMES = ("digits", *_TORCHVISION)
DEFAULT_FOLDER = Path("~/.cache/cb-ppl")
_DIGIT_LEVELS = 17
"""scikit-learn's digits have whole values from 0 to 16."""
_TRAINING_DIGITS = 1500
"""They come with no split, so about a sixth of the 1,797 are set aside for testing."""


def named_set(name: str, folder: str | Path | None) -> Dataset:
    """Open one of `NAMES`. All but the digits are downloaded, unless the folder has them."""
    return _digits() if name == "digits" else _from_torchvision(name, folder)


def _digits() -> Dataset:
    with keeping_seeds():
        from sklearn.datasets import load_digits

    digits = load_digits()
    items = from_array(digits.images.astype(np.uint8), digits.target, levels=_DIGIT_LEVELS)
    order = np.random.default_rng(0).permutation(len(items))
    train, test = np.split(order, [_TRAINING_DIGITS])
    return Dataset(items[np.sort(train)], items[np.sort(test)])


def _from_torchvision(name: str, folder: str | Path | None) -> Dataset:
    require("pyro", "torchvision")
    from torchvision import datasets

    root = user_path(folder or DEFAULT_FOLDER)
    try:
        # What the download prints must not mix with a command's results.
        with contextlib.redirect_stdout(sys.stderr):
            load = getattr(datasets, _TORCHVISION[name])
            parts = [load(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"{name} is not in {root}, and could not be downloaded. "
            "Point --data-dir at a folder with torchvision's copy of it."
        ) from error
    train, test = (from_array(np.asarray(part.data), np.asarray(part.targets)) for part in parts)
    return Dataset(train, test)
