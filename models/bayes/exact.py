"""The conjugate posterior in NumPy, which needs no back end."""

import numpy as np

from cb_ppl.core import cbeta, cbeta_quantiles
from cb_ppl.core.arrays import Array, floats

Prior = tuple[float, float, float]
"""The α, β and ν of a C-Beta."""

_LEAST_UNIFORM = 2**-53
"""The quantile of 0 is −∞. This is as far from 0 as the largest uniform number is from 1."""
_QUANTILES_AT_ONCE = 2048
"""Each takes a row of quadrature nodes, so more would only fill the memory."""


def tabulate(*parameters: Array) -> cbeta.Table:
    """Integrate the C-Betas of these α, β and ν, in float64."""
    alpha, beta, nu = np.broadcast_arrays(*floats(*map(np.float64, parameters)))
    with np.errstate(over="ignore"):
        return cbeta.tabulate(alpha, beta, nu, plain=True)


def posterior(prior: Prior, x: np.ndarray) -> cbeta.Table:
    """Update the prior on each column of x."""
    alpha, beta, nu = prior
    ones = x.sum(axis=0, dtype=float)
    zeros = (1 - x).sum(axis=0, dtype=float)
    return tabulate(alpha + ones, beta + zeros, nu + len(x))


def draw(table: cbeta.Table, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw so many logits from each C-Beta."""
    u = rng.uniform(_LEAST_UNIFORM, 1, (count, *table.log_normalizer.shape))
    parts = np.array_split(u, min(count, u.size // _QUANTILES_AT_ONCE + 1))
    return np.concatenate([cbeta_quantiles.icdf(table, part) for part in parts])
