"""How Python functions become vectorised machine code, and where that is kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Division must not raise, or no loop is vectorised. Of `fastmath` we take only fused multiply-adds,
# since the rest would assume away the NaN that the checks look for.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

inline: Any = numba.njit(**_OPTIONS, forceinline=True)
"""For a function of numbers: a loop is vectorised only if it calls nothing."""

loop: Any = numba.njit(**_OPTIONS)
"""For a function of arrays that only kernels call."""


def kernel(function: Callable[..., Any]) -> Any:
    """For a function that Python calls. It is compiled at its first call, and kept on disk."""
    # Numba would not notice a change to a function in another file, but it files code by name.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return numba.njit(**_OPTIONS, cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return loop(function)
