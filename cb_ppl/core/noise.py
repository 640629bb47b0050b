"""Random numbers from a NumPy generator."""

import numpy as np

from .arrays import Array
from .base import Noise
from .cobin import mean_of_draws


class NumPyNoise(Noise):
    # The annotation is quoted, since evaluating it would load `numpy.random`.
    def __init__(self, rng: "np.random.Generator | np.random.RandomState") -> None:
        self.rng = rng

    def uniform(self, purpose: int, like: Array, places: Array | None = None) -> Array:
        return self.rng.random(like.shape if places is None else places.shape)

    def beta(self, a: Array, b: Array) -> Array:
        return self.rng.beta(a, b)

    def cobin(self, order: Array, logits: Array, max_order: int) -> Array:
        return mean_of_draws(self, order, logits)
