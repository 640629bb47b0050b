"""The conjugate posterior in NumPy, which needs no back end."""

from typing import Any

import numpy as np

from cb_ppl.core import cbeta, cbeta_quantiles
from cb_ppl.core.arrays import floats

Prior = tuple[float, float, float]


def tabulate(*parameters: Any) -> cbeta.Table:
    alpha, beta, nu = np.broadcast_arrays(*floats(*map(np.float64, parameters)))
    with np.errstate(over="ignore"):
        return cbeta.tabulate(alpha, beta, nu, plain=True)


def posterior(prior: Prior, x: np.ndarray) -> cbeta.Table:
    ones, zeros = x.sum(axis=0, dtype=float), (1 - x).sum(axis=0, dtype=float)
    return tabulate(prior[0] + ones, prior[1] + zeros, prior[2] + len(x))


def draw(table: cbeta.Table, rng: np.random.Generator, count: int) -> np.ndarray:
    u = rng.uniform(2**-53, 1, (count, *table.log_normalizer.shape))
    parts = np.array_split(u, min(count, u.size // 2048 + 1))
    return np.concatenate([cbeta_quantiles.icdf(table, part) for part in parts])
