"""Adaptive grids for densities of one or two parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

ROUGH_DRAWS = 200
"""Enough draws to locate and scale a posterior."""
_BINS = 25
_DEPTH = 9
"""A grid leaves out what lies this many nats below its peak: for a normal, beyond 4.2 sd."""
_MIN_WIDTH = 1e-10
"""Here a grid stops narrowing, well before its points would round to one number."""

Range = tuple[float, float]


class Grid(NamedTuple):
    """Even bins along the last axis, with the log density at their middles, up to a constant."""

    points: np.ndarray
    log_density: np.ndarray

    @property
    def width(self) -> np.ndarray:
        return self.points[..., 1] - self.points[..., 0]

    @property
    def log_total(self) -> np.ndarray:
        return logsumexp(self.log_density, axis=-1) + np.log(self.width)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return bins, and a value within each. The grid is one row, or one for each draw."""
        bins = np.argmax(self.log_density + rng.gumbel(size=(count, _BINS)), axis=-1)
        return bins, self.points[..., 0] + self.width * (bins + rng.uniform(-0.5, 0.5, count))


def zoom(
    log_density: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> Grid:
    """Narrow each range until the mass fills half of it or more."""
    while True:
        width = (high - low) / _BINS
        points = low[..., None] + width[..., None] * (np.arange(_BINS) + 0.5)
        heights = log_density(points)
        has_mass = heights >= heights.max(axis=-1, keepdims=True) - _DEPTH
        first = np.maximum(low, np.where(has_mass, points, np.inf).min(axis=-1) - width)
        last = np.minimum(high, np.where(has_mass, points, -np.inf).max(axis=-1) + width)
        if np.all((last - first > (high - low) / 2) | (width < _MIN_WIDTH)):
            return Grid(points, heights)
        low, high = first, last


def draw_pairs(
    log_density: Callable[[np.ndarray, np.ndarray], np.ndarray],
    outer: Range,
    inner: Range,
    rng: np.random.Generator,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw two parameters. Each outer value has its own inner grid, which suits a funnel."""

    def given(values: np.ndarray) -> Grid:
        low, high = (np.full_like(values, end) for end in inner)
        return zoom(lambda points: log_density(values[:, None], points), low, high)

    marginal = zoom(lambda values: given(values).log_total, *map(np.asarray, outer))
    bins, first = marginal.draw(rng, count)
    _, second = Grid(*(field[bins] for field in given(marginal.points))).draw(rng, count)
    return first, second
