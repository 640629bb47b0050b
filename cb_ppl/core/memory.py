"""A bounded cache of what depends on the data alone, so that a fit computes it once."""

import hashlib
import threading
from collections.abc import Callable, Hashable

import numpy as np

from .arrays import Array, is_constant, is_double, like, to_numpy

MAX_BYTES = 2**28
"""The limit for all results together. Micobin's default series fits for 300,000 float32 values."""
_ENTRIES = 8
"""The most keys. With more, stale results would be held longer."""
_NUMBERS_AT_ONCE = 2**13
"""A block of this size stays in the processor's cache."""


class Memory:
    """A cache of the latest results that were requested twice. Minibatches never fill it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, np.ndarray | None] = {}  # the oldest comes first
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return sum(result.nbytes for result in self._results.values() if result is not None)

    def recall(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the stored result, or compute it. A key's first visit is only noted."""
        with self._lock:
            seen = key in self._results
            result = self._results.get(key)
        if result is None:
            result = compute()
        with self._lock:
            self._results.pop(key, None)
            self._results[key] = result if seen and result.nbytes <= MAX_BYTES else None
            while len(self._results) > _ENTRIES or self.nbytes > MAX_BYTES:
                del self._results[next(iter(self._results))]
        return result


_MEMORY = Memory()


def of_data(function: Callable[..., Array], option: Hashable, *arrays: Array) -> Array:
    """Return function(*arrays, option). For constant arrays it is computed in float64, and kept.

    The function is elementwise. An integer `option` is the length of its new axis.
    """
    if not all(map(is_constant, arrays)):
        return function(*arrays, option)
    stacked = np.array(np.broadcast_arrays(*map(to_numpy, arrays)), float, order="C")
    dtype = np.float64 if is_double(arrays[0]) else np.float32

    def compute() -> np.ndarray:
        columns = stacked.reshape(len(arrays), -1)
        distinct, places = np.unique(columns, axis=1, return_inverse=True)
        numbers = distinct.shape[1] * (option if isinstance(option, int) else 1)
        parts = np.array_split(distinct, numbers // _NUMBERS_AT_ONCE + 1, axis=1)
        results = [function(*part, option).astype(dtype, copy=False) for part in parts]
        return np.concatenate(results)[places.ravel()]

    digest = hashlib.sha256(stacked.ravel().data).digest()
    key = function, option, dtype, digest
    result = _MEMORY.recall(key, compute)
    return like(result.reshape(stacked.shape[1:] + result.shape[1:]), arrays[0])
