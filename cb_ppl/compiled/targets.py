"""Reading and checking the values that a kernel scores."""

from typing import NamedTuple

import numpy as np

from .building import inline, loop
from .elementary import HALF, ONE, ZERO, f32
from .options import Grid


@inline
def is_in_range(x: f32, grid: Grid) -> np.bool_:
    """Tell whether a target lies from 0 to the grid's top. NaN does not."""
    return (x >= ZERO) & (x <= f32(grid.top))


@inline
def level_of(x: f32, grid: Grid) -> tuple[f32, bool]:
    """Give the number of a target's level, and whether it lies on that level."""
    steps = x * f32((grid.levels - 1) / grid.top)
    index = np.rint(steps)
    return index, is_in_range(x, grid) & (abs(steps - index) <= f32(grid.slack))


@inline
def equal_cell(index: f32, grid: Grid) -> tuple[f32, f32, f32]:
    """Give the lengths below, of and above a level's cell."""
    width = f32(1 / grid.levels)
    return index * width, width, (f32(grid.levels - 1) - index) * width


class Cells(NamedTuple):
    """For each value of a tile, the lengths below, of and above its cell."""

    below: np.ndarray
    width: np.ndarray
    above: np.ndarray


@loop
def find_cells(x: np.ndarray, grid: Grid, edges: np.ndarray, cells: Cells) -> bool:
    """Write the targets' cells, and tell whether all targets are right.

    With no edges the cells are equal, and with no levels they have no width.
    """
    below, width, above = cells
    is_ordinary = True
    if not grid.levels:
        for i in range(len(x)):
            is_ordinary &= is_in_range(x[i], grid)
            below[i], width[i], above[i] = x[i], ZERO, ONE - x[i]
        return is_ordinary
    for i in range(len(x)):
        index, is_on_level = level_of(x[i], grid)
        is_ordinary &= is_on_level
        below[i], width[i], above[i] = equal_cell(index, grid)
    if is_ordinary and len(edges):
        for i in range(len(x)):
            first, second = edges_around(x[i], grid)
            low, high = edges[first], edges[second]
            below[i], width[i], above[i] = low, high - low, ONE - high
    return is_ordinary


@inline
def edges_around(x: f32, grid: Grid) -> tuple[np.uint32, np.uint32]:
    """Give the places of the edges around a target, on a grid whose top is 1.

    It is checked where it is read, since it may have changed since any earlier check. The places
    are unsigned, since Numba would test a signed index for a minus.
    """
    level = np.uint32(x * f32(grid.levels - 1) + HALF if is_in_range(x, grid) else ZERO)
    return level, level + np.uint32(1)
