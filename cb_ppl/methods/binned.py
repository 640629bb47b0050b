"""The methods of `Binned`: a law on [0, 1], seen only by the cell that its value falls in."""

import math
from collections.abc import Sequence

from .. import laws
from ..core.arrays import Array, broadcast_shapes, counting, namespace
from .base import Shape
from .checks import check, precision_of
from .wrappers import WrapperMethods

MAX_BINS = 2**24
"""float32 counts no further."""
_SUM_ROUNDING = 1e-6
"""A float32 sum of n shares misses 1 by less than this times √n."""


class BinnedMethods(WrapperMethods):
    count: int
    """The number of cells."""
    _edges: Array | None
    """The cells' edges, or None for equal cells."""
    _vectors = ("bins",)

    @classmethod
    def infer_shapes(cls, base: Shape, bins: Shape = ()) -> tuple[Shape, Shape]:
        """Give the batch and event shapes, from the base's batch shape and the shape of `bins`."""
        return broadcast_shapes(base, bins[:-1]), ()

    def _set_bins(self, bins: Array, validate_args: bool | None) -> Shape:
        """Take a number of cells or their edges, and return the batch shape that they have."""
        if isinstance(bins, Sequence) or getattr(bins, "ndim", 0) != 0:
            return self._set_edges(bins, validate_args)
        if bins != int(bins) or not 1 <= int(bins) <= MAX_BINS:
            raise ValueError(f"bins must be 1 to {MAX_BINS:,} cells, or their edges, not {bins}.")
        self.count = int(bins)
        self._edges = None
        return ()

    def _set_edges(self, given: Array, validate_args: bool | None) -> Shape:
        _, edges = self._arrays(self._example(), given)
        if edges.shape[-1] < 2:
            raise ValueError("The edges must run from 0 to 1, so there must be at least two.")
        self.count = int(edges.shape[-1]) - 1
        first, last = edges[..., :1], edges[..., -1:]
        slack = max(_SUM_ROUNDING * math.sqrt(self.count), precision_of(given))
        starts_at_zero = abs(first) <= slack
        ends_at_one = abs(last - 1) <= slack
        if self._validates(validate_args):
            check(starts_at_zero, "The first edge must be 0", first)
            check(ends_at_one, "The last edge must be 1", last)
            rising = edges[..., 1:] > edges[..., :-1]
            check(rising, "The edges must increase, also after rounding", edges[..., 1:])
        # Edges that are sums of shares miss the ends by rounding, and a mass there with them.
        xp = namespace(edges)
        low = xp.where(starts_at_zero, first, 0.0)
        high = xp.where(ends_at_one, last, 1.0)
        self._edges = xp.where(edges == high, 1.0, (edges - low) / (high - low))
        return tuple(edges.shape[:-1])

    @property
    def edges(self) -> Array:
        """The cells' edges, from 0 to 1 along the last axis."""
        if self._edges is not None:
            return self._edges
        return counting(self.count + 1, self._example()) / self.count

    @property
    def _law(self) -> laws.Binned:
        return laws.Binned(self._base_law, self.count, self._edges)

    def _indices(self) -> Array:
        """Give every cell's index, along an axis before the batch's."""
        every = counting(self.count, self._example())
        return namespace(every).reshape(every, (-1, *[1] * len(self.batch_shape)))

    def _log_prob(self, value: Array) -> Array:
        return self._at_least_batched(self._law.log_prob(value))

    @property
    def mean(self) -> Array:
        """The mean of the index."""
        return self._batched(self._law.mean)

    @property
    def variance(self) -> Array:
        """The variance of the index."""
        return self._batched(self._law.variance)
