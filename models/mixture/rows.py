"""Checked data with a weight for each row, which is only ever read a block at a time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data.checks import numbers, unit_values

_BLOCK = 2**18
"""A block of this many values stays in the cache between EM's two matrix products."""
_MIN_ROWS = 128
"""With fewer in a block, reading the coefficients would cost more than multiplying by them."""
_MIN_COLUMNS = 16
"""Narrower rows count as this wide, since each also gets a number for every component."""

Work = Callable[[np.ndarray, np.ndarray], Any]
"""A function of a block of rows and their weights."""


class Rows:
    """An array or a table in memory. Subclasses read a mapped file, or Dask's chunks."""

    def __init__(self, x: Any, weights: Any = None) -> None:
        self.x = self._checked(x)
        if len(self.x.shape) != 2:
            raise ValueError(f"Expected an array of shape (rows, columns), not {self.x.shape}.")
        self.shape: tuple[int, int] = self.x.shape
        self.dtype = self.x.dtype
        self.weights = row_weights(weights, len(self))

    def __len__(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def count(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @functools.cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.total(lambda x, _: x.sum())))

    def total(self, work: Work) -> Any:
        """Add up the results for all blocks, in order, so that no scheduler changes the sum."""
        return functools.reduce(add, self._per_chunk(functools.partial(_sum_blocks, work)))

    def each(self, work: Work) -> np.ndarray:
        """Concatenate the results of work that returns one for each row."""
        return np.concatenate(self._per_chunk(functools.partial(_concatenate_blocks, work)))

    def choose(self, count: int, rng: np.random.Generator | np.random.RandomState) -> np.ndarray:
        """Return the sorted indices of at most `count` random rows whose weight is not 0."""
        size = min(int(np.count_nonzero(self.weights)), count)
        candidates = len(self) if self.weights.all() else np.flatnonzero(self.weights)
        return np.sort(rng.choice(candidates, size, replace=False))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.x[rows]

    def _checked(self, x: Any) -> Any:
        return unit_values(x, allow_missing=True)

    def _per_chunk(self, work: Work) -> list[Any]:
        """Return the result for each chunk, in order. In one process, all rows are one chunk."""
        return [work(self.x, self.weights)]


class MappedRows(Rows):
    """A matrix of any real type that is mapped from a file, and is never copied whole."""

    def total(self, work: Work) -> Any:
        return super().total(lambda x, weights: work(self._floats(x), weights))

    def each(self, work: Work) -> np.ndarray:
        return super().each(lambda x, weights: work(self._floats(x), weights))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._floats(self.x[rows])

    def _checked(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        self._needs_conversion = False
        for block, rows in _blocks(x, np.arange(len(x))):
            # Floats that lie in [0, 1] to the last digit come back as they are.
            self._needs_conversion |= checked_part(block, rows[0]) is not block
        return x

    def _floats(self, block: np.ndarray) -> np.ndarray:
        if not self._needs_conversion:
            return block
        return block.astype(np.promote_types(block.dtype, np.float32)).clip(0, 1)


def add(one: Any, other: Any) -> Any:
    """Add numbers, arrays, or tuples of them."""
    return tuple(map(add, one, other)) if isinstance(one, tuple) else one + other


def row_weights(weights: Any, rows: int) -> np.ndarray:
    """Check the user's weights. Without any, return a broadcast 1, which takes no memory."""
    if weights is None:
        return np.broadcast_to(1.0, rows)
    weights = numbers(weights).astype(float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and at least 0, and not 0 throughout.")
    return weights


def checked_part(x: np.ndarray, first_row: int) -> np.ndarray:
    """Check that a part of the data lies in [0, 1], and return it as floats."""
    try:
        return unit_values(x, allow_missing=True)
    except ValueError as error:
        where = f"In the part that starts at row {first_row}: " if first_row else ""
        raise ValueError(f"{where}{error}") from None


def is_dask_array(x: Any) -> bool:
    return hasattr(x, "to_delayed") and hasattr(x, "chunks")


def is_dask_frame(x: Any) -> bool:
    return hasattr(x, "to_delayed") and hasattr(x, "merge")


def _blocks(x: Any, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    size = max(_MIN_ROWS, _BLOCK // max(x.shape[1], _MIN_COLUMNS))
    for start in range(0, len(x), size):
        yield x[start : start + size], weights[start : start + size]


def _sum_blocks(work: Work, x: Any, weights: np.ndarray) -> Any:
    return functools.reduce(add, (work(*block) for block in _blocks(x, weights)))


def _concatenate_blocks(work: Work, x: Any, weights: np.ndarray) -> np.ndarray:
    return np.concatenate([work(*block) for block in _blocks(x, weights)])
