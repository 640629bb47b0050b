"""How the models speak to their users: warnings, progress, and errors about options."""

import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm


class DataWarning(UserWarning):
    """The data can be used, but perhaps not as you expect."""


class FitWarning(UserWarning):
    """A fit ended, but should not be trusted unseen."""


_FITS_ARE_TRIALS = ContextVar("fits_are_trials", default=False)


@contextmanager
def as_trials() -> Iterator[None]:
    """Give no `FitWarning` in this thread, for fits that are meant to include poor ones."""
    token = _FITS_ARE_TRIALS.set(True)
    try:
        yield
    finally:
        _FITS_ARE_TRIALS.reset(token)


def _users_level() -> int:
    """Of the line that called into this package, counted from the caller of this function."""
    modules = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return 1 + max(i for i, name in enumerate(modules, 1) if str(name).startswith("cb_models."))


def warn_of_data(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=_users_level())


def warn_of_fit(message: str) -> None:
    if not _FITS_ARE_TRIALS.get():
        warnings.warn(message, FitWarning, stacklevel=_users_level())


def progress_bar(steps: Iterable[Any], label: str, show: bool = True, **options: Any) -> tqdm:
    """A bar that appears once the work has taken two seconds, on a terminal or in a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    options = {"delay": 2, "leave": False, "mininterval": 0.5, **options}
    return tqdm(steps, desc=label, disable=not (show and watched), **options)


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def in_columns(wrong: Any, columns: Any) -> str:
    return "" if columns is None else f" in the columns {listing(columns[wrong], 5)}"
