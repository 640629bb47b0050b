"""Running a kernel on as many threads as torch uses. This module imports without Numba.

Numba's own threads would set process-wide state. We use torch's OpenMP threads where we can, and
otherwise a pool. The pool alone would be simpler, but torch's threads spin for a while after each
operation and compete with it for the cores. On two cores, a head's log probability and gradient
took up to 1.5 times as long in the pool, and a small training step up to 1.3 times.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import torch

Task = Callable[[], None]

_MIN_SHARD = 2**15
"""The least work for a thread, in CB densities. Waking the thread costs about half as much."""
_IMPORTING_PROCESS = os.getpid()
"""Any other process is a fork."""
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.py_object)
"""The type of the function that OpenMP's threads call."""


def run_sharded(work: Callable[[int, int], bool], blocks: int, cost: int) -> bool:
    """Call `work(first, stop)` on shards of `range(blocks)`. True if every call returns True.

    `cost` is the total work, in CB densities.
    """
    count = min(torch.get_num_threads(), blocks, cost // _MIN_SHARD)
    if count < 2:
        return work(0, blocks)
    waiting = list(range(count))
    results: list[bool] = []

    def take_shards() -> None:
        # Taking a shard that no thread has started is faster than waiting for that thread.
        while True:
            try:
                shard = waiting.pop()
            except IndexError:
                return
            results.append(work(blocks * shard // count, blocks * (shard + 1) // count))

    run_in_threads(take_shards, count)
    return all(results)


def run_in_threads(task: Task, count: int) -> None:
    """Call the task in up to `count` threads, including this one, and wait for them."""
    # OpenMP would end the threads that a smaller team leaves out, and it hangs after a fork.
    process = os.getpid()
    may_use_team = count == torch.get_num_threads() and process == _IMPORTING_PROCESS
    openmp = _openmp() if may_use_team else None
    if openmp is not None:
        _run_in_team(openmp, task, count)
    else:
        _run_in_pool(_pool(process), task, count)


@cache
def _openmp() -> ctypes.CDLL | None:
    """Return torch's OpenMP library if it has GNU's interface, as on Linux."""
    with suppress(OSError, AttributeError):
        library = ctypes.CDLL(torch._C.__file__)
        library.GOMP_parallel_start.argtypes = _CALLBACK, ctypes.py_object, ctypes.c_uint
        return library
    return None


@_CALLBACK
def _enter(job: tuple[Task, list[BaseException]]) -> None:
    """Run the task in a thread of the team, and keep any error, which ctypes would only print."""
    task, errors = job
    try:
        task()
    except BaseException as error:
        errors.append(error)


def _run_in_team(openmp: ctypes.CDLL, task: Task, count: int) -> None:
    errors: list[BaseException] = []
    job = task, errors
    start, end = openmp.GOMP_parallel_start, openmp.GOMP_parallel_end
    try:  # Ctrl-C may come as soon as the team has started
        start(_enter, job, count)
        task()
    finally:
        end()
    if errors:
        raise errors[0]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return one pool per process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="cb-ppl")


def _run_in_pool(pool: ThreadPoolExecutor, task: Task, count: int) -> None:
    futures = []
    with suppress(RuntimeError):  # the main thread has ended, and the pool with it
        for _ in range(count - 1):
            futures.append(pool.submit(task))
    task()
    for future in futures:
        if not future.cancel():
            future.result()
