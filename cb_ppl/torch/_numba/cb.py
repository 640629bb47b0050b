"""The continuous Bernoulli's log probability of a value or a level, and its gradient."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from . import ABSENT, Grid, empty
from .elementary import (
    HALF,
    MAX_MAGNITUDE,
    ONE,
    ZERO,
    Kernel,
    cubic,
    decay_and_rise,
    f32,
    inline,
    log,
    loop,
    total,
)
from .threads import run_sharded

_BLOCK = 2048
"""Values per block. Each block has its own sum, so results do not depend on the thread count."""

_DISTANCE_SERIES = tuple(map(f32, (-1 / 12, 1 / 720, -1 / 30240, 1 / 1209600)))
"""The coefficients of a, a³, …: Bernoulli numbers over factorials.

Below a = 1 the next term is at most 2.1e-8.
"""


class Probability(NamedTuple):
    """A density or probability, as factor·exp(exponent), so that a mixture needs one logarithm."""

    exponent: f32
    factor: f32
    gradient: f32
    """The derivative of its logarithm in the logit."""


@inline
def is_in_range(x: f32, grid: Grid) -> np.bool_:
    """True if the target is between 0 and the grid's top, and so not NaN."""
    return (x >= ZERO) & (x <= f32(grid.top))


@inline
def level_of(x: f32, grid: Grid) -> tuple[f32, bool]:
    """Return the index of the nearest level, and whether the target is on it."""
    steps = x * f32((grid.levels - 1) / grid.top)
    index = np.rint(steps)
    return index, is_in_range(x, grid) & (abs(steps - index) <= f32(grid.slack))


@inline
def equal_bin(index: f32, grid: Grid) -> tuple[f32, f32, f32]:
    """Return the lengths below, of and above a level's bin."""
    width = f32(1 / grid.levels)
    return index * width, width, (f32(grid.levels - 1) - index) * width


@inline
def _mean_distance(a: f32) -> f32:
    """Return the mean distance from the mode, 1/a − 1/(eᵃ − 1), by a series where that cancels."""
    steep, flat = max(a, ONE), min(a, ONE)
    decay, rise = decay_and_rise(steep)
    closed = (rise - steep * decay) / (steep * rise)
    series = HALF + flat * cubic(_DISTANCE_SERIES, flat * flat)
    return series if a < ONE else closed


@inline
def _peak(a: f32, distance: f32) -> f32:
    """Return the density at the mode, from the mean distance."""
    return ONE + a * (ONE - distance)


@inline
def density(logit: f32, x: f32) -> Probability:
    a = abs(logit)
    distance = _mean_distance(a)
    gap = ONE - x if logit > ZERO else x
    gradient = distance - gap if logit > ZERO else gap - distance
    return Probability(-a * gap, _peak(a, distance), gradient)


@inline
def bin_probability(logit: f32, below: f32, width: f32, above: f32) -> tuple[Probability, f32]:
    """Return a bin's probability, and the derivative of its logarithm in the width.

    Within the bin, the distribution is a CB with logit η·width.
    """
    a = abs(logit)
    distance, distance_within = _mean_distance(a), _mean_distance(a * width)
    factor = width * _peak(a, distance) / _peak(a * width, distance_within)
    gap = above if logit > ZERO else below
    excess = gap + width * distance_within - distance
    prob = Probability(-a * gap, factor, -excess if logit > ZERO else excess)
    return prob, ONE / width - a * distance_within


class _Arrays(NamedTuple):
    """The kernel's flat inputs and outputs. An output that is not needed is empty."""

    logits: np.ndarray
    x: np.ndarray
    values: np.ndarray
    gradients: np.ndarray


@loop
def _densities(arrays: _Arrays, grid: Grid, scale: f32) -> bool:
    """Write the log densities and scaled gradients. Return False on unsupported input."""
    logits, x, values, gradients = arrays
    is_supported = True
    for i in range(len(logits)):
        is_supported &= is_in_range(x[i], grid) & (abs(logits[i]) <= MAX_MAGNITUDE)
        prob = density(logits[i], x[i])
        value = prob.exponent + log(prob.factor)
        values[i], gradients[i] = value, scale * prob.gradient
    return is_supported


@loop
def _levels(arrays: _Arrays, grid: Grid, scale: f32) -> bool:
    """Like `_densities`, for the log probabilities of levels."""
    logits, x, values, gradients = arrays
    is_supported = True
    for i in range(len(logits)):
        index, is_on_level = level_of(x[i], grid)
        is_supported &= is_on_level & (abs(logits[i]) <= MAX_MAGNITUDE)
        below, width, above = equal_bin(index, grid)
        prob, _ = bin_probability(logits[i], below, width, above)
        value = min(prob.exponent + log(prob.factor), ZERO)  # rounding may exceed 0
        values[i], gradients[i] = value, scale * prob.gradient
    return is_supported


@Kernel
def _blocks(
    arrays: _Arrays, grid: Grid, scale: float, totals: np.ndarray, first: int, stop: int
) -> bool:
    """Compute a range of blocks and the sum of each. Return False on unsupported input."""
    scratch = np.empty((2, _BLOCK), f32)
    for block in range(first, stop):
        span = slice(block * _BLOCK, (block + 1) * _BLOCK)
        values = arrays.values[span] if len(arrays.values) else scratch[0]
        gradients = arrays.gradients[span] if len(arrays.gradients) else scratch[1]
        part = _Arrays(arrays.logits[span], arrays.x[span], values, gradients)
        if grid.levels:
            is_supported = _levels(part, grid, f32(scale))
        else:
            is_supported = _densities(part, grid, f32(scale))
        if not is_supported:
            return False
        totals[block] = total(values[: len(part.x)])
    return True


def log_prob(
    logits: np.ndarray, x: np.ndarray, grid: Grid, scale: float | None, with_gradients: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the log probabilities of flat arrays, or their scaled sum, and the gradients."""
    size = len(logits)
    values = empty(size) if scale is None else ABSENT
    gradients = empty(size) if with_gradients else ABSENT
    totals = np.empty(math.ceil(size / _BLOCK))
    arrays = _Arrays(logits, x, values, gradients)
    work = partial(_blocks, arrays, grid, 1.0 if scale is None else scale, totals)
    if not run_sharded(work, len(totals), size):
        return None
    if scale is not None:
        values = np.array(scale * totals.sum(), f32)
    return values, gradients
