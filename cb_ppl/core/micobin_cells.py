"""Micobin's probability of a cell, by quadrature on nodes that depend on the cell alone.

Order 1 has a closed form. Wherever a higher order adds anything to it, its density changes no
faster than a bell of sd 1/√k in the logit of y. So one grid, even in that logit, serves every η,
and the nodes' tables are made once.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple

import numpy as np

from . import cells, cobin
from .arrays import (
    Array,
    add_at,
    broadcast_shapes,
    capped_log_prob,
    clamp,
    indices,
    is_constant,
    like,
    namespace,
    to_numpy,
    untraced,
)
from .quadrature import panels

_NODES = 12
"""The nodes of a panel. They are exact for a polynomial of degree 23."""
_PANEL_SDS = 6
"""A panel is about so many of the narrowest bell's standard deviations wide."""
_SPARE_ORDERS = 30
"""These are added to the largest order, so that a low one does not make the grid coarse."""
_KINKED = 9
"""Panels break at the knots of the orders up to this. Higher orders are smoother at theirs."""
_REACH = 19
"""The grid runs to e^−19 from each end, which covers |η| up to 1e7."""


@untraced
@cache
def _grid(max_order: int, reach: int) -> np.ndarray:
    """Place edges from 0 to 1/2, among them the knots of the low orders."""
    steps = math.ceil(reach * math.sqrt(max_order + _SPARE_ORDERS) / _PANEL_SDS)
    even_in_logit = 1 / (1 + np.exp(np.linspace(0, reach, steps)))
    kinked_orders = range(2, min(max_order, _KINKED) + 1)
    knots = [j / k for k in kinked_orders for j in range(1, k // 2 + 1)]
    return np.unique([0, *even_in_logit, *knots])


class Panels(NamedTuple):
    """The parts of some cells, one after the other, as distances from the nearer end."""

    cell: Array
    """The number of the cell that each part belongs to."""
    side: Array
    """1 for a part below 1/2, and −1 for one above."""
    nodes: Array
    weights: Array


def cover(low: Array, high: Array, max_order: int, reach: int = _REACH) -> Panels:
    """Cut cells, given as vectors of edges, along the grid.

    Only where those can be read are the empty parts left out.
    """
    example = low
    constant = is_constant(low) and is_constant(high)
    if constant:
        low, high = to_numpy(low).astype(float), to_numpy(high).astype(float)
    xp = namespace(low)
    grid = like(_grid(max_order, reach), low)
    # The first axis holds the cells as seen from 0, and as seen from 1.
    near = xp.stack([low, 1 - high])[..., None]
    far = xp.stack([high, 1 - low])[..., None]
    edges = xp.where(grid <= near, near, xp.where(grid >= far, far, grid))
    starts, ends = (clamp(part, high=0.5) for part in (edges[..., :-1], edges[..., 1:]))
    if constant:
        side, cell, part = np.nonzero(ends > starts)
    else:
        side, cell, part = np.indices(tuple(map(int, starts.shape))).reshape(3, -1)
    nodes, weights = panels(starts[side, cell, part], ends[side, cell, part], _NODES)
    nodes = xp.where(nodes > 0, nodes, 0.25)  # an empty part at an end gets a harmless place
    if constant:
        nodes, weights = like(nodes, example), like(weights, example)
    signs = like(1 - 2 * side, example)[:, None]
    return Panels(indices(cell, example), signs, nodes, weights)


def log_cells(
    logits: Array, dispersion: Array, cell: cells.Cell, parts: Panels, series: cobin.Series
) -> Array:
    """Score cells along the last axis, given their `cover` and its nodes' series."""
    xp = namespace(logits)
    empty = cell.width <= 0
    single = cells.log_prob(logits, cell._replace(width=xp.where(empty, 1.0, cell.width)))
    at_nodes = (x[..., parts.cell, None] for x in xp.broadcast_arrays(logits, dispersion, single))
    node_logits, node_dispersion, reference = at_nodes
    first, higher = cobin.micobin_terms(
        parts.side * node_logits, node_dispersion, parts.nodes, series
    )
    # Measured against order 1's probability, the other orders' can neither overflow nor vanish.
    shares = xp.sum(parts.weights * xp.exp(first - reference) * higher, axis=-1)
    total = single + xp.log1p(add_at(shares, parts.cell, single.shape[-1]))
    total = total - cobin.log_order_total(dispersion, series.orders)
    return xp.where(empty, -xp.inf, capped_log_prob(total))


def log_interval(
    logits: Array,
    dispersion: Array,
    low: Array,
    high: Array,
    max_order: int,
    constants: Callable[[object], AbstractContextManager[object]],
    compiled: Callable[[Callable[..., Array]], Callable[..., Array]],
) -> Array:
    """Give log P(low ≤ Y ≤ high).

    `constants` and `compiled` are the `Library`'s ways to save work.
    """
    xp = namespace(logits)
    shape = broadcast_shapes(*(x.shape for x in (logits, dispersion, low, high)))
    sizes = broadcast_shapes(low.shape, high.shape, (1,) * len(shape))
    # The axes along which cells differ go last, and become one.
    axes = tuple(sorted(range(len(shape)), key=lambda axis: sizes[axis] != 1))
    shared = [shape[axis] for axis in axes if sizes[axis] == 1]

    def by_cell(x: Array) -> Array:
        moved = xp.permute_dims(xp.broadcast_to(x, shape), axes)
        return xp.reshape(moved, (*shared, math.prod(sizes)))

    with constants((low, high)):
        low, high = (xp.reshape(xp.broadcast_to(x, sizes), (-1,)) for x in (low, high))
        parts = cover(low, high, max_order)
        series = cobin.micobin_series(parts.nodes, max_order)
    cell = cells.Cell.between(low, high)
    flat = compiled(log_cells)(by_cell(logits), by_cell(dispersion), cell, parts, series)
    moved = xp.reshape(flat, tuple(shape[axis] for axis in axes))
    original_order = tuple(axes.index(axis) for axis in range(len(axes)))
    return xp.permute_dims(moved, original_order)
