"""The random numbers behind predictions, for arrays of shape (draws, rows)."""

import numpy as np

from cb_ppl.laws import Noise


class SharedNoise(Noise):
    """The same for every row, so that no row's prediction depends on the others."""

    def __init__(self, seed: int) -> None:
        super().__init__(rng=None)
        self.seed = seed

    def uniform(
        self, purpose: int, like: np.ndarray, places: np.ndarray | None = None
    ) -> np.ndarray:
        draws, rows = like.shape
        for_each_draw = np.random.default_rng([self.seed, 1, purpose]).random((draws,))
        if places is None:
            return np.broadcast_to(for_each_draw[:, None], like.shape)
        return for_each_draw[places // rows]

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        rows = [np.random.default_rng(self.seed).beta(*row) for row in zip(a.T, b.T, strict=True)]
        return np.reshape(rows, a.shape[::-1]).T
