"""Arrays for a kernel's results."""

import math

import numpy as np

_ALIGNMENT = 64
"""In bytes, as torch has it. A BLAS may round differently for an array that lies otherwise."""


def empty(*shape: int) -> np.ndarray:
    """Float32. NumPy asks the system for large pages, which makes a large array far cheaper."""
    size = 4 * math.prod(shape)
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return np.ndarray(shape, np.float32, room, start)


NOTHING = empty(0)
"""In place of a flat array that is not given or not wanted. None would be compiled apart."""
