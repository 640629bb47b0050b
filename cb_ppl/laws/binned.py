"""Any law, seen only by the cell that its value falls in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ..core import cells
from ..core.arrays import (
    Array,
    broadcast_shapes,
    clamp,
    contiguous,
    counting,
    floats,
    indices,
    is_constant,
    is_double,
    move_axis,
    namespace,
    repeat,
    size_of,
    take_last,
)
from ..core.cells import Cell
from ..core.interpolation import KNOTS, along_logits
from .base import Law
from .cb import CB
from .logistic import Logistic
from .noise import Noise

_CELLS_AT_ONCE = 2**16
"""So many cells make one block of a sum over all cells. Each may need a few hundred nodes."""


@dataclass(frozen=True)
class Binned(Law):
    """The law of the cell's index."""

    base: Law
    count: int
    """The number of cells."""
    edges: Array | None = None
    """They run from 0 to 1 along the last axis. None stands for equal cells."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.base.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        own = () if self.edges is None else self.edges.shape[:-1]
        return broadcast_shapes(self.base.shape, own)

    @property
    def top(self) -> int:
        return self.count - 1

    @property
    def masses_at_ends(self) -> tuple[bool, bool]:
        return True, True

    @property
    def _shares_its_edges(self) -> bool:
        return self.edges is None or size_of(self.edges.shape[:-1]) == 1

    def _log_prob_of_each(self, index: Array) -> Array:
        """Score each index by its own cell, even where several share one."""
        if self.edges is None and isinstance(self.base, CB):
            logits, index = floats(self.base.logits, index)
            return self.library.cb_log_level(logits, index, self.count)
        with self.library.constants((index, self.edges)):
            if self.edges is None:
                cell = Cell.of_index(index, self.count)
            else:
                cell = Cell.between(_pick(self.edges, index), _pick(self.edges, index + 1))
        return self.base.log_cell(cell)

    def _first_indices(self, count: int) -> Array:
        """Give 0 … count − 1 along an axis before all of the parameters'."""
        with self.library.constants(()):
            first = counting(count, self.example)
            return namespace(first).reshape(first, (-1, *[1] * len(self.shape)))

    def log_prob(self, x: Array) -> Array:
        with self.library.constants(x):
            _, index = floats(self.example, x)
        # Quadrature is costly, so where values share their law each cell is integrated once.
        is_shared = self.count * size_of(self.base.shape) < size_of(index.shape)
        is_costly = self.base.has_tables and not is_constant(index)
        if isinstance(self.base, CB) or not (is_shared or is_costly):
            return self._log_prob_of_each(index)
        every = self._log_prob_of_each(self._first_indices(self.count))
        return _pick(move_axis(every, 0, -1), index)

    def _expectation(self, function: Callable[[Array], Array]) -> Array:
        """Take the expectation of a function of the index."""
        xp = namespace(self.example)

        def terms(index: Array) -> Array:
            probs = xp.exp(self._log_prob_of_each(index))
            return probs * function(index)

        return self._sum(terms, self.count)

    def _mean_from_tails(self, base: Logistic) -> Array:
        """Sum P(index > k) over k. A logistic's tail costs a fraction of what its cell does."""

        def tail(index: Array) -> Array:
            edge = (index + 1) / self.count if self.edges is None else _pick(self.edges, index + 1)
            return base.survival(edge)

        return self._sum(tail, self.count - 1)

    def _sum(self, terms: Callable[[Array], Array], count: int) -> Array:
        """Add the terms of the first `count` indices, a block of them at a time."""
        xp = namespace(self.example)
        fitting = _CELLS_AT_ONCE // max(1, size_of(self.shape))
        block = int(min(max(fitting, 1), count))
        if self.base.has_tables:
            block = count  # JAX would trace the cells of a loop, which makes tables costly

        def add_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
            previous, total = state
            index = previous + block
            exists = index < count  # the last block may run past the end
            safe_index = xp.where(exists, index, 0.0)
            added = xp.where(exists, terms(safe_index), 0.0)
            return index, total + xp.sum(added, axis=0)

        first = self._first_indices(block)
        total = xp.sum(terms(first), axis=0)
        if block == count:
            return total
        blocks = math.ceil(count / block)
        _, total = repeat(blocks - 1, add_next, (first, total))
        return total

    def _tabulated(self, moment: Literal["mean", "variance"]) -> Array | None:
        """Interpolate a moment along the logit, for many CBs on the same cells.

        Otherwise give None.
        """
        base = self.base
        is_many = isinstance(base, CB) and size_of(base.shape) > 2 * KNOTS
        if not (is_many and self._shares_its_edges) or is_double(self.example):
            return None
        edges = namespace(self.edges).reshape(self.edges, (-1,))

        def at(logits: Array) -> Array:
            return getattr(replace(self, base=CB(logits), edges=edges), moment)

        return along_logits(at, self.parameters[0])

    @property
    def mean(self) -> Array:
        if self.edges is None and isinstance(self.base, CB):
            return cells.index_moments(self.base.logits, self.count)[0]
        tabulated = self._tabulated("mean")
        if tabulated is not None:
            return tabulated
        if isinstance(self.base, Logistic) and self.count > 1:
            return self._mean_from_tails(self.base)
        return self._expectation(lambda index: index)

    @property
    def variance(self) -> Array:
        if self.edges is None and isinstance(self.base, CB):
            return cells.index_moments(self.base.logits, self.count)[1]
        tabulated = self._tabulated("variance")
        if tabulated is not None:
            return tabulated
        mean = self.mean
        return self._expectation(lambda index: (index - mean) ** 2)

    def index_of(self, x: Array) -> Array:
        """Find the cell that each value falls in, as an integer."""
        xp = namespace(x)
        if self.edges is None:
            return indices(clamp(xp.floor(x * self.count), 0, self.count - 1), x)
        if self._shares_its_edges:
            inner_edges = xp.reshape(self.edges, (-1,))[1:-1]
            return xp.searchsorted(inner_edges, x, side="right")
        passed = x[..., None] >= self.edges[..., 1:-1]
        return xp.sum(indices(passed, x), axis=-1)

    def draw(self, noise: Noise) -> Array:
        """Draw indices, as floats. The base must have the whole shape."""
        x = contiguous(self.base.draw(noise))
        return namespace(x).astype(self.index_of(x), x.dtype)


def _pick(rows: Array, index: Array) -> Array:
    """Take rows[..., index], for an index of floats."""
    rows, index = floats(rows, index)
    return take_last(rows, indices(clamp(index, 0, rows.shape[-1] - 1), rows))
