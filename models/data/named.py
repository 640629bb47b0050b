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


def named_set(name: str, folder: str | Path | None) -> Dataset:
    if name == "digits":
        with keeping_seeds():
            from sklearn.datasets import load_digits

        digits = load_digits()
        items = from_array(digits.images.astype(np.uint8), digits.target, levels=17)
        order = np.random.default_rng(0).permutation(len(items))
        return Dataset(items[np.sort(order[:1500])], items[np.sort(order[1500:])])

    require("pyro", "torchvision")
    from torchvision import datasets

    root = user_path(folder or DEFAULT_FOLDER)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            load = getattr(datasets, _TORCHVISION[name])
            parts = [load(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"{name} is not in {root}, and could not be downloaded. "
            "Point --data-dir at a folder with torchvision's copy of it."
        ) from error
    return Dataset(*(from_array(np.asarray(p.data), np.asarray(p.targets)) for p in parts))
