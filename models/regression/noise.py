"""The random numbers behind draws of the response, for arrays of shape (draws, rows)."""

import numpy as np


class Noise:
    """Independent for every row."""

    def __init__(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def uniform(self, purpose: int, draws: np.ndarray) -> np.ndarray:
        """One number for each entry of `draws`, which says what draw it belongs to."""
        return self.rng.random(draws.shape)

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.rng.beta(a, b)


class SharedNoise(Noise):
    """The same for every row, so that no row's prediction depends on the others."""

    def uniform(self, purpose: int, draws: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 1, purpose])
        return rng.random(draws.max(initial=0) + 1)[draws]

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        rows = [np.random.default_rng(self.seed).beta(*row) for row in zip(a.T, b.T, strict=True)]
        return np.reshape(rows, a.shape[::-1]).T


def draw_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.arange(shape[0])[:, None], shape)
