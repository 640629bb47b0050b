"""Checked data with a weight for each row, which is only ever read a block at a time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data.checks import numbers, unit_values

_BLOCK = 2**18
"""So many values stay in the cache between the two matrix products."""
_FEWEST_ROWS = 128
"""With fewer, reading the coefficients would cost more than multiplying by them."""
_FEWEST_COLUMNS = 16
"""Narrower rows count as this wide, since each also gets a number for every component."""

Work = Callable[[np.ndarray, np.ndarray], Any]
"""A function of a block of rows and their weights."""


def add(one: Any, other: Any) -> Any:
    """Add numbers, arrays, or tuples of them."""
    return tuple(map(add, one, other)) if isinstance(one, tuple) else one + other


def row_weights(weights: Any, rows: int) -> np.ndarray:
    """Check the user's weights. Where there are none, a broadcast 1 takes no memory."""
    if weights is None:
        return np.broadcast_to(1.0, rows)
    weights = numbers(weights).astype(float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and at least 0, and not 0 throughout.")
    return weights


def blocks(x: Any, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows a block at a time, with their weights."""
    size = max(_FEWEST_ROWS, _BLOCK // max(x.shape[1], _FEWEST_COLUMNS))
    for start in range(0, len(x), size):
        yield x[start : start + size], weights[start : start + size]


def total_of(work: Work, x: Any, weights: np.ndarray) -> Any:
    return functools.reduce(add, (work(*block) for block in blocks(x, weights)))


def each_of(work: Work, x: Any, weights: np.ndarray) -> np.ndarray:
    return np.concatenate([work(*block) for block in blocks(x, weights)])


def checked_part(x: np.ndarray, first_row: int) -> np.ndarray:
    """Give a part of the data as floats, once they are known to lie in [0, 1]."""
    try:
        return unit_values(x, allow_missing=True)
    except ValueError as error:
        place = f"In the part that starts at row {first_row}: " if first_row else ""
        raise ValueError(f"{place}{error}") from None


class Rows:
    """An array or a table in memory."""

    def __init__(self, x: Any, weights: Any = None) -> None:
        self.x = self._checked(x)
        if len(self.x.shape) != 2:
            raise ValueError(f"Expected an array of shape (rows, columns), not {self.x.shape}.")
        self.shape: tuple[int, int] = self.x.shape
        self.dtype = self.x.dtype
        self._weigh(weights)

    def _checked(self, x: Any) -> Any:
        return unit_values(x, allow_missing=True)

    def _weigh(self, weights: Any) -> None:
        self.weights = row_weights(weights, len(self))
        self.count = float(self.weights.sum())

    def __len__(self) -> int:
        return self.shape[0]

    def choose(self, most: int, rng: np.random.Generator | np.random.RandomState) -> np.ndarray:
        """Choose up to so many rows among those that have weight, and return them in order."""
        size = min(int(np.count_nonzero(self.weights)), most)
        candidates = len(self) if self.weights.all() else np.flatnonzero(self.weights)
        return np.sort(rng.choice(candidates, size, replace=False))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.x[rows]

    def total(self, work: Work) -> Any:
        """Add up the results of some work over all blocks."""
        return total_of(work, self.x, self.weights)

    def each(self, work: Work) -> np.ndarray:
        """Join the results of work that gives one for each row."""
        return each_of(work, self.x, self.weights)

    @functools.cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.total(lambda x, _: x.sum())))


class MappedRows(Rows):
    """A matrix of any real type that is mapped from a file, and so is never copied whole."""

    def _checked(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        self._is_ready = True
        for block, rows in blocks(x, np.arange(len(x))):
            # Floats that lie in [0, 1] to the last digit come back as they are.
            self._is_ready &= checked_part(block, rows[0]) is block
        return x

    def _floats(self, block: np.ndarray) -> np.ndarray:
        if self._is_ready:
            return block
        return block.astype(np.promote_types(block.dtype, np.float32)).clip(0, 1)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._floats(self.x[rows])

    def total(self, work: Work) -> Any:
        return super().total(lambda x, weights: work(self._floats(x), weights))

    def each(self, work: Work) -> np.ndarray:
        return super().each(lambda x, weights: work(self._floats(x), weights))


def is_dask_array(x: Any) -> bool:
    return hasattr(x, "to_delayed") and hasattr(x, "chunks")


def is_dask_frame(x: Any) -> bool:
    return hasattr(x, "to_delayed") and hasattr(x, "merge")
