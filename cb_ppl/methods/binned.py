"""The methods of `Binned`: a law on [0, 1], seen only by the cell that its value falls in."""

import math
from collections.abc import Sequence
from typing import Any

from ..core import cells
from ..core.arrays import (
    Array,
    broadcast_shapes,
    clamp,
    counting,
    floats,
    indices,
    is_constant,
    move_axis,
    namespace,
    size_of,
    take_last,
)
from ..core.cells import Cell
from .base import check, precision_of
from .continuous_bernoulli import ContinuousBernoulliMethods
from .wrappers import WrapperMethods, has_tables, log_cell

MAX_BINS = 2**24
"""float32 counts no further."""
_SUM_ROUNDING = 1e-6
"""A float32 sum of n shares misses 1 by less than this times √n."""


class BinnedMethods(WrapperMethods):
    count: int
    """The number of cells."""
    _edges: Array | None
    """None for equal cells."""
    _vectors = ("bins",)

    @classmethod
    def infer_shapes(cls, base: Any, bins: Any = ()) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The batch and event shapes, from the base's batch shape and the shape of `bins`."""
        return broadcast_shapes(base, bins[:-1]), ()

    def _set_bins(self, bins: Any, validate_args: bool | None) -> tuple[int, ...]:
        """Returns the edges' batch shape."""
        if not isinstance(bins, Sequence) and getattr(bins, "ndim", 0) == 0:
            if bins != int(bins) or not 1 <= int(bins) <= MAX_BINS:
                raise ValueError(
                    f"bins must be 1 to {MAX_BINS:,} cells, or their edges, not {bins}."
                )
            self.count, self._edges = int(bins), None
            return ()
        _, edges = self._arrays(self._example(), bins)
        if edges.shape[-1] < 2:
            raise ValueError("The edges must run from 0 to 1, so there must be at least two.")
        self.count = int(edges.shape[-1]) - 1
        first, last = edges[..., :1], edges[..., -1:]
        slack = max(_SUM_ROUNDING * math.sqrt(self.count), precision_of(bins))
        starts_at_zero, ends_at_one = abs(first) <= slack, abs(last - 1) <= slack
        if self._validates(validate_args):
            check(starts_at_zero, "The first edge must be 0", first)
            check(ends_at_one, "The last edge must be 1", last)
            rising = edges[..., 1:] > edges[..., :-1]
            check(rising, "The edges must increase, also after rounding", edges[..., 1:])
        # Edges that are sums of shares miss the ends by rounding, and a mass there with them.
        xp = namespace(edges)
        low, high = xp.where(starts_at_zero, first, 0.0), xp.where(ends_at_one, last, 1.0)
        self._edges = xp.where(edges == high, 1.0, (edges - low) / (high - low))
        return tuple(edges.shape[:-1])

    @property
    def edges(self) -> Array:
        """The cells' edges, from 0 to 1 along the last axis."""
        if self._edges is not None:
            return self._edges
        return counting(self.count + 1, self._example()) / self.count

    def _cell(self, index: Array) -> Cell:
        if self._edges is None:
            return Cell.of_index(index, self.count)
        return Cell.between(*(_pick(self._edges, index + step) for step in (0, 1)))

    def _indices(self) -> Array:
        """Every cell's index, along an axis before the batch's."""
        every = counting(self.count, self._example())
        return namespace(every).reshape(every, (-1, *[1] * len(self.batch_shape)))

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
        shared = self.count * size_of(self.base_dist.batch_shape) < size_of(index.shape)
        costly = not is_constant(index) and has_tables(self.base_dist)
        if not self._has_closed_form and (shared or costly):
            return self._at_least_batched(_pick(move_axis(self._log_probs(), 0, -1), index))
        return self._at_least_batched(log_cell(self.base_dist, cell))

    @property
    def _has_closed_form(self) -> bool:
        return isinstance(self.base_dist, ContinuousBernoulliMethods)

    def _index_of(self, x: Array) -> Array:
        xp = namespace(x)
        if self._edges is None:
            return indices(clamp(xp.floor(x * self.count), 0, self.count - 1), x)
        if size_of(self._edges.shape[:-1]) == 1:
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
    """rows[..., index], for an index of floats."""
    rows, index = floats(rows, index)
    return take_last(rows, indices(clamp(index, 0, rows.shape[-1] - 1), rows))
