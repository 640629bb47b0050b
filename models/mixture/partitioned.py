"""Rows in a Dask array or data frame. Work goes to each chunk, and only its results travel."""

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from ..data.checks import unit_values
from .rows import Rows, Work, add, checked_part, each_of, is_dask_frame, total_of


def _on_chunk(how: Callable, work: Work, x: np.ndarray, first_row: int, weights: Any) -> Any:
    return how(work, checked_part(x, first_row), np.broadcast_to(weights, len(x)))


def _as_array(frame: Any) -> Any:
    """Each partition is checked while it is a table, so that an error names its column."""
    parts = frame.to_delayed()  # Dask may join partitions here, so these are the ones to measure
    sizes = dask.compute(*map(dask.delayed(len), parts))
    columns = len(frame.columns)
    chunks = []
    for part, size in zip(parts, sizes, strict=True):
        if size and columns:
            checked = dask.delayed(unit_values)(part, allow_missing=True)
            chunks.append(dask.array.from_delayed(checked, (size, columns), float))
    return dask.array.concatenate(chunks) if chunks else np.empty((0, columns))


class PartitionedRows(Rows):
    """The scheduler is Dask's current one. It makes a lost worker's chunks again."""

    def _checked(self, x: Any) -> Any:
        """The values are checked as they are read."""
        if is_dask_frame(x):
            x = _as_array(x)
        if np.isnan(x.shape).any():
            raise ValueError(
                "The Dask array's chunk sizes are unknown: call compute_chunk_sizes()."
            )
        if not x.size:
            raise ValueError("There are no observations: give an array with at least one row.")
        return x.rechunk({1: -1}) if x.ndim == 2 else x

    def _tasks(self, how: Callable, work: Work) -> list[Any]:
        """Make a task for each chunk that has rows."""
        sizes = self.x.chunks[0]
        chunks = self.x.to_delayed()[:, 0]
        is_weighted = self.weights.strides != (0,)  # a broadcast 1 need not travel
        shared = dask.delayed(work, traverse=False)
        tasks = []
        for chunk, size, end in zip(chunks, sizes, np.cumsum(sizes), strict=True):
            if size:
                weights = self.weights[end - size : end] if is_weighted else 1.0
                tasks.append(dask.delayed(_on_chunk)(how, shared, chunk, end - size, weights))
        return tasks

    def take(self, rows: np.ndarray) -> np.ndarray:
        return unit_values(self.x[rows].compute(), allow_missing=True)

    def total(self, work: Work) -> Any:
        """Add in the rows' order, so that no scheduler changes the rounding."""
        return functools.reduce(add, dask.compute(*self._tasks(total_of, work)))

    def each(self, work: Work) -> np.ndarray:
        return np.concatenate(dask.compute(*self._tasks(each_of, work)))
