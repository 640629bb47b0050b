"""Fits from several threads take turns, since both frameworks keep one handler stack a process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TURN = threading.RLock()


@contextmanager
def in_turn() -> Iterator[None]:
    """A `with` block, or a decorator, that one thread runs at a time."""
    with _TURN:
        yield
