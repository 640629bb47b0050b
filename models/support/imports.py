"""Importing libraries whose own imports change global state."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_seeds() -> Iterator[None]:
    """scikit-learn and ArviZ import rich where it is installed, which draws from `random`."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)
