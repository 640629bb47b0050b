"""The continuous Bernoulli's score of a value or a level."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .building import inline, kernel, loop
from .elementary import HALF, MODERATE, ONE, ZERO, cubic, decay_and_rise, f32, log
from .memory import NOTHING, empty
from .options import Grid
from .reductions import total
from .sharing import Threads, all_succeed
from .targets import equal_cell, is_in_range, level_of

_BLOCK = 2048
"""The values of a block. Each has its own sum, so the number of threads changes no digit."""

_DISTANCE_SERIES = tuple(map(f32, (-1 / 12, 1 / 720, -1 / 30240, 1 / 1209600)))
"""The coefficients of a, a³, …: Bernoulli numbers over factorials.

Below a = 1 the next term is at most 2.1e-8.
"""


class Score(NamedTuple):
    """A density or probability, as factor·exp(exponent), so that a mixture needs one logarithm."""

    exponent: f32
    factor: f32
    slope: f32
    """The derivative of its logarithm in the logit."""


@inline
def mean_distance(a: f32) -> f32:
    """Give the mean distance from the peak, 1/a − 1/(eᵃ − 1), or its series where that cancels."""
    steep, flat = max(a, ONE), min(a, ONE)
    decay, rise = decay_and_rise(steep)
    closed = (rise - steep * decay) / (steep * rise)
    series = HALF + flat * cubic(_DISTANCE_SERIES, flat * flat)
    return series if a < ONE else closed


@inline
def _peak(a: f32, distance: f32) -> f32:
    """Give the density at its peak, from the mean distance."""
    return ONE + a * (ONE - distance)


@inline
def density(logit: f32, x: f32) -> Score:
    a = abs(logit)
    distance = mean_distance(a)
    gap = ONE - x if logit > ZERO else x
    slope = distance - gap if logit > ZERO else gap - distance
    return Score(-a * gap, _peak(a, distance), slope)


@inline
def cell(logit: f32, below: f32, width: f32, above: f32) -> tuple[Score, f32]:
    """Score a cell, and give the logarithm's slope in its width. Within it the logit is η·width."""
    a = abs(logit)
    distance, distance_within = mean_distance(a), mean_distance(a * width)
    share = width * _peak(a, distance) / _peak(a * width, distance_within)
    gap = above if logit > ZERO else below
    excess = gap + width * distance_within - distance
    score = Score(-a * gap, share, -excess if logit > ZERO else excess)
    return score, ONE / width - a * distance_within


class _Arrays(NamedTuple):
    """What the kernel reads and writes. They are flat, and a result that is not wanted is empty."""

    logits: np.ndarray
    x: np.ndarray
    values: np.ndarray
    slopes: np.ndarray


@loop
def _densities(arrays: _Arrays, grid: Grid, scale: f32) -> bool:
    """Write the log densities and their scaled slopes, and tell whether all input is ordinary."""
    logits, x, values, slopes = arrays
    is_ordinary = True
    for i in range(len(logits)):
        is_ordinary &= is_in_range(x[i], grid) & (abs(logits[i]) <= MODERATE)
        score = density(logits[i], x[i])
        value = score.exponent + log(score.factor)
        values[i], slopes[i] = value, scale * score.slope
    return is_ordinary


@loop
def _levels(arrays: _Arrays, grid: Grid, scale: f32) -> bool:
    """Do `_densities` for the log probabilities of levels."""
    logits, x, values, slopes = arrays
    is_ordinary = True
    for i in range(len(logits)):
        index, is_on_level = level_of(x[i], grid)
        is_ordinary &= is_on_level & (abs(logits[i]) <= MODERATE)
        below, width, above = equal_cell(index, grid)
        score, _ = cell(logits[i], below, width, above)
        value = min(score.exponent + log(score.factor), ZERO)  # rounding may pass 0
        values[i], slopes[i] = value, scale * score.slope
    return is_ordinary


@kernel
def _blocks(
    arrays: _Arrays, grid: Grid, scale: float, totals: np.ndarray, first: int, stop: int
) -> bool:
    """Score a range of blocks, and keep each one's sum.

    Give False at input that is not ordinary.
    """
    unwanted = np.empty((2, _BLOCK), f32)
    for block in range(first, stop):
        span = slice(block * _BLOCK, (block + 1) * _BLOCK)
        values = arrays.values[span] if len(arrays.values) else unwanted[0]
        slopes = arrays.slopes[span] if len(arrays.slopes) else unwanted[1]
        part = _Arrays(arrays.logits[span], arrays.x[span], values, slopes)
        if grid.levels:
            is_ordinary = _levels(part, grid, f32(scale))
        else:
            is_ordinary = _densities(part, grid, f32(scale))
        if not is_ordinary:
            return False
        totals[block] = total(values[: len(part.x)])
    return True


def score(
    logits: np.ndarray,
    x: np.ndarray,
    grid: Grid,
    scale: float | None,
    with_slopes: bool,
    threads: Threads,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Give the log probabilities of flat arrays, or their sum times a scale, and the slopes."""
    size = len(logits)
    values = empty(size) if scale is None else NOTHING
    slopes = empty(size) if with_slopes else NOTHING
    totals = np.empty(math.ceil(size / _BLOCK))
    arrays = _Arrays(logits, x, values, slopes)
    work = partial(_blocks, arrays, grid, 1.0 if scale is None else scale, totals)
    if not all_succeed(work, len(totals), size, threads):
        return None
    if scale is not None:
        values = np.array(scale * totals.sum(), f32)
    return values, slopes
