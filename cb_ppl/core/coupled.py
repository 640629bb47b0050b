"""A pixel's three channels under a mixture of discretised logistics (Salimans et al., 2017).

One component is chosen for the whole pixel. In it, each channel's location is shifted by how far
the earlier channels fell from theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .arrays import (
    Array,
    Shape,
    contiguous,
    indices,
    like,
    namespace,
    repeat,
    size_of,
    stop_gradient,
    with_batch,
)
from .base import Noise, Purpose, UnitDistribution
from .logistic import Logistic
from .numerics import clip_rounding, logit, logsumexp
from .wrappers import Binned, draw_component

CHANNELS = 3
_POINTS = 256
_LATTICE = (np.arange(_POINTS) * np.array([[1], [29], [107]]) % _POINTS + 0.5) / _POINTS
"""A rank-1 lattice of quantiles, with a row for each channel. Its generator minimises P₂."""
_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Coupled(UnitDistribution):
    """The distribution of the channels' indices. The arrays have the components first.

    `log_prob` and `draw` are exact. A channel's own moments and cdf would be sums over all values
    of the earlier ones, so they are averages over a lattice of the pixel's quantiles.
    """

    loc: Array
    scale: Array
    coefficients: Array
    """Along the channels: those of red for green, of red for blue, and of green for blue."""
    log_weights: Array
    """Only the first channel's count, so a network may let later outputs see earlier channels."""
    levels: int
    edges: Array | None
    axis: int
    """That of the channels, counted from the end."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.loc, self.scale

    @property
    def shape(self) -> Shape:
        return tuple(self.loc.shape[1:])

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def top(self) -> int:
        return self.levels - 1

    def _channel(self, x: Array, number: int) -> Array:
        return x[(..., slice(number, number + 1), *[slice(None)] * (-self.axis - 1))]

    def _joined(self, channels: list[Array]) -> Array:
        xp = namespace(self.loc)
        return xp.concat(xp.broadcast_arrays(*channels), axis=self.axis)

    def _next(self, earlier: list[Array]) -> Binned:
        """Return each component's distribution of the next channel, given the earlier indices."""
        number = len(earlier)
        loc = self._channel(self.loc, number)
        for before, index in enumerate(earlier):
            residual = index / self.top - self._channel(self.loc, before).clip(0, 1)
            loc = loc + self._channel(self.coefficients, before + number - 1) * residual
        logistic = Logistic.on_levels(loc, self._channel(self.scale, number), self.levels)
        return Binned(logistic, self.levels, self.edges)

    def log_prob(self, x: Array) -> Array:
        """Compute each channel's log probability given the earlier ones, to be added up."""
        x = with_batch(x, self.shape)
        observed = [self._channel(x, number) for number in range(CHANNELS)]
        joint, before, conditionals = self._channel(self.log_weights, 0), 0.0, []
        for number, index in enumerate(observed):
            joint = joint + self._next(observed[:number]).log_prob(index)
            so_far = joint[0] if len(joint) == 1 else logsumexp(joint, axis=0)
            conditionals.append(so_far - before)
            before = so_far
        return self._joined(conditionals)

    def _quantiles(self, us: list[Array]) -> list[Array]:
        """Turn a probability for each channel into indices, with the unrounded values' gradient."""
        found: list[Array] = []
        for u in us:
            binned = self._next(found)
            loc, scale = binned.base.parameters
            x = contiguous((loc + scale * logit(u)).clip(0, 1))
            index = namespace(x).astype(binned.index_of(x), x.dtype)
            found.append(index + self.levels * (x - stop_gradient(x)))
        return found

    def draw(self, noise: Noise) -> Array:
        first = self._channel(self.loc, 0)
        each = self._quantiles([noise.uniform(Purpose.VALUE + n, first) for n in range(CHANNELS)])
        return draw_component(self._joined(each), self._channel(self.log_weights, 0), noise)

    def _average(self, function: Callable[[list[Array]], list[Array]]) -> Array:
        """Average a function of the channels' indices, a block of the lattice at a time."""
        xp = namespace(self.loc)
        fitting = _VALUES_AT_ONCE // max(1, size_of(self.loc.shape))
        block = 2 ** int(np.log2(np.clip(fitting, 1, _POINTS)))
        shape = (CHANNELS, _POINTS // block, block, *[1] * self.loc.ndim)
        lattice = like(_LATTICE.reshape(shape), self.loc)
        weights = xp.exp(self._channel(self.log_weights, 0)) / _POINTS

        def terms(number: Array) -> Array:
            values = self._joined(function(self._quantiles(list(lattice[:, number]))))
            return xp.sum(weights * values, axis=(0, 1))

        def add_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
            number, total = state
            return number + 1, total + terms(number)

        return repeat(shape[1] - 1, add_next, (indices(1, self.loc), terms(0)))[1]

    @property
    def mean(self) -> Array:
        return self._average(lambda channels: channels)

    @property
    def variance(self) -> Array:
        mean = self.mean
        return self._average(
            lambda channels: [(x - self._channel(mean, n)) ** 2 for n, x in enumerate(channels)]
        )

    def cdf(self, x: Array) -> Array:
        x = with_batch(x, self.shape)

        def conditional(channels: list[Array]) -> list[Array]:
            return [self._next(channels[:n]).cdf(self._channel(x, n)) for n in range(CHANNELS)]

        below = clip_rounding(self._average(conditional), high=1.0)
        return namespace(x).where(x >= self.top, 1.0, below)
