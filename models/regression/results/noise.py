"""The random numbers behind predictions, for arrays of shape (draws, rows)."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cb_ppl.core.base import Noise
from cb_ppl.core.cobin import mean_of_draws

_SQUEEZE = 0.0331
"""Marsaglia and Tsang (2000) accept u < 1 − 0.0331·z⁴ at any shape, which is 92% of proposals."""


class Stream(IntEnum):
    """The number that follows the seed, so that each use has random numbers of its own."""

    UNIFORMS = 1
    UNSEEN_EFFECTS = 2
    PROPOSALS = 3
    SMALL_SHAPES = 4
    BEYOND_THE_DATA = 5


class _Proposals(NamedTuple):
    """The numbers of one proposal for each draw, as columns."""

    normal: np.ndarray
    log_uniform: np.ndarray
    doubtful: np.ndarray
    """The draws at which the shape decides whether the proposal is accepted."""


class SharedNoise(Noise):
    """Every row gets the same numbers, so that no row's prediction depends on the others."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        # A prediction asks for the same numbers again with every few rows.
        self._uniforms = lru_cache(None)(self._draw_uniforms)
        self._proposals = lru_cache(None)(self._draw_proposals)

    def _draw_uniforms(self, draws: int, *key: int) -> np.ndarray:
        return np.random.default_rng([self.seed, *key]).random(draws)

    def _draw_proposals(self, draws: int, side: int, attempt: int) -> _Proposals:
        rng = np.random.default_rng([self.seed, Stream.PROPOSALS, side, attempt])
        normal = rng.standard_normal((draws, 1))
        uniform = 1 - rng.random((draws, 1))  # never 0, so it has a logarithm
        doubtful = np.flatnonzero(uniform >= 1 - _SQUEEZE * normal**4)
        return _Proposals(normal, np.log(uniform), doubtful)

    def uniform(
        self, purpose: int, like: np.ndarray, places: np.ndarray | None = None
    ) -> np.ndarray:
        draws, rows = like.shape
        for_each_draw = self._uniforms(draws, Stream.UNIFORMS, purpose)
        if places is None:
            return np.broadcast_to(for_each_draw[:, None], like.shape)
        return for_each_draw[places // rows]

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Draw exactly, as Gₐ/(Gₐ + G_b) of two gammas. Shared numbers make them cheap."""
        first, first_log_power = self._gamma(a, side=0)
        second, second_log_power = self._gamma(b, side=1)
        # Either power may underflow, so only their ratio is formed.
        with np.errstate(over="ignore"):
            return first / (first + second * np.exp(second_log_power - first_log_power))

    def cobin(self, order: np.ndarray, logits: np.ndarray, max_order: int) -> np.ndarray:
        return mean_of_draws(self, order, logits)

    def _gamma(self, shape: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray | float]:
        """Draw gammas, as a factor and a power's logarithm: below 1, Gₐ is Gₐ₊₁·u^(1/a)."""
        is_small = shape < 1
        if not is_small.any():
            return self._gamma_from_1(shape, side), 0.0
        log_uniform = np.log1p(-self._uniforms(len(shape), Stream.SMALL_SHAPES, side))[:, None]
        return self._gamma_from_1(shape + is_small, side), is_small * (log_uniform / shape)

    def _gamma_from_1(self, shape: np.ndarray, side: int) -> np.ndarray:
        """Draw gammas of shapes from 1, by Marsaglia and Tsang's rejection of a cubed normal."""
        scale = shape - 1 / 3
        first = self._proposals(len(shape), side, 0)
        cubes = _cubes(scale, first.normal)
        # What the least shape accepts, every larger one does.
        least = scale.min(keepdims=True)
        doubtful = first.doubtful
        normal, log_uniform = first.normal[doubtful], first.log_uniform[doubtful]
        of_least = _cubes(np.broadcast_to(least, normal.shape), normal)
        doubtful = doubtful[_is_refused(least, of_least, normal, log_uniform)[:, 0]]
        refused = _is_refused(
            scale[doubtful], cubes[doubtful], first.normal[doubtful], first.log_uniform[doubtful]
        )
        draws, rows = np.nonzero(refused)
        draws = doubtful[draws]
        attempt = 0
        while len(draws):
            attempt += 1
            again = self._proposals(len(shape), side, attempt)
            normal, log_uniform = again.normal[draws, 0], again.log_uniform[draws, 0]
            proposed = _cubes(scale[draws, rows], normal)
            cubes[draws, rows] = proposed
            refused = _is_refused(scale[draws, rows], proposed, normal, log_uniform)
            draws, rows = draws[refused], rows[refused]
        return scale * cubes


def _cubes(scale: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Compute (1 + normal / (3·√scale))³. The proposal is the scale times that."""
    root = np.sqrt(scale)
    np.divide(normal / 3, root, out=root)  # in place, since this is the hottest loop
    root += 1
    root *= np.square(root)
    return root


def _is_refused(
    scale: np.ndarray, cubes: np.ndarray, normal: np.ndarray, log_uniform: np.ndarray
) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = normal**2 / 2 + scale * (1 - cubes + np.log(cubes))
    return (cubes <= 0) | (log_uniform > log_ratio)
