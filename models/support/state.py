"""Care for global state: one fit at a time, warning filters, and imports that draw no seeds."""

import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from cb_ppl._extras import require

_TURN = threading.RLock()
_FILTERS = threading.RLock()
"""A separate lock, so that a long fit blocks no prediction. Acquire it after `_TURN`."""


@contextmanager
def in_turn() -> Iterator[None]:
    """Let one thread at a time run this `with` block, or this decorated function."""
    with _TURN:
        yield


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    """Silence another library's warnings briefly. One thread at a time changes the filters."""
    with _FILTERS, warnings.catch_warnings(action="ignore", category=category):
        yield


@contextmanager
def keeping_seeds() -> Iterator[None]:
    """scikit-learn and ArviZ import rich where it is installed, which draws from `random`."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def on_first_use(
    package: str, names: dict[str, tuple[str, ...]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`, so that importing it needs no extra.

    Args:
        package: its name.
        names: for each name, the module that defines it, and then the extras that it needs.
    """

    def get(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, *extras = names[name]
        with keeping_seeds():
            require(*extras)
            return getattr(import_module(module, package), name)

    return get, lambda: sorted({*vars(sys.modules[package]), *names})
