"""Warnings, progress bars, and pieces of error messages."""

import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from tqdm import tqdm


class DataWarning(UserWarning):
    """The data can be used, but perhaps not as you expect."""


class FitWarning(UserWarning):
    """A fit finished, but needs checking before you trust it."""


_FITS_ARE_TRIALS = ContextVar("fits_are_trials", default=False)


@contextmanager
def as_trials() -> Iterator[None]:
    """Silence `FitWarning` in this thread, for a search that is meant to include poor fits."""
    token = _FITS_ARE_TRIALS.set(True)
    try:
        yield
    finally:
        _FITS_ARE_TRIALS.reset(token)


def _users_level() -> int:
    """Return the `stacklevel` of the user's line that called into this package."""
    outermost = 0
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 1):
        module = str(frame.f_globals.get("__name__"))
        is_our_decorator = module == "contextlib" and level == outermost + 1
        if module.startswith("cb_models.") or is_our_decorator:
            outermost = level
    return outermost + 1


def warn_of_data(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=_users_level())


def warn_of_fit(message: str) -> None:
    if not _FITS_ARE_TRIALS.get():
        warnings.warn(message, FitWarning, stacklevel=_users_level())


def progress_bar(steps: Iterable[Any], label: str, show: bool = True, **options: Any) -> "tqdm":
    """Make a bar that appears once the work has taken two seconds, on a terminal or in Jupyter."""
    from tqdm import tqdm  # the command's help must work without it

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    options = {"delay": 2, "leave": False, "mininterval": 0.5, **options}
    return tqdm(steps, desc=label, disable=not (show and watched), **options)


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option's value that is not among the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote some names for a message, and count the rest."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def in_columns(wrong: "np.ndarray | np.bool_", columns: "np.ndarray | None") -> str:
    """Name the columns that a mask marks, if the data has any."""
    return "" if columns is None else f" in the columns {listing(columns[wrong], 5)}"
