"""The threads on which compiled kernels run: torch's own where possible, and else a pool.

After each operation torch's OpenMP threads spin for a while. Any others would have to share the
cores with them, and a kernel would hardly gain from a second one.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import torch

Task = Callable[[], None]

_IMPORTING_PROCESS = os.getpid()
"""Any other process is a fork."""
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.py_object)
"""The type of the function that OpenMP's threads call."""


class TorchThreads:
    """The kernels' `Threads`, as many as torch is set to use."""

    def __init__(self) -> None:
        self.count = torch.get_num_threads()

    def run(self, task: Task, wanted: int) -> None:
        # OpenMP would end the threads that a smaller team leaves out, and hangs after a fork.
        process = os.getpid()
        may_use_team = wanted == self.count and process == _IMPORTING_PROCESS
        openmp = _openmp() if may_use_team else None
        if openmp is not None:
            _run_in_team(openmp, task, wanted)
        else:
            _run_in_pool(_pool(process), task, wanted)


@cache
def _openmp() -> ctypes.CDLL | None:
    """Load the library that torch is linked to, if it has GNU's interface, as on Linux."""
    with suppress(OSError, AttributeError):
        library = ctypes.CDLL(torch._C.__file__)
        library.GOMP_parallel_start.argtypes = _ENTRY, ctypes.py_object, ctypes.c_uint
        return library
    return None


@_ENTRY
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
    """Make one pool for each process, since a child has none of its parent's threads."""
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
