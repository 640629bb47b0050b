"""Sharing a kernel's blocks among threads.

Numba's own threads would set process-wide state, and none of its layers that is always there
survives both a fork and calls from several threads.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

_LEAST_SHARE = 2**17
"""Numbers for each thread. Waking one takes about as long as half of these do."""


@cache
def _pool() -> ThreadPoolExecutor:
    """Its threads start as they are first needed."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="cb-ppl")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def all_succeed(work: Callable[[int, int], bool], blocks: int, numbers: int, threads: int) -> bool:
    """Call `work(first, stop)` on ranges that cover the blocks, which hold so many numbers."""
    shares = min(threads, blocks, numbers // _LEAST_SHARE)
    if shares < 2:
        return work(0, blocks)
    own, *others = [(blocks * n // shares, blocks * (n + 1) // shares) for n in range(shares)]
    futures = [_offered(work, share) for share in others]
    results = [work(*own)]
    for future, share in zip(futures, others, strict=True):
        # A share that no thread has begun is quicker done than waited for.
        results.append(work(*share) if future.cancel() else future.result())
    return all(results)


def _offered(work: Callable[[int, int], bool], share: tuple[int, int]) -> Future[bool]:
    try:
        return _pool().submit(work, *share)
    except RuntimeError:  # the main thread has ended, and the pool with it
        return Future()
