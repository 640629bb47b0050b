"""Coordinates in which NUTS moves. Known scales spare it the work of learning them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace

_REACH = 1.5
"""Chains start within so many scales of the centre: apart enough for R-hat, and in the bulk."""


@dataclass(frozen=True)
class Scaled:
    """Each site's free coordinates are its centre plus its scale times a part of z."""

    centres: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]

    @classmethod
    def of(cls, dtype: np.dtype, **sites: tuple[Array, Array]) -> Self:
        """Take a centre and a scale for each site, which broadcast with each other."""
        centres = {}
        scales = {}
        for name, pair in sites.items():
            centre, scale = np.broadcast_arrays(*pair)
            centres[name] = np.array(centre, dtype)
            scales[name] = np.array(scale, dtype)
        return cls(centres, scales)

    def starts(self, chains: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw a z for each chain."""
        dtype = next(iter(self.centres.values())).dtype
        size = sum(map(np.size, self.centres.values()))
        return list(rng.uniform(-_REACH, _REACH, (chains, size)).astype(dtype))

    def __call__(self, z: Array) -> tuple[dict[str, Array], float]:
        """Give the sites' free values. The log Jacobian is constant, so 0 serves."""
        free = {}
        used = 0
        for name, centre in self.centres.items():
            size = math.prod(centre.shape)
            part = namespace(z).reshape(z[..., used : used + size], (*z.shape[:-1], *centre.shape))
            free[name] = centre + self.scales[name] * part
            used += size
        return free, 0.0
