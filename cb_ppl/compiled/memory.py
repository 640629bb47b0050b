"""Arrays for a kernel's results."""

import math

import numpy as np

_ALIGNMENT = 64
"""The alignment in bytes, as torch has it. A BLAS may round differently for another."""


def empty(*shape: int) -> np.ndarray:
    """Allocate float32s. NumPy asks the system for large pages, which makes them far cheaper."""
    size = 4 * math.prod(shape)
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return np.ndarray(shape, np.float32, room, start)


NOTHING = empty(0)
"""This stands for a flat array that is not given or not wanted. None would be compiled apart."""
