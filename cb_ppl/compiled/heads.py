"""A head's score: a mixture of CBs or logistics, on levels or not, from the network's outputs.

Outputs have the shape (rows, outputs, columns), and are scored a tile of a row at a time. Each step
is a short loop over the tile, whose intermediate results stay in the processor's cache.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .building import kernel, loop
from .components import Scores, score_cb, score_logistic
from .elementary import ONE, ZERO, decay, f32, larger, log, smaller
from .memory import NOTHING, empty
from .options import Grid, Reading
from .reductions import are_moderate
from .sharing import Threads, all_succeed
from .targets import Cells, edges_around, find_cells

_TILE = 1040
"""The values of a tile. Three components then need 125 kB of the cache.

Rows of a power of 2 would compete for the same places in it.
"""


class _Arrays(NamedTuple):
    """What the kernel reads and writes. Those that are not given or not wanted are empty."""

    outputs: np.ndarray
    x: np.ndarray
    edges: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    edge_slopes: np.ndarray
    """The slopes in each value's low edge, and then those in its high one."""


@loop
def _mix(scores: Scores, weights: np.ndarray, sums: np.ndarray, values: np.ndarray) -> None:
    """Mix the components. Their factors become responsibilities, and the log weights slopes.

    Both sums of exponentials are taken relative to their largest exponent, so neither vanishes.
    """
    exponents, terms = scores.exponent, scores.factor
    count, size = len(weights), len(values)
    top_weight, top_term = sums[0], sums[1]
    all_weights, all_terms = sums[2], sums[3]
    per_weight, per_term = sums[4], sums[5]
    for i in range(size):
        top_weight[i] = top_term[i] = -np.inf
        all_weights[i] = all_terms[i] = ZERO
    for k in range(count):
        for i in range(size):
            top_weight[i] = larger(top_weight[i], weights[k, i])
    for k in range(count):
        for i in range(size):
            weights[k, i] -= top_weight[i]
            exponents[k, i] += weights[k, i]
            top_term[i] = larger(top_term[i], exponents[k, i])

    for k in range(count):
        for i in range(size):
            weights[k, i] = decay(-weights[k, i])
            terms[k, i] *= decay(top_term[i] - exponents[k, i])
            all_weights[i] += weights[k, i]
            all_terms[i] += terms[k, i]
    for i in range(size):
        per_weight[i], per_term[i] = ONE / all_weights[i], ONE / all_terms[i]
        values[i] = top_term[i] + log(all_terms[i] * per_weight[i])

    for k in range(count):
        for i in range(size):
            terms[k, i] *= per_term[i]
            weights[k, i] = terms[k, i] - weights[k, i] * per_weight[i]


@loop
def _take_alone(scores: Scores, values: np.ndarray) -> None:
    """Do `_mix` for a single component."""
    for i in range(len(values)):
        values[i] = scores.exponent[0, i] + log(scores.factor[0, i])
        scores.factor[0, i] = ONE


@loop
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy as much as both hold. Numba's own assignment to a slice divides for each element."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@loop
def _weigh(responsibilities: np.ndarray, own: np.ndarray, k: int, slopes: np.ndarray) -> None:
    """Write the mixture's slopes in an output of component k."""
    for i in range(len(slopes)):
        slopes[i] = responsibilities[k, i] * own[k, i]


@loop
def _average(responsibilities: np.ndarray, own: np.ndarray, slopes: np.ndarray) -> None:
    """Write the mixture's slopes in what all components share."""
    _weigh(responsibilities, own, 0, slopes)
    for k in range(1, len(own)):
        for i in range(len(slopes)):
            slopes[i] += responsibilities[k, i] * own[k, i]


@kernel
def _tiles(arrays: _Arrays, reading: Reading, grid: Grid, first: int, stop: int) -> bool:
    """Score a range of tiles. Give False at input that is not ordinary."""
    outputs, x, edges, values, slopes, edge_slopes = arrays
    count = reading.components
    first_weight = 2 * count if reading.is_logistic else count
    of_components = np.empty((7, count, _TILE), f32)
    scores = Scores(
        of_components[0],
        of_components[1],
        of_components[2],
        of_components[3],
        of_components[4],
        of_components[5],
    )
    weights = of_components[6]
    of_values = np.empty((9, _TILE), f32)
    cells = Cells(of_values[0], of_values[1], of_values[2])
    sums = of_values[3:]  # the six rows that `_mix` works in
    tiles_in_a_row = math.ceil(x.shape[1] / _TILE)

    for tile in range(first, stop):
        row, place = divmod(tile, tiles_in_a_row)
        span = slice(place * _TILE, (place + 1) * _TILE)
        if not find_cells(x[row][span], grid, edges, cells):
            return False
        for number in range(outputs.shape[1]):
            if not are_moderate(outputs[row, number][span]):
                return False

        for k in range(count):
            own = outputs[row, k][span]
            if reading.is_logistic:
                score_logistic(own, outputs[row, count + k][span], reading, grid, cells, scores, k)
            else:
                score_cb(own, reading, grid, cells, scores, k)
            if count > 1:
                _copy(outputs[row, first_weight + k][span], weights[k])
        value = values[row][span]
        if count > 1:
            _mix(scores, weights, sums, value)
        else:
            _take_alone(scores, value)
        if grid.levels:
            for i in range(len(value)):
                value[i] = smaller(value[i], ZERO)  # rounding may pass 0

        if len(slopes):
            for k in range(count):
                _weigh(scores.factor, scores.for_first, k, slopes[row, k][span])
                if reading.is_logistic:
                    _weigh(scores.factor, scores.for_second, k, slopes[row, count + k][span])
                if count > 1:
                    _copy(weights[k], slopes[row, first_weight + k][span])
        if len(edge_slopes):
            _average(scores.factor, scores.for_low, edge_slopes[0, row][span])
            _average(scores.factor, scores.for_high, edge_slopes[1, row][span])
    return True


def score(
    outputs: np.ndarray,
    x: np.ndarray,
    edges: np.ndarray | None,
    reading: Reading,
    grid: Grid,
    with_slopes: bool,
    threads: Threads,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Give the log probabilities of x, and their slopes in the outputs and in the cells' edges."""
    rows, columns = x.shape
    arrays = _Arrays(
        outputs,
        x,
        edges=NOTHING if edges is None else edges,
        values=empty(rows, columns),
        slopes=empty(rows if with_slopes else 0, *outputs.shape[1:]),
        edge_slopes=empty(2 if with_slopes and edges is not None else 0, rows, columns),
    )
    work = partial(_tiles, arrays, reading, grid)
    tiles = rows * math.ceil(columns / _TILE)
    if not all_succeed(work, tiles, outputs.size, threads):
        return None
    return arrays.values, arrays.slopes, arrays.edge_slopes


@kernel
def edge_gradient(
    grid: Grid, x: np.ndarray, grad: np.ndarray, for_low: np.ndarray, for_high: np.ndarray
) -> np.ndarray:
    """Sum for each edge its values' slopes times `grad`. The arrays are flat."""
    totals = np.zeros(grid.levels + 1)
    for i in range(len(x)):
        low, high = edges_around(x[i], grid)
        totals[low] += grad[i] * for_low[i]
        totals[high] += grad[i] * for_high[i]
    return totals.astype(f32)
