"""The paper's warp, which moves data towards binary or towards constant."""

import numpy as np


def warp(x: np.ndarray, gamma: float) -> np.ndarray:
    """Apply f_γ, which makes x binary at γ = −0.5, unchanged at 0, and all 1/2 at γ = 0.5.

    Returns:
        An array of the shape of x.

    >>> warp(np.array([0.0, 0.375, 1.0]), -0.25)
    array([0.  , 0.25, 1.  ])
    """
    if not -0.5 <= gamma <= 0.5:
        raise ValueError(f"The warp must lie in [-0.5, 0.5], not {gamma}.")
    if gamma == -0.5:
        return np.heaviside(x - 0.5, 1)
    if gamma < 0:
        return ((x + gamma) / (1 + 2 * gamma)).clip(0, 1)
    if gamma == 0:
        return x
    return gamma + (1 - 2 * gamma) * x
