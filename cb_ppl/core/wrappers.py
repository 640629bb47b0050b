"""Distributions around another: rescaled, binned, mixed, or inflated at 0 and 1."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from . import cb
from .arrays import (
    Array,
    Shape,
    arange_like,
    broadcast_shapes,
    contiguous,
    floats,
    fold_constants,
    indices,
    is_constant,
    is_double,
    move_axis,
    namespace,
    repeat,
    size_of,
    stop_gradient,
    take_last,
)
from .base import Bin, Noise, Purpose, UnitDistribution
from .cb import CB
from .checks import check, check_positive, check_range, precision_of
from .logistic import Logistic
from .numerics import clamp, clip_rounding, logsumexp, safe_logsumexp

MAX_BINS = 2**24
"""float32 counts no further."""
LATENT_MASS = (
    "This site has a mass at 0 or 1, as a ZeroOneInflated or a head may have, which NUTS and "
    "automatic guides cannot reach, so it must be observed. For a latent one, sample the choice "
    "among 0, the inside and 1 as a discrete site, or use such a guide with TraceGraph_ELBO."
)

_SUM_ROUNDING = 1e-6
"""A float32 sum of n widths misses 1 by less than this times √n."""
_BINS_AT_ONCE = 2**16
"""The size of a block in a sum over all bins. Each bin may need a few hundred nodes."""
_STEPS = 1024
"""The knots on each side of 0, even in asinh(logit). Cubics between them are exact in float32."""
_SPACING = 20 / _STEPS
"""So the knots reach a logit of 2e8, where the narrowest bin of float32 holds all the mass."""
_KNOTS = 2 * _STEPS + 1
_TINY = 1e-35
"""This is added so that a moment of 0 has a logarithm. It is a normal number in float32."""
_FLOOR = -50.0
"""A term so far below the largest adds nothing, and its exponential could be slow and denormal."""


# Rescaling


def check_bounds(low: Array, high: Array) -> None:
    check_positive(high - low, "high − low")


@dataclass(frozen=True)
class Rescaled(UnitDistribution):
    """low + (high − low)·X for a CB X. It fits in other wrappers only if it stays in [0, 1]."""

    base: CB
    low: Array
    high: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.base.logits, self.low, self.high

    @property
    def interior_point(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def log_width(self) -> Array:
        return namespace(self.low).log(self.high - self.low)

    def from_unit(self, x: Array) -> Array:
        """Map [0, 1] to [low, high], so that rounding cannot pass a bound."""
        return clamp(self.low + (self.high - self.low) * x, self.low, self.high)

    def to_unit(self, value: Array) -> Array:
        """Undo `from_unit`. The bounds give exactly 0 and 1, as both differences round alike."""
        value, low, high = floats(value, self.low, self.high)
        return (value - low) / (high - low)

    def log_prob(self, x: Array) -> Array:
        x = self.to_unit(x)
        xp = namespace(x)
        return xp.where((x < 0) | (x > 1), -xp.inf, self.base.log_prob(x) - self.log_width)

    def log_interval(self, low: Array, high: Array) -> Array:
        return self.base.log_interval(self.to_unit(low), self.to_unit(high))

    def cdf(self, x: Array) -> Array:
        return self.base.cdf(self.to_unit(x))

    def icdf(self, u: Array) -> Array:
        return self.from_unit(self.base.icdf(u))

    @property
    def mean(self) -> Array:
        return self.from_unit(self.base.mean)

    @property
    def variance(self) -> Array:
        return (self.high - self.low) ** 2 * self.base.variance


# Binning


def is_count(bins: Array) -> bool:
    """True if `Binned`'s argument is a number of equal bins, and not their edges."""
    return not isinstance(bins, Sequence) and getattr(bins, "ndim", 0) == 0


def checked_count(bins: Array) -> int:
    if bins != int(bins) or not 1 <= int(bins) <= MAX_BINS:
        raise ValueError(f"bins must be a count from 1 to {MAX_BINS:,}, or edges, not {bins}.")
    return int(bins)


def checked_edges(edges: Array, given: Array, validate: bool) -> Array:
    """Return edges that run from exactly 0 to exactly 1. `given` is them before widening."""
    if edges.shape[-1] < 2:
        raise ValueError("The edges must run from 0 to 1, so there must be at least two.")
    first, last = edges[..., :1], edges[..., -1:]
    slack = max(_SUM_ROUNDING * math.sqrt(int(edges.shape[-1]) - 1), precision_of(given))
    starts_at_zero = abs(first) <= slack
    ends_at_one = abs(last - 1) <= slack
    if validate:
        check(starts_at_zero, "The first edge must be 0", first)
        check(ends_at_one, "The last edge must be 1", last)
        rising = edges[..., 1:] > edges[..., :-1]
        check(rising, "The edges must increase, also after rounding", edges[..., 1:])
    # Edges that are sums of widths miss 0 and 1 by rounding, and would miss a mass there too.
    xp = namespace(edges)
    low = xp.where(starts_at_zero, first, 0.0)
    high = xp.where(ends_at_one, last, 1.0)
    return xp.where(edges == high, 1.0, (edges - low) / (high - low))


def check_index(value: Array, count: int) -> None:
    message = f"The value must be a bin's index, from 0 to {count - 1}"
    check_range(value, message, 0, count - 1)
    if precision_of(value):
        check(value == value.round(), message, value)


def binned_shapes(base: Shape, bins: Shape = ()) -> tuple[Shape, Shape]:
    """Return the batch and event shapes, from the base's batch shape and the shape of `bins`."""
    return broadcast_shapes(base, bins[:-1]), ()


@dataclass(frozen=True)
class Binned(UnitDistribution):
    """The distribution of the index of the bin that a value falls in."""

    base: UnitDistribution
    count: int
    """The number of bins."""
    edges: Array | None = None
    """They run from 0 to 1 along the last axis. None stands for equal bins."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.base.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        own = () if self.edges is None else self.edges.shape[:-1]
        return broadcast_shapes(self.base.shape, own)

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def top(self) -> int:
        return self.count - 1

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        return True, True

    @property
    def _has_common_edges(self) -> bool:
        return self.edges is None or size_of(self.edges.shape[:-1]) == 1

    def _log_prob_of_each(self, index: Array) -> Array:
        """Compute each index's bin anew, even where several indices are equal."""
        if self.edges is None and isinstance(self.base, CB):
            return self.base.log_level(index, self.count)
        with fold_constants(self.parameters[0], index, self.edges):
            if self.edges is None:
                bin = Bin.of_index(index, self.count)
            else:
                bin = Bin.between(_pick(self.edges, index), _pick(self.edges, index + 1))
        return self.base.log_bin(bin)

    def _first_indices(self, count: int) -> Array:
        """Return 0 … count − 1, along an axis before all of the parameters'."""
        with fold_constants(self.parameters[0]):
            first = arange_like(count, self.example)
            return namespace(first).reshape(first, (-1, *[1] * len(self.shape)))

    def log_prob(self, x: Array) -> Array:
        with fold_constants(self.parameters[0], x):
            _, index = floats(self.example, x)
        # Quadrature is costly, so where values share their parameters each bin is integrated once.
        is_shared = self.count * size_of(self.base.shape) < size_of(index.shape)
        is_costly = self.base.has_tables and not is_constant(index)
        if isinstance(self.base, CB) or not (is_shared or is_costly):
            return self._log_prob_of_each(index)
        every = self._log_prob_of_each(self._first_indices(self.count))
        return _pick(move_axis(every, 0, -1), index)

    def _upper_edge(self, index: Array) -> Array:
        return (index + 1) / self.count if self.edges is None else _pick(self.edges, index + 1)

    def cdf(self, x: Array) -> Array:
        """Compute P(index ≤ x), for any number x."""
        xp = namespace(x)
        with fold_constants(x, x, self.edges):
            index = xp.floor(stop_gradient(x))
            is_inner = (index >= 0) & (index < self.top)
            edge = self._upper_edge(xp.where(is_inner, index, 0.0))
        return xp.where(is_inner, self.base.cdf(edge), clamp(index + 1, 0.0, 1.0))

    def _expectation(self, function: Callable[[Array], Array]) -> Array:
        """Take the expectation of a function of the index."""
        xp = namespace(self.example)

        def terms(index: Array) -> Array:
            probs = xp.exp(self._log_prob_of_each(index))
            return probs * function(index)

        return self._sum(terms, self.count)

    def _mean_from_tails(self, base: Logistic) -> Array:
        """Sum P(index > k) over k. A logistic's tail costs a fraction of what its bin does."""
        return self._sum(lambda index: base.survival(self._upper_edge(index)), self.count - 1)

    def _sum(self, terms: Callable[[Array], Array], count: int) -> Array:
        """Add the terms of the first `count` indices, a block of them at a time."""
        xp = namespace(self.example)
        fitting = _BINS_AT_ONCE // max(1, size_of(self.shape))
        block = int(min(max(fitting, 1), count))
        if self.base.has_tables:
            block = count  # JAX would trace the bins of a loop, which makes tables costly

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
        """Interpolate a moment along the logit for many CBs on common bins, or else return None."""
        base = self.base
        if not isinstance(base, CB) or is_double(self.example):
            return None
        if size_of(base.shape) <= 2 * _KNOTS or not self._has_common_edges:
            return None
        edges = namespace(self.edges).reshape(self.edges, (-1,))

        def at(logits: Array) -> Array:
            return getattr(replace(self, base=replace(base, logits=logits), edges=edges), moment)

        return _along_logits(at, self.parameters[0])

    @property
    def mean(self) -> Array:
        if self.edges is None and isinstance(self.base, CB):
            return cb.index_moments(self.base.logits, self.count)[0]
        tabulated = self._tabulated("mean")
        if tabulated is not None:
            return tabulated
        if isinstance(self.base, Logistic) and self.count > 1:
            return self._mean_from_tails(self.base)
        return self._expectation(lambda index: index)

    @property
    def variance(self) -> Array:
        if self.edges is None and isinstance(self.base, CB):
            return cb.index_moments(self.base.logits, self.count)[1]
        tabulated = self._tabulated("variance")
        if tabulated is not None:
            return tabulated
        mean = self.mean
        return self._expectation(lambda index: (index - mean) ** 2)

    def index_of(self, x: Array) -> Array:
        """Find the bin that each value falls in, as an integer."""
        xp = namespace(x)
        if self.edges is None:
            return indices(clamp(xp.floor(x * self.count), 0, self.count - 1), x)
        if self._has_common_edges:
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


def _along_logits(function: Callable[[Array], Array], logits: Array) -> Array:
    """Interpolate a smooth function that is never negative, in log space for its tails' sake."""
    xp = namespace(logits)
    knots = xp.sinh((arange_like(_KNOTS, logits) - _STEPS) * _SPACING)
    table = xp.log(function(knots) + _TINY)
    # A cubic needs two knots on each side of its place.
    place = clamp(xp.asinh(logits) / _SPACING, 1.0 - _STEPS, _STEPS - 2.0)
    lower = stop_gradient(xp.floor(place))
    t = place - lower
    first = indices(clamp(lower + _STEPS - 1, 0.0), logits)
    before, start, end, after = (table[first + step] for step in range(4))
    # Everett's form of the cubic through four knots: the chord, less the bends at its two ends.
    bends = (2 - t) * (before - 2 * start + end) + (1 + t) * (start - 2 * end + after)
    return xp.exp(start + t * (end - start) - t * (1 - t) / 6 * bends)


# Mixing


@dataclass(frozen=True)
class Mixture(UnitDistribution):
    """The components run along the first axis: a short last one would be several times slower.

    So a value may have no more axes than its `shape`.
    """

    components: UnitDistribution
    log_weights: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.components.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components.shape[1:]

    @property
    def is_discrete(self) -> bool:
        return self.components.is_discrete

    @property
    def top(self) -> int:
        return self.components.top

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        return self.components.boundary_masses

    @property
    def has_tables(self) -> bool:
        return self.components.has_tables

    def _log_average(self, logs: Array) -> Array:
        """Like `_average`, in log space."""
        xp = namespace(logs)
        joint = logs + self.log_weights
        largest = xp.max(stop_gradient(joint), axis=0)
        finite = largest.clip(float(xp.finfo(joint.dtype).min), None)  # −∞ must not become NaN
        terms = xp.exp((joint - finite).clip(_FLOOR, None))
        return largest + xp.log(xp.sum(terms, axis=0))

    def _average(self, values: Array) -> Array:
        xp = namespace(values)
        return xp.sum(xp.exp(self.log_weights) * values, axis=0)

    def log_prob(self, x: Array) -> Array:
        return self._log_average(self.components.log_prob(x))

    def log_bin(self, bin: Bin) -> Array:
        return self._log_average(self.components.log_bin(bin))

    def cdf(self, x: Array) -> Array:
        total = clip_rounding(self._average(self.components.cdf(x)), high=1.0)
        return namespace(x).where(x >= self.top, 1.0, total)

    @property
    def mean(self) -> Array:
        return self._average(self.components.mean)

    @property
    def variance(self) -> Array:
        means = self.components.mean
        between = (means - self._average(means)) ** 2
        return self._average(self.components.variance + between)

    def draw(self, noise: Noise) -> Array:
        return draw_component(self.components.draw(noise), self.log_weights, noise)


def draw_component(each: Array, log_weights: Array, noise: Noise) -> Array:
    """Choose among the components' draws, along the first axis. Weights may be shared."""
    xp = namespace(each)
    passed = xp.cumulative_sum(xp.exp(log_weights), axis=0)[:-1]
    u = noise.uniform(Purpose.COMPONENT, log_weights[0])
    chosen = xp.sum(xp.astype(passed <= u, each.dtype), axis=0)
    numbers = xp.reshape(arange_like(len(each), each), (-1, *[1] * u.ndim))
    return xp.sum(xp.where(numbers == chosen, each, 0.0), axis=0)


# Inflation at 0 and 1


def check_odds(logits: Array, name: str) -> None:
    check(logits < math.inf, f"{name} must be a number below infinity", logits)


def inflated_shapes(
    base: Shape, zero_logits: Shape | None = None, one_logits: Shape | None = None
) -> tuple[Shape, Shape]:
    """Return the batch and event shapes, from the base's batch shape and the masses' shapes."""
    return broadcast_shapes(base, zero_logits or (), one_logits or ()), ()


class Sources(NamedTuple):
    """For each observation, whether it can have come from 0, from the base, and from 1."""

    zero: Array
    inside: Array
    one: Array


class Inflation(NamedTuple):
    """The log probabilities of 0, of the base and of 1. A boundary with no mass has None."""

    zero: Array | None
    inside: Array
    one: Array | None

    @classmethod
    def of_odds(cls, zero: Array | None, one: Array | None) -> Self:
        """Normalise each boundary's log odds against the base."""
        given = [odds for odds in (zero, one) if odds is not None]
        if not given:
            return cls(None, 0.0, None)
        xp = namespace(*given)
        every = xp.broadcast_arrays(xp.zeros_like(given[0]), *given)
        total = logsumexp(xp.stack(every), axis=0)
        return cls(
            zero=None if zero is None else zero - total,
            inside=-total,
            one=None if one is None else one - total,
        )

    @property
    def has_masses(self) -> bool:
        return self.zero is not None or self.one is not None

    def probabilities(self) -> list[Array]:
        """Return the probabilities of 0, of the inside and of 1."""
        return [0.0 if log_mass is None else namespace(log_mass).exp(log_mass) for log_mass in self]

    def mean(self, inside_mean: Array, top: int = 1) -> Array:
        """Return the mean of the whole, from the base's."""
        if not self.has_masses:
            return inside_mean
        _, inside, one = self.probabilities()
        return inside * inside_mean + one * top

    def _masses(self, sources: Sources) -> list[tuple[Array, Array]]:
        """Pair each boundary that has a mass with the observations that can have come from it."""
        pairs = (sources.zero, self.zero), (sources.one, self.one)
        return [(source, log_mass) for source, log_mass in pairs if log_mass is not None]

    def log_prob_of_one(self, sources: Sources, log_prob: Array) -> Array:
        """Inflate the base's log probabilities, for observations that have one source each."""
        total = self.inside + log_prob
        for source, log_mass in self._masses(sources):
            total = namespace(total).where(source, log_mass, total)
        return total

    def log_prob_of_any(self, sources: Sources, log_prob: Array) -> Array:
        """Do the same where there may be several sources, as for a bin that reaches 0 or 1."""
        xp = namespace(log_prob)
        within = self.inside + log_prob
        if sources.inside is not True:
            within = xp.where(sources.inside, within, -xp.inf)
        masses = [xp.where(source, log_mass, -xp.inf) for source, log_mass in self._masses(sources)]
        return safe_logsumexp(xp.stack(xp.broadcast_arrays(within, *masses)), axis=0)


@dataclass(frozen=True)
class Inflated(UnitDistribution):
    """The value is 0 or `top` with the `inflation`'s probabilities, and otherwise the base's."""

    base: UnitDistribution
    inflation: Inflation

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.base.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return broadcast_shapes(self.base.shape, getattr(self.inflation.inside, "shape", ()))

    @property
    def is_discrete(self) -> bool:
        return self.base.is_discrete

    @property
    def top(self) -> int:
        return self.base.top

    @property
    def interior_point(self) -> Array:
        return self.base.interior_point

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        at_zero, at_top = self.base.boundary_masses
        return at_zero or self.inflation.zero is not None, at_top or self.inflation.one is not None

    @property
    def has_tables(self) -> bool:
        return self.base.has_tables

    def log_prob(self, x: Array) -> Array:
        inner = self.base.interior_point
        base_has_zero, base_has_top = self.base.boundary_masses
        with fold_constants(self.parameters[0], x, inner):
            _, x = floats(self.example, x)
            xp = namespace(x)
            nowhere = xp.zeros_like(x, dtype=xp.bool)
            at_zero = nowhere if self.inflation.zero is None else x == 0
            at_top = nowhere if self.inflation.one is None else x == self.top
            # Beside a mass a density counts for nothing, and it or its gradient may be infinite.
            zero_alone = nowhere if base_has_zero else at_zero
            top_alone = nowhere if base_has_top else at_top
            is_inside = ~(zero_alone | top_alone)
            safe = xp.where(is_inside, x, inner)
        log_prob = self.base.log_prob(safe)
        sources = Sources(at_zero, is_inside, at_top)
        if base_has_zero or base_has_top:
            return self.inflation.log_prob_of_any(sources, log_prob)
        return self.inflation.log_prob_of_one(sources, log_prob)

    def log_bin(self, bin: Bin) -> Array:
        sources = Sources(bin.below == 0, True, bin.above == 0)
        return self.inflation.log_prob_of_any(sources, self.base.log_bin(bin))

    def cdf(self, x: Array) -> Array:
        xp = namespace(x)
        zero, inside, _ = self.inflation.probabilities()
        below = clip_rounding(zero + inside * self.base.cdf(x), high=1.0)
        return xp.where(x < 0, 0.0, xp.where(x >= self.top, 1.0, below))

    def icdf(self, u: Array) -> Array:
        if self.is_discrete:
            return super().icdf(u)
        zero, inside, _ = self.inflation.probabilities()
        # Where u falls in a mass, the base may have no probability left to divide by.
        xp = namespace(u)
        is_inside = (u > zero) & (u - zero < inside)
        of_base = xp.where(is_inside, u - zero, 0.5) / xp.where(is_inside, inside, 1.0)
        x = xp.where(is_inside, self.base.icdf(of_base), xp.astype(u > zero, u.dtype))
        return self.at_boundaries(x + 0 * (u + zero), u)  # the product passes NaN on

    @property
    def mean(self) -> Array:
        return self.inflation.mean(self.base.mean, self.top)

    @property
    def variance(self) -> Array:
        zero, inside, one = self.inflation.probabilities()
        mean = self.base.mean
        # Between the three sources, each pair adds its probabilities times its squared distance.
        from_inside = zero * mean**2 + one * (self.top - mean) ** 2
        return inside * (self.base.variance + from_inside) + zero * one * self.top**2

    def inflate(self, x: Array, u: Array) -> Array:
        """Move some draws of the base to the boundaries, as the uniform numbers u decide."""
        xp = namespace(x)
        zero, _, one = self.inflation.probabilities()
        is_zero = u < zero
        is_top = 1 - u <= one
        return xp.where(is_zero, 0.0, xp.where(is_top, float(self.top), x))

    def draw(self, noise: Noise) -> Array:
        """Draw one value for each entry of the base, which must have the whole shape."""
        x = self.base.draw(noise)
        if not self.inflation.has_masses:
            return x
        return self.inflate(x, noise.uniform(Purpose.INFLATION, x))
