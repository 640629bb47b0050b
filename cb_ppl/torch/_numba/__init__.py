"""Numba kernels that compute a log probability and its gradient in one pass, in float32.

A kernel supports only valid targets and finite parameters up to `MAX_MAGNITUDE`. It checks both as
it goes, and returns None on anything else. The caller then falls back to torch's operations, so
errors and infinities are handled in one place.

This module holds the types that the kernels share with their callers. Like `autograd` and
`threads`, it imports without Numba. Pass each field exactly its annotated type, or Numba compiles
the kernel again.
"""

import math
from typing import NamedTuple

import numpy as np

_ALIGNMENT = 64
"""In bytes, as for torch's own tensors. BLAS may round differently at another alignment."""


class Grid(NamedTuple):
    """The values that a target may take."""

    levels: int
    """The number of levels, or 0 if a target may be any number in [0, 1]."""
    top: float
    """The target at the last level: 1, or that level's index."""
    slack: float
    """How far a target may be from its level, as a fraction of the step between levels."""


class HeadOptions(NamedTuple):
    """How a head maps a network's outputs to parameters."""

    is_logistic: bool
    components: int
    bend: float
    """Where the CB's sinh link becomes linear, or 0 for the identity link."""
    low: float
    high: float
    """The range of the CB's logit, or of the logistic's log scale."""


def empty(*shape: int) -> np.ndarray:
    """Allocate float32s through NumPy, whose huge pages make large arrays far cheaper to fill."""
    size = 4 * math.prod(shape)
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    return np.ndarray(shape, np.float32, buffer, start)


ABSENT = empty(0)
"""Stands for an optional flat array. Passing None would compile a second kernel."""
