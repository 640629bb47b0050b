"""Sharing a kernel's blocks among threads."""

from collections.abc import Callable
from typing import Protocol

_LEAST_SHARE = 2**15
"""A thread gets at least so many numbers. Waking it takes about as long as half of them do."""


class Threads(Protocol):
    """Numba's own threads would set process-wide state, so the caller brings some."""

    count: int

    def run(self, task: Callable[[], None], wanted: int) -> None:
        """Call the task in this thread and in up to `wanted` in all, and wait for them."""


def all_succeed(
    work: Callable[[int, int], bool], blocks: int, numbers: int, threads: Threads
) -> bool:
    """Call `work(first, stop)` on ranges that cover the blocks, which hold so many numbers."""
    count = min(threads.count, blocks, numbers // _LEAST_SHARE)
    if count < 2:
        return work(0, blocks)
    waiting = list(range(count))
    results: list[bool] = []

    def take_shares() -> None:
        """A share that no thread has begun is quicker done than waited for."""
        while True:
            try:
                share = waiting.pop()
            except IndexError:
                return
            first = blocks * share // count
            stop = blocks * (share + 1) // count
            results.append(work(first, stop))

    threads.run(take_shares, count)
    return all(results)
