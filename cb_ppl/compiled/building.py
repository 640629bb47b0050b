"""How Python functions become vectorised machine code, and where that is kept."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Division must not raise, or no loop is vectorised. Of `fastmath` we take only fused multiply-adds,
# since the rest would assume away the NaN that the checks look for.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

inline: Any = numba.njit(**_OPTIONS, forceinline=True)
"""This decorates a function of numbers: a loop is vectorised only if it calls nothing."""

loop: Any = numba.njit(**_OPTIONS)
"""This decorates a function of arrays that only kernels call."""


if hasattr(os, "register_at_fork"):
    # A child that was forked while another thread compiled would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _OptionalCache(FunctionCache):
    """Numba's cache on disk, except that a full disk or a damaged file only costs a compilation."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function that Python calls. It is compiled at its first call, and kept on disk."""
    # Numba would not notice a change to a function in another file, but it files code by name.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = loop(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled._cache = _OptionalCache(function)
    return compiled
