"""A head's log probability and gradient: a mixture of CBs or logistics, binned or continuous.

The network's outputs have shape (rows, outputs, columns), and each row is processed in tiles. Every
step is a short loop over a tile, so that intermediate results stay in the CPU's cache.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from . import ABSENT, Grid, HeadOptions, cb, empty
from .cb import equal_bin, is_in_range, level_of
from .elementary import (
    HALF,
    ONE,
    ZERO,
    Kernel,
    are_bounded,
    clip,
    decay,
    decay_and_rise,
    exp,
    f32,
    inline,
    larger,
    log,
    loop,
    smaller,
)
from .threads import run_sharded

_TILE = 1040
"""Values per tile. Three components then take 125 kB of the CPU's cache.

With a power of 2, the rows would compete for the same cache sets.
"""


class _Bins(NamedTuple):
    """For each value of a tile, the lengths below, of and above its bin."""

    below: np.ndarray
    width: np.ndarray
    above: np.ndarray


@loop
def _find_bins(x: np.ndarray, grid: Grid, edges: np.ndarray, bins: _Bins) -> bool:
    """Write the targets' bins, and return whether all targets are valid.

    With no edges the bins are equal, and with no levels they have no width.
    """
    below, width, above = bins
    is_supported = True
    if not grid.levels:
        for i in range(len(x)):
            is_supported &= is_in_range(x[i], grid)
            below[i], width[i], above[i] = x[i], ZERO, ONE - x[i]
        return is_supported
    for i in range(len(x)):
        index, is_on_level = level_of(x[i], grid)
        is_supported &= is_on_level
        below[i], width[i], above[i] = equal_bin(index, grid)
    if is_supported and len(edges):
        for i in range(len(x)):
            first, second = _edges_around(x[i], grid)
            low, high = edges[first], edges[second]
            below[i], width[i], above[i] = low, high - low, ONE - high
    return is_supported


@inline
def _edges_around(x: f32, grid: Grid) -> tuple[np.uint32, np.uint32]:
    """Return the indices of the edges around a target, on a grid whose top is 1.

    The range is checked again, since the target may have changed and Numba checks no bounds. The
    indices are unsigned, which spares Numba's test for a negative index.
    """
    level = np.uint32(x * f32(grid.levels - 1) + HALF if is_in_range(x, grid) else ZERO)
    return level, level + np.uint32(1)


class _Logistic(NamedTuple):
    """A density or probability, as factor·exp(exponent), with its logarithm's derivatives."""

    exponent: f32
    factor: f32
    d_loc: f32
    d_log_scale: f32
    d_low: f32
    d_high: f32


@inline
def _sigmoid(z: f32, is_included: bool) -> tuple[f32, f32, f32]:
    """Return σ(z) as an exponent and a factor, and the derivative of log σ(z).

    If it is not included, σ(z) is replaced by 1.
    """
    small = decay(abs(z))
    factor = ONE / (ONE + small)
    gradient = factor * (small if z > ZERO else ONE)
    exponent = min(z, ZERO) if is_included else ZERO
    factor = factor if is_included else ONE
    gradient = gradient if is_included else ZERO
    return exponent, factor, gradient


@inline
def _logistic_bin(loc: f32, rate: f32, below: f32, width: f32, above: f32) -> _Logistic:
    """Return the censored logistic's probability of a bin, or its density if the width is 0.

    σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a − b)), of which a bin at a boundary keeps one factor. For the
    density, the last factor is the rate.
    """
    from_low = (loc - below) * rate
    to_high = (width - (loc - below)) * rate
    low_exponent, low_factor, low_gradient = _sigmoid(from_low, below > ZERO)
    high_exponent, high_factor, high_gradient = _sigmoid(to_high, above > ZERO)

    is_inner = (below > ZERO) & (above > ZERO)
    is_point = width == ZERO
    span = width * rate
    outside, inside = decay_and_rise(span)
    inner_narrowing = rate if is_point else inside
    narrowing = inner_narrowing if is_inner else ONE
    d_span = outside / narrowing if is_inner else ZERO
    d_log_rate = ONE if is_inner & is_point else span * d_span

    return _Logistic(
        exponent=low_exponent + high_exponent,
        factor=low_factor * high_factor * narrowing,
        d_loc=rate * (low_gradient - high_gradient),
        d_log_scale=-(from_low * low_gradient + to_high * high_gradient + d_log_rate),
        d_low=-rate * (low_gradient + d_span),
        d_high=rate * (high_gradient + d_span),
    )


class _Components(NamedTuple):
    """The mixture components of a tile, as arrays of shape (components, values).

    A component's probability or density is factor·exp(exponent). The others hold the derivatives
    of its logarithm: in its first and second outputs, and in the edges of the value's bin.
    """

    exponent: np.ndarray
    factor: np.ndarray
    d_first: np.ndarray
    d_second: np.ndarray
    d_low: np.ndarray
    d_high: np.ndarray


@inline
def _link(output: f32, options: HeadOptions) -> tuple[f32, f32]:
    """Return the CB's logit and its derivative. With a bend of 0 this is the identity."""
    curved = clip(output, -f32(options.bend), f32(options.bend))
    growth = exp(curved)
    shrinking = ONE / growth
    gradient = growth + shrinking if options.bend else ONE
    logit = growth - shrinking + gradient * (output - curved)
    capped = clip(logit, f32(options.low), f32(options.high))
    return capped, gradient if capped == logit else ZERO


@loop
def _cb_component(
    output: np.ndarray, options: HeadOptions, grid: Grid, bins: _Bins, out: _Components, k: int
) -> None:
    """Evaluate a CB on the tile, into row k of `out`."""
    logits = out.d_second  # free, since a CB has one output
    for i in range(len(output)):
        logits[k, i], out.d_first[k, i] = _link(output[i], options)
    if not grid.levels:
        for i in range(len(output)):
            prob = cb.density(logits[k, i], bins.below[i])
            out.exponent[k, i], out.factor[k, i] = prob.exponent, prob.factor
            out.d_first[k, i] *= prob.gradient
        return
    for i in range(len(output)):
        logit = logits[k, i]
        prob, d_width = cb.bin_probability(logit, bins.below[i], bins.width[i], bins.above[i])
        out.exponent[k, i], out.factor[k, i] = prob.exponent, prob.factor
        out.d_first[k, i] *= prob.gradient
        # The edge nearer to the mode also enters the exponent.
        out.d_low[k, i] = min(logit, ZERO) - d_width
        out.d_high[k, i] = max(logit, ZERO) + d_width


@loop
def _logistic_component(
    loc: np.ndarray,
    log_scale: np.ndarray,
    options: HeadOptions,
    grid: Grid,
    bins: _Bins,
    out: _Components,
    k: int,
) -> None:
    """Evaluate a logistic on the tile, into row k of `out`."""
    # Rescale from the data's units, so that each level is at the centre of its bin.
    step = 1 / grid.levels if grid.levels else 0.0
    shift = f32(step / 2)
    shrinking = f32(1 - step)
    stretching = f32(1 / (1 - step))
    rates = out.factor  # each rate is read before its factor overwrites it
    for i in range(len(loc)):
        clipped = clip(log_scale[i], f32(options.low), f32(options.high))
        rates[k, i] = exp(-clipped) * stretching
        fading = ONE / (ONE + abs(log_scale[i] - clipped))  # the gradient fades beyond the bounds
        out.d_second[k, i] = fading * fading
    for i in range(len(loc)):
        centre = loc[i] * shrinking + shift
        prob = _logistic_bin(centre, rates[k, i], bins.below[i], bins.width[i], bins.above[i])
        out.exponent[k, i], rates[k, i] = prob.exponent, prob.factor
        out.d_first[k, i] = prob.d_loc * shrinking
        out.d_second[k, i] *= prob.d_log_scale
        out.d_low[k, i], out.d_high[k, i] = prob.d_low, prob.d_high


class _Arrays(NamedTuple):
    """The kernel's inputs and outputs. An optional one is empty if absent."""

    outputs: np.ndarray
    x: np.ndarray
    edges: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    edge_gradients: np.ndarray
    """The gradients in each value's low edge, and then those in its high one."""


@loop
def _mix(
    components: _Components, weights: np.ndarray, sums: np.ndarray, values: np.ndarray
) -> None:
    """Mix the components. Overwrite factors with responsibilities, log weights with gradients.

    Both sums of exponentials are taken relative to their largest exponent, so neither underflows.
    """
    exponents, terms = components.exponent, components.factor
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
def _single_component(components: _Components, values: np.ndarray) -> None:
    """Like `_mix`, for a single component."""
    for i in range(len(values)):
        values[i] = components.exponent[0, i] + log(components.factor[0, i])
        components.factor[0, i] = ONE


@loop
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy as much as both hold. Numba's own assignment to a slice divides for each element."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@loop
def _weigh(responsibilities: np.ndarray, own: np.ndarray, k: int, gradients: np.ndarray) -> None:
    """Write the mixture's gradients in an output of component k."""
    for i in range(len(gradients)):
        gradients[i] = responsibilities[k, i] * own[k, i]


@loop
def _average(responsibilities: np.ndarray, own: np.ndarray, gradients: np.ndarray) -> None:
    """Write the mixture's gradients in an edge, which all components have in common."""
    _weigh(responsibilities, own, 0, gradients)
    for k in range(1, len(own)):
        for i in range(len(gradients)):
            gradients[i] += responsibilities[k, i] * own[k, i]


@Kernel
def _tiles(arrays: _Arrays, options: HeadOptions, grid: Grid, first: int, stop: int) -> bool:
    """Compute a range of tiles. Return False on unsupported input."""
    outputs, x, edges, values, gradients, edge_gradients = arrays
    count = options.components
    first_weight = 2 * count if options.is_logistic else count
    of_components = np.empty((7, count, _TILE), f32)
    components = _Components(
        of_components[0],
        of_components[1],
        of_components[2],
        of_components[3],
        of_components[4],
        of_components[5],
    )
    weights = of_components[6]
    of_values = np.empty((9, _TILE), f32)
    bins = _Bins(of_values[0], of_values[1], of_values[2])
    sums = of_values[3:]  # the six rows that `_mix` works in
    tiles_in_a_row = math.ceil(x.shape[1] / _TILE)

    for tile in range(first, stop):
        row, place = divmod(tile, tiles_in_a_row)
        span = slice(place * _TILE, (place + 1) * _TILE)
        if not _find_bins(x[row][span], grid, edges, bins):
            return False
        for number in range(outputs.shape[1]):
            if not are_bounded(outputs[row, number][span]):
                return False

        for k in range(count):
            own = outputs[row, k][span]
            if options.is_logistic:
                _logistic_component(
                    own, outputs[row, count + k][span], options, grid, bins, components, k
                )
            else:
                _cb_component(own, options, grid, bins, components, k)
            if count > 1:
                _copy(outputs[row, first_weight + k][span], weights[k])
        value = values[row][span]
        if count > 1:
            _mix(components, weights, sums, value)
        else:
            _single_component(components, value)
        if grid.levels:
            for i in range(len(value)):
                value[i] = smaller(value[i], ZERO)  # rounding may exceed 0

        if len(gradients):
            for k in range(count):
                _weigh(components.factor, components.d_first, k, gradients[row, k][span])
                if options.is_logistic:
                    _weigh(
                        components.factor, components.d_second, k, gradients[row, count + k][span]
                    )
                if count > 1:
                    _copy(weights[k], gradients[row, first_weight + k][span])
        if len(edge_gradients):
            _average(components.factor, components.d_low, edge_gradients[0, row][span])
            _average(components.factor, components.d_high, edge_gradients[1, row][span])
    return True


def log_prob(
    outputs: np.ndarray,
    x: np.ndarray,
    edges: np.ndarray | None,
    options: HeadOptions,
    grid: Grid,
    with_gradients: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the log probabilities of x, and their gradients in the outputs and the bin edges."""
    rows, columns = x.shape
    arrays = _Arrays(
        outputs,
        x,
        edges=ABSENT if edges is None else edges,
        values=empty(rows, columns),
        gradients=empty(rows if with_gradients else 0, *outputs.shape[1:]),
        edge_gradients=empty(2 if with_gradients and edges is not None else 0, rows, columns),
    )
    work = partial(_tiles, arrays, options, grid)
    tiles = rows * math.ceil(columns / _TILE)
    if not run_sharded(work, tiles, outputs.size):
        return None
    return arrays.values, arrays.gradients, arrays.edge_gradients


@Kernel
def edge_gradient(
    grid: Grid, x: np.ndarray, grad: np.ndarray, d_low: np.ndarray, d_high: np.ndarray
) -> np.ndarray:
    """Return the gradient in the edges, given `grad` in the log probabilities. Arrays are flat."""
    totals = np.zeros(grid.levels + 1)
    for i in range(len(x)):
        low, high = _edges_around(x[i], grid)
        totals[low] += grad[i] * d_low[i]
        totals[high] += grad[i] * d_high[i]
    return totals.astype(f32)
