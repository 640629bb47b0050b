"""Rows that this process sends to a Dask cluster, and sends again if their worker is lost."""

import functools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import numpy as np
from distributed import Client, Future

from ..data.items import Items
from .rows import Rows, Work, add, each_of, total_of

_CHUNK = 2**23
"""The most values in one message to a worker."""
_ATTEMPTS = 5
"""Losses that come again and again are no accident: the workers then lack memory."""
_SECONDS_FOR_A_WORKER = 60
"""A lost worker is started again within seconds, if at all."""


def _on_chunk(how: Callable, work: Work, x: np.ndarray) -> Any:
    return how(work, x, np.broadcast_to(1.0, len(x)))


class ClusterRows(Rows):
    """Checked items, each of weight 1, whose chunks lie on a cluster's workers.

    Dask cannot make such a chunk again, and its memory manager drops spare copies within seconds.
    So the copy that outlives a worker is the one that this process can read.
    """

    def __init__(self, items: Items, client: Client) -> None:
        self.items = items
        self.client = client
        self.columns = items.columns or ()
        self.shape = len(items), math.prod(items.shape)
        self.dtype = items[:1].read().dtype
        self._weigh(None)
        self._chunks = list(items.batches(max(1, _CHUNK // self.shape[1])))
        self._sent: dict[int, Future] = {}

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.items[rows].read()

    def total(self, work: Work) -> Any:
        return functools.reduce(add, self._results(total_of, work))

    def each(self, work: Work) -> np.ndarray:
        return np.concatenate(self._results(each_of, work))

    def _on_a_worker(self, place: int) -> Future:
        """Give the chunk at this place, and send it unless a worker has it."""
        if place not in self._sent or self._sent[place].status != "finished":
            self._sent[place] = self.client.scatter(self._chunks[place].read(), hash=False)
        return self._sent[place]

    def _wait_for_a_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise ConnectionError(
                f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} seconds. Start one, "
                "and run the command again."
            ) from error

    def _results(self, how: Callable, work: Work) -> list[Any]:
        """Get one result for each chunk, in the rows' order."""
        job = functools.partial(_on_chunk, how, work)
        for _ in range(_ATTEMPTS):
            self._wait_for_a_worker()
            try:
                chunks = [self._on_a_worker(place) for place in range(len(self._chunks))]
                return self.client.gather(self.client.map(job, chunks, pure=False))
            # The scheduler cancels all that needs a lost chunk. A loss may also cut a sending off.
            except (CancelledError, OSError) as error:
                lost = error
        raise ConnectionError(
            f"The cluster lost a part of the data {_ATTEMPTS} times in a row ({lost}). Its "
            "workers may lack the memory for it: see their logs."
        ) from lost


@contextmanager
def on_cluster(items: Items, address: str) -> Iterator[ClusterRows]:
    """Send the items to the workers of the scheduler at this address, for a fit."""
    with Client(address) as client:
        yield ClusterRows(items, client)
