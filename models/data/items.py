"""Rows or images of one shape, which are read a batch at a time, and how an array becomes them."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..support.messages import progress_bar
from .checks import numbers, rounding, seem_percentages, warn_if_proportions

LEVELS = {"bool": 2, "uint8": 256, "uint16": 65536}
"""The types whose number of levels is known."""
_MAX_VALUES = 2**20
"""The most values in one item: a grey image of 1024 × 1024, or a colour one of 591 × 591."""
_BATCH_VALUES = 2**19
_LEVEL_TOLERANCE = 0.05
"""How far a value may lie from its level, as a fraction of the step between levels.

More would admit values that were saved with fewer digits, but also a wrong number of levels.
"""


class ShapeError(ValueError):
    """The items are neither rows nor images."""


@dataclass(frozen=True, eq=False)
class Items:
    """Images or rows with values in [0, 1]. `load_data` makes them.

    Attributes:
        shape: one item's shape: (columns,), (height, width) or (height, width, 3), unless it
            was loaded with `keep_shape`.
        rows: each item's position in its source.
        levels: for each item, how many levels its values were stored in; 0 if continuous.
        names: each item's file or row name.
        labels: each item's class, if known.
        columns: the names of a table's columns.
        covariates: the columns that were set aside from a table, one row for each item.
        conditions: each item's labels and covariates, as a conditional VAE's networks get them.

    >>> from cb_models.data import load_data
    >>> digits = load_data("digits").test
    >>> len(digits), digits.shape, digits[:2].read().shape
    (297, (8, 8), (2, 64))
    """

    _fetch: Callable[[np.ndarray], np.ndarray]
    """The function that reads the items at some positions in the source."""
    shape: tuple[int, ...]
    rows: np.ndarray
    levels: np.ndarray
    names: np.ndarray
    labels: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    covariates: pd.DataFrame | None = None
    conditions: np.ndarray | None = None
    _complete: bool = False
    """True if no value can be missing, so that none need be read to find out."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return replace(
            self,
            rows=self.rows[which],
            levels=self.levels[which],
            names=self.names[which],
            labels=None if self.labels is None else self.labels[which],
            covariates=None if self.covariates is None else self.covariates.iloc[which],
            conditions=None if self.conditions is None else self.conditions[which],
        )

    def read(self) -> np.ndarray:
        """Read the items as rows of floats. Level k of K is k / (K − 1), and NaN is missing."""
        return self._fetch(self.rows).reshape(len(self), -1)

    def at_most(self, count: int) -> Self:
        """Take a fixed random subset, since items are often sorted by label."""
        order = np.random.default_rng(0).permutation(len(self))
        return self[np.sort(order[:count])]

    def fingerprint(self) -> str:
        """Return the count and a hash of every value and level, to recognise the data by."""
        digest = hashlib.sha256(self.levels.astype("<i8").tobytes())
        if self.conditions is not None:
            digest.update(self.conditions.tobytes())
        for batch in progress_bar(list(self.batches()), "fingerprinting"):
            digest.update(batch.read().astype("<f4").tobytes())
        return f"{len(self)}:all:{digest.hexdigest()[:16]}"

    def batches(self, size: int | None = None) -> Iterator[Self]:
        """Yield consecutive parts, by default of about half a million values each."""
        size = size or max(1, _BATCH_VALUES // math.prod(self.shape))
        return (self[start : start + size] for start in range(0, len(self), size))


def has_missing(items: Items) -> bool:
    return not items._complete and any(np.isnan(batch.read()).any() for batch in items.batches())


def has_fingerprint(items: Items, stored: str) -> bool:
    """True if these are the items whose fingerprint a run folder holds."""
    if ":all:" in stored:
        # The count is compared first, since the hash reads every item.
        return stored.startswith(f"{len(items)}:") and items.fingerprint() == stored
    # Run folders before version 3 hold a hash of up to 64 evenly spaced items.
    stride = math.ceil(len(items) / 64)
    sample = items[::stride].read().astype(np.float32)
    digest = hashlib.sha256(sample.tobytes())
    return f"{len(items)}:{digest.hexdigest()[:16]}" == stored


@dataclass(frozen=True, eq=False)
class Dataset:
    """Items to train on and, where the source sets some aside, items to test on.

    >>> from cb_models.data import load_data
    >>> digits = load_data("digits")
    >>> no_nines = Dataset(digits.train[digits.train.labels != 9], digits.test)
    """

    train: Items
    test: Items | None = None

    @property
    def parts(self) -> list[Items]:
        """The training items, and the test items if there are any."""
        return [self.train] if self.test is None else [self.train, self.test]


def from_array(
    array: Any,
    labels: ArrayLike | None = None,
    levels: int | None = None,
    percent: bool = False,
    keep_shape: bool = False,
) -> Items:
    """Make an item of each entry along the first axis, and check that all lie in [0, 1].

    `array` needs only a `shape`, a `dtype` and indexing by an array of rows.
    """
    if not array.shape or not array.shape[0]:
        raise ValueError("There are no items: give an array with at least one row.")
    count = array.shape[0]
    kind = array.dtype.kind
    shape, channels_first = _layout(tuple(array.shape[1:]), keep_shape)
    if kind not in "fiub":
        raise ValueError(f"The data must be real numbers, not {array.dtype}.")
    own_levels = None if percent else LEVELS.get(array.dtype.name)
    levels = levels or own_levels or 0
    if kind != "f" and not (levels or percent):
        raise ValueError(
            f"Integers of type {array.dtype} do not say what their largest level is. Pass their "
            "number of levels (--levels 256 for 0 to 255), or scale them to [0, 1] yourself."
        )
    labels = None if labels is None else np.ravel(labels)
    if labels is not None and len(labels) != count:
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
    if levels == own_levels:  # every value of this type is valid
        return replace(items, _complete=not np.ma.isMaskedArray(array))

    if percent:
        scale = 100
    elif kind == "f":
        scale = 1
    else:
        scale = levels - 1
    low, high = _checked_range(items, levels, scale, rounding(array))
    if percent:
        warn_if_proportions(100 * high, "in the array")
    if low < 0 or high > 1:  # by no more than rounding
        return replace(items, _fetch=lambda rows: fetch(rows).clip(0, 1))
    return items


def check_size(shape: tuple[int, ...], what: str) -> None:
    """Refuse an item of too many values. `what` begins the message."""
    if math.prod(shape) > _MAX_VALUES:
        raise ValueError(
            f"{what} has {' × '.join(map(str, shape))} values, over the limit of {_MAX_VALUES:,} "
            "for one item. Images in a folder can be made smaller with --resize."
        )


def is_usual(shape: tuple[int, ...]) -> bool:
    """True if items of this shape are rows, or images with any channels last."""
    return len(shape) in (1, 2) or shape[2:] == (3,)


def _layout(shape: tuple[int, ...], keep_shape: bool) -> tuple[tuple[int, ...], bool]:
    """Return an item's shape, and whether its channels must move from first to last."""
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
        channels, height, width = shape
        moved = (height, width) if channels == 1 else (height, width, 3)
        return moved, True
    raise ShapeError(
        f"Items of shape {shape} are not rows, grey images or colour images with 3 channels. "
        "Reshape the data to (items, values). In Python, a VAE with your own networks takes any "
        "shape, and so does load_data with keep_shape=True."
    )


def _checked_range(items: Items, levels: int, scale: int, slack: float) -> tuple[float, float]:
    """Return the smallest and the largest value, which may pass 0 or 1 by no more than `slack`.

    `scale` is the stored value that is read as 1, so that an error can use the user's units.
    """
    low, high = np.inf, -np.inf
    first_outside = None
    for batch in progress_bar(list(items.batches()), "checking"):
        x = batch.read()
        low = np.fmin(low, np.fmin.reduce(x, axis=None))
        high = np.fmax(high, np.fmax.reduce(x, axis=None))
        if first_outside is None and (low < -slack or high > 1 + slack):
            outside = (x < -slack) | (x > 1 + slack)
            first_outside = batch.names[outside.any(axis=1)][0]
        if first_outside is None and levels:
            steps = x * (levels - 1)
            if (abs(steps - steps.round()) > _LEVEL_TOLERANCE).any():
                raise ValueError(f"The values do not lie on {levels} even levels from 0 to 1.")
    if first_outside is not None:
        advice = ""
        if scale == 1 and seem_percentages(low, high):
            advice = ", or for percentages give percent=True (--percent)"
        raise ValueError(
            f"The values must lie in [0, {scale}], but run from {low * scale:g} to "
            f"{high * scale:g}; item {first_outside} is the first outside. Rescale them{advice}."
        )
    if low > high:
        raise ValueError("Every value is missing.")
    return low, high


def warp(x: np.ndarray, gamma: float) -> np.ndarray:
    """Apply the paper's f_γ: x becomes binary at γ = −0.5, is unchanged at 0, and 1/2 at 0.5.

    Returns:
        An array of the shape of x.

    >>> warp(np.array([0.0, 0.375, 1.0]), -0.25)
    array([0.  , 0.25, 1.  ])
    """
    if not -0.5 <= gamma <= 0.5:
        raise ValueError(f"The warp must lie in [-0.5, 0.5], not {gamma}.")
    if gamma == -0.5:
        return np.heaviside(x - 0.5, 1)
    if gamma < 0:
        return ((x + gamma) / (1 + 2 * gamma)).clip(0, 1)
    if gamma == 0:
        return x
    return gamma + (1 - 2 * gamma) * x
