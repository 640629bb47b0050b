"""Rows on Dask. The work goes to each chunk, and only its results come back."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import dask
import dask.array
import numpy as np

from ..data import Items
from ..data.checks import unit_values
from .rows import Rows, Work, checked_part, is_dask_frame, row_weights

_CHUNK = 2**23
"""The most values in one message to a worker."""
_ATTEMPTS = 5
"""If this many tries in a row lose a chunk, the workers probably lack memory."""
_SECONDS_FOR_A_WORKER = 60
"""A lost worker is restarted within seconds, if at all."""


class DaskRows(Rows):
    """A Dask array or data frame, on the current scheduler. Dask recomputes any lost chunk."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        return unit_values(self.x[rows].compute(), allow_missing=True)

    def _checked(self, x: Any) -> Any:
        """Check the shape. The values are checked as they are read."""
        if is_dask_frame(x):
            x = _as_array(x)
        if np.isnan(x.shape).any():
            raise ValueError(
                "The Dask array's chunk sizes are unknown: call compute_chunk_sizes()."
            )
        if not x.size:
            raise ValueError("There are no observations: give an array with at least one row.")
        return x.rechunk({1: -1}) if x.ndim == 2 else x

    def _per_chunk(self, work: Work) -> list[Any]:
        sizes = self.x.chunks[0]
        chunks = self.x.to_delayed()[:, 0]
        is_weighted = self.weights.strides != (0,)  # a broadcast 1 need not be sent
        shared = dask.delayed(work, traverse=False)
        tasks = []
        for chunk, size, stop in zip(chunks, sizes, np.cumsum(sizes), strict=True):
            if size:
                weights = self.weights[stop - size : stop] if is_weighted else 1.0
                tasks.append(dask.delayed(_on_chunk)(shared, chunk, stop - size, weights))
        return list(dask.compute(*tasks))


def _on_chunk(work: Work, x: np.ndarray, first_row: int, weights: Any) -> Any:
    return work(checked_part(x, first_row), np.broadcast_to(weights, len(x)))


def _as_array(frame: Any) -> Any:
    """Check each partition while it is still a table, so that an error names its column."""
    parts = frame.to_delayed()  # Dask may join partitions here, so these are the ones to measure
    sizes = dask.compute(*map(dask.delayed(len), parts))
    columns = len(frame.columns)
    chunks = []
    for part, size in zip(parts, sizes, strict=True):
        if size and columns:
            checked = dask.delayed(unit_values)(part, allow_missing=True)
            chunks.append(dask.array.from_delayed(checked, (size, columns), float))
    return dask.array.concatenate(chunks) if chunks else np.empty((0, columns))


class ScatteredRows(Rows):
    """Checked items, each of weight 1, which this process sends to a cluster's workers.

    Dask cannot recompute such a chunk, and its memory manager drops spare copies within seconds.
    So after a worker is lost, this process reads the chunk and sends it again.
    """

    def __init__(self, items: Items, client: Any) -> None:
        self.items = items
        self.client = client
        self.columns = items.columns or ()
        self.shape = len(items), math.prod(items.shape)
        self.dtype = items[:1].read().dtype
        self.weights = row_weights(None, len(items))
        self._chunks = list(items.batches(max(1, _CHUNK // self.shape[1])))
        self._sent: dict[int, Any] = {}

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.items[rows].read()

    def _per_chunk(self, work: Work) -> list[Any]:
        job = functools.partial(_unweighted, work)
        for _ in range(_ATTEMPTS):
            self._wait_for_a_worker()
            try:
                chunks = [self._future(i) for i in range(len(self._chunks))]
                return self.client.gather(self.client.map(job, chunks, pure=False))
            # The scheduler cancels all that needs a lost chunk. A loss may also cut off a transfer.
            except (CancelledError, OSError) as error:
                lost = error
        raise ConnectionError(
            f"The cluster lost a part of the data {_ATTEMPTS} times in a row ({lost}). Its "
            "workers may lack the memory for it: see their logs."
        ) from lost

    def _future(self, i: int) -> Any:
        """Return a chunk's future, and send the chunk unless a worker has it."""
        if i not in self._sent or self._sent[i].status != "finished":
            self._sent[i] = self.client.scatter(self._chunks[i].read(), hash=False)
        return self._sent[i]

    def _wait_for_a_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise ConnectionError(
                f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} seconds. Start one, "
                "and run the command again."
            ) from error


def _unweighted(work: Work, x: np.ndarray) -> Any:
    return work(x, row_weights(None, len(x)))


@contextmanager
def on_cluster(items: Items, address: str) -> Iterator[ScatteredRows]:
    """Connect to the scheduler at this address, for a fit to these items."""
    from distributed import Client  # Dask's local schedulers work without it

    with Client(address) as client:
        yield ScatteredRows(items, client)
