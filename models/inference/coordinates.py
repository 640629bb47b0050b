"""Coordinates in which NUTS moves. Known scales spare it the work of learning them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace


@dataclass(frozen=True)
class Scaled:
    """Each site's free coordinates are its centre plus its scale times a part of z."""

    centres: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]

    @classmethod
    def of(cls, dtype: np.dtype, **sites: tuple[Array, Array]) -> Self:
        pairs = {name: np.array(np.broadcast_arrays(*pair), dtype) for name, pair in sites.items()}
        return cls(*({name: np.array(pair[i]) for name, pair in pairs.items()} for i in (0, 1)))

    def starts(self, chains: int, rng: np.random.Generator) -> list[np.ndarray]:
        dtype = next(iter(self.centres.values())).dtype
        size = sum(map(np.size, self.centres.values()))
        return list(rng.uniform(-1.5, 1.5, (chains, size)).astype(dtype))

    def __call__(self, z: Array) -> tuple[dict[str, Array], float]:
        free, used = {}, 0
        for name, centre in self.centres.items():
            size = int(np.prod(centre.shape))
            part = namespace(z).reshape(z[..., used : used + size], (*z.shape[:-1], *centre.shape))
            free[name], used = centre + self.scales[name] * part, used + size
        return free, 0.0
