"""From an array to one number. NumPy's own functions would not be vectorised here."""

import numba
import numpy as np

from .building import loop
from .elementary import MODERATE


@numba.njit(fastmath={"reassoc"})
def total(terms: np.ndarray) -> float:
    """Sum in float64. The order is left free, so that each lane of a vector keeps its own sum."""
    result = 0.0
    for i in range(len(terms)):
        result += terms[i]
    return result


@numba.njit(fastmath={"nnan", "nsz"})
def largest(numbers: np.ndarray) -> np.float32:
    """Find the largest of some numbers, none of which may be NaN."""
    result = numbers[0]
    for i in range(len(numbers)):
        result = numbers[i] if numbers[i] > result else result
    return result


@loop
def are_moderate(parameters: np.ndarray) -> bool:
    """Tell whether all parameters are of a size that the kernels serve. NaN is not."""
    result = True
    for i in range(len(parameters)):
        result &= abs(parameters[i]) <= MODERATE
    return result
