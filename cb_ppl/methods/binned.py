"""The methods of `Binned`: a law on [0, 1], seen only by the cell that its value falls in."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ..core import cells
from ..core.arrays import Array, clamp, floats, indices, is_traced, like, move_axis, namespace
from ..core.cells import Cell
from .base import WrapperMethods, check, log_cell
from .continuous_bernoulli import ContinuousBernoulliMethods

MAX_BINS = 2**24
"""float32 counts no further."""


class BinnedMethods(WrapperMethods):
    count: int
    """The number of cells."""
    _edges: Array | None
    """None for equal cells."""

    def _set_bins(self, bins: Any, validate_args: bool | None) -> tuple[int, ...]:
        """Returns the edges' batch shape."""
        if isinstance(bins, Integral) or np.ndim(bins) == 0:
            if bins != int(bins) or not 1 <= int(bins) <= MAX_BINS:
                raise ValueError(
                    f"bins must be 1 to {MAX_BINS:,} cells, or their edges, not {bins}."
                )
            self.count, self._edges = int(bins), None
            return ()
        _, edges = self._arrays(self._example(), bins)
        if edges.shape[-1] < 2:
            raise ValueError("The edges must run from 0 to 1, so there must be at least two.")
        if self._validates(validate_args):
            check(edges[..., 0] == 0, "The first edge must be 0", edges[..., 0])
            check(edges[..., -1] == 1, "The last edge must be 1", edges[..., -1])
            check(edges[..., 1:] > edges[..., :-1], "The edges must increase", edges[..., 1:])
        self.count, self._edges = edges.shape[-1] - 1, edges
        return tuple(edges.shape[:-1])

    @property
    def edges(self) -> Array:
        """The cells' edges, from 0 to 1 along the last axis."""
        if self._edges is not None:
            return self._edges
        return like(np.arange(self.count + 1) / self.count, self._example())

    def _cell(self, index: Array) -> Cell:
        if self._edges is None:
            return Cell.of_index(index, self.count)
        return Cell.between(*(_pick(self._edges, index + step) for step in (0, 1)))

    def _indices(self) -> Array:
        """Every cell's index, along an axis before the batch's."""
        every = np.arange(self.count).reshape(-1, *[1] * len(self.batch_shape))
        return like(every, self._example())

    def _log_probs(self) -> Array:
        with self._constants(self._edges):
            cell = self._cell(self._indices())
        return log_cell(self.base_dist, cell)

    def _log_prob(self, value: Any) -> Array:
        example = self._example()
        with self._constants(value):
            index = self._as_type_of(value, example)
        if self._edges is None and hasattr(self.base_dist, "_log_level"):
            return self._at_least_batched(self.base_dist._log_level(index, self.count))
        with self._constants((index, self._edges)):
            cell = self._cell(index)
        # Quadrature is costly, so where values share their law each cell is integrated once.
        shared = self.count * math.prod(self.base_dist.batch_shape) <= math.prod(index.shape)
        if not self._has_closed_form and (shared or (is_traced(index) and self._has_tables)):
            return self._at_least_batched(_pick(move_axis(self._log_probs(), 0, -1), index))
        return self._at_least_batched(log_cell(self.base_dist, cell))

    @property
    def _has_closed_form(self) -> bool:
        return isinstance(self.base_dist, ContinuousBernoulliMethods)

    @property
    def _has_tables(self) -> bool:
        return hasattr(getattr(self.base_dist, "base_dist", self.base_dist), "max_order")

    def _index_of(self, x: Array) -> Array:
        xp = namespace(x)
        if self._edges is None:
            return indices(clamp(xp.floor(x * self.count), 0, self.count - 1), x)
        if math.prod(self._edges.shape[:-1]) == 1:
            return xp.searchsorted(xp.reshape(self._edges, (-1,))[1:-1], x, side="right")
        return xp.sum(indices(x[..., None] >= self._edges[..., 1:-1], x), axis=-1)

    def _moments(self) -> tuple[Array, Array]:
        if self._has_closed_form and self._edges is None:
            return cells.index_moments(self.base_dist.logits, self.count)
        index, log_probs = self._indices(), self._log_probs()
        xp = namespace(index)
        mean = xp.sum(xp.exp(log_probs) * index, axis=0)
        return mean, xp.sum(xp.exp(log_probs) * (index - mean) ** 2, axis=0)

    @property
    def mean(self) -> Array:
        """Of the index."""
        return self._batched(self._moments()[0])

    @property
    def variance(self) -> Array:
        """Of the index."""
        return self._batched(self._moments()[1])


def _pick(rows: Array, index: Array) -> Array:
    """rows[..., index], with the index broadcast against the other axes."""
    xp = namespace(rows)
    rows, index = floats(rows, index)
    index = indices(clamp(index, 0, rows.shape[-1] - 1), rows)
    shape = np.broadcast_shapes(rows.shape[:-1], index.shape)
    if math.prod(rows.shape[:-1]) == 1:
        return xp.reshape(xp.reshape(rows, (-1,))[index], shape)
    rows = xp.broadcast_to(rows, (*shape, rows.shape[-1]))
    return xp.take_along_axis(rows, xp.broadcast_to(index, shape)[..., None], axis=-1)[..., 0]
