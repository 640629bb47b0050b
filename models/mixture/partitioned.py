"""Rows in a Dask array. Work goes to each chunk where it lies, and only its results travel."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
import numpy as np

from ..data.checks import unit_values
from ..data.items import Items
from .rows import Rows, Work, add, each_of, total_of


def _checked_chunk(x: np.ndarray, first_row: int) -> np.ndarray:
    try:
        return unit_values(x, allow_missing=True)
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at row {first_row}: {error}") from None


def _on_chunk(how: Callable, work: Work, x: np.ndarray, first_row: int, weights: Any) -> Any:
    return how(work, _checked_chunk(x, first_row), np.broadcast_to(weights, len(x)))


class PartitionedRows(Rows):
    """The scheduler is Dask's current one. It makes a lost worker's chunks again."""

    def _checked(self, x: Any) -> Any:
        """The values are checked as they are read."""
        if np.isnan(x.shape).any():
            raise ValueError(
                "The Dask array's chunk sizes are unknown: call compute_chunk_sizes()."
            )
        if not x.size:
            raise ValueError("There are no observations: give an array with at least one row.")
        return x.rechunk({1: -1}) if x.ndim == 2 else x

    def _tasks(self, how: Callable, work: Work) -> list[Any]:
        sizes, weighted = self.x.chunks[0], self.weights.strides != (0,)
        shared, tasks = dask.delayed(work, traverse=False), []
        for chunk, size, end in zip(
            self.x.to_delayed()[:, 0], sizes, np.cumsum(sizes), strict=True
        ):
            weights = self.weights[end - size : end] if weighted else 1.0
            tasks += [dask.delayed(_on_chunk)(how, shared, chunk, end - size, weights)] * bool(size)
        return tasks

    def take(self, rows: np.ndarray) -> np.ndarray:
        return unit_values(self.x[rows].compute(), allow_missing=True)

    def total(self, work: Work) -> Any:
        """Added in the rows' order, so that no scheduler changes the rounding."""
        return functools.reduce(add, dask.compute(*self._tasks(total_of, work)))

    def each(self, work: Work) -> np.ndarray:
        return np.concatenate(dask.compute(*self._tasks(each_of, work)))


@contextmanager
def on_cluster(items: Items, address: str) -> Iterator[Any]:
    """The items as a Dask array, sent once. Two workers hold each chunk, so one may be lost."""
    from dask import array, distributed

    with distributed.Client(address) as client:
        client.wait_for_workers(1, timeout=60)
        columns, chunks = math.prod(items.shape), []
        for batch in items.batches(max(1, 2**23 // columns)):
            x = batch.read()
            sent = client.scatter(x, hash=False)
            client.replicate([sent], n=2)
            chunks.append(array.from_delayed(sent, x.shape, x.dtype))
        yield array.concatenate(chunks)
