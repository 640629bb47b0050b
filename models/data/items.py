"""Items of one shape, read a batch at a time from wherever they lie."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..support.messages import progress_bar

LEVELS = {"bool": 2, "uint8": 256, "uint16": 65536}
"""The types whose number of levels needs no telling."""
MAX_VALUES = 2**20
"""The most values in one item: a grey image of 1024 × 1024, or a colour one of 591 × 591."""
_BATCH_VALUES = 2**19
"""The values in a batch by default. More would take fewer reads, and more memory."""


def check_size(shape: tuple[int, ...], what: str) -> None:
    """Refuse an item of too many values. `what` begins the message."""
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(
            f"{what} has {' × '.join(map(str, shape))} values, over the limit of {MAX_VALUES:,} "
            "for one item. Images in a folder can be made smaller with --resize."
        )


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
    """Whether it is known, without reading, that no value is missing."""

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
        """Give the count and a hash of every value and level, to know the data again by."""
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
    """Tell whether these are the items whose fingerprint a run folder holds."""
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
