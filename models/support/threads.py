"""Sharing what a process has only one of: the frameworks' handler stacks, and warning filters."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

Public = TypeVar("Public", bound=Callable[..., Any])

_TURN = threading.RLock()
_FILTERS = threading.RLock()
"""It is apart from the fits' turn, so that a long fit holds up no prediction. Take it second."""


@contextmanager
def in_turn() -> Iterator[None]:
    """Let one thread at a time run this `with` block, or this decorated function."""
    with _TURN:
        yield


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    """Silence another library for a short while. One thread at a time changes the filters."""
    with _FILTERS, warnings.catch_warnings(action="ignore", category=category):
        yield


class _Calls:
    """The calls into this package that are under way, and the filters from before the first."""

    def __init__(self) -> None:
        self.threads: list[int] = []
        self.filters: list[Any] = []
        self.overlapped = False
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        with self.lock:
            if not self.threads:
                self.filters = list(warnings.filters)
                self.overlapped = False
            self.threads.append(threading.get_ident())
            self.overlapped |= len(set(self.threads)) > 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.threads.remove(threading.get_ident())
            if self.overlapped and not self.threads and warnings.filters != self.filters:
                warnings.resetwarnings()
                cast(list[Any], warnings.filters).extend(self.filters)


_CALLS = _Calls()


def keeping_filters(public: Public) -> Public:
    """Have a function, or a class's public methods, leave the warning filters as they were.

    pandas and scikit-learn use `warnings.catch_warnings` throughout. Where two such blocks overlap
    in different threads, the later one puts the earlier one's filters back for good.
    """
    if inspect.isclass(public):
        for name, method in list(vars(public).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(public, name, keeping_filters(method))
        return cast(Public, public)

    @functools.wraps(public)
    def call(*arguments: Any, **options: Any) -> Any:
        with _CALLS:
            return public(*arguments, **options)

    return cast(Public, call)
