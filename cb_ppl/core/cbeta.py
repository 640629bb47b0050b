"""The C-Beta, the CB's conjugate prior, as a distribution of the logit. See docs/cbeta.md.

On each side of 0, with a = |η| and the rate r = α to the left and β to the right, the unnormalised
log density is

    g(a) = −r·a + (ν − α − β)·log(1 + e^−a) + ν·log_peak(a).

g″ changes sign at most once, from + to −, so each side has at most one mode away from 0. The
highest mode is on the side with the smaller rate.

All else is a sum over a `Table` of Gauss–Legendre nodes. The nodes are constants and the weights
carry the parameters, so automatic differentiation gives an integral's derivatives, to any order.
"""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from . import cb
from .arrays import (
    Array,
    Shape,
    floats,
    fold_constants,
    indices,
    is_constant,
    is_double,
    is_jax,
    is_torch,
    is_traced,
    jit_call,
    largest_below_one,
    like,
    namespace,
    on_accelerator,
    repeat,
    smallest_normal,
    stop_gradient,
    to_numpy,
    with_batch,
    without_gradient,
)
from .cb import RADIUS, log_peak, mean_distance, partition_series, variance
from .checks import check_nonnegative, check_positive, weighted
from .numerics import clamp, expm1, first_failure, logit, reflect, sigmoid, softplus, unit_rule

BLOCK = 256
"""NumPy tabulates this many distributions at once, which bounds its memory. One block is cached."""

_NODES, _WEIGHTS = unit_rule(16)
_CLIFF_WIDTH = 3
"""Within about this distance of the cliff the panels are even, and beyond it they widen."""
_MAX_CLOSED_COUNT = 1e4
"""Up to this count the closed forms keep ten digits in float64."""
_CLOSED_FROM = 2e-3
"""Below this a the closed derivatives cancel, and two terms of their series are within 2e-11."""
_MAX_LOST_MASS = 1e-3
"""A `CBeta` warns if more than this lies where its type cannot tell λ from 0 or 1."""


def check_parameters(concentration1: Array, concentration0: Array, nu: Array) -> None:
    check_positive(concentration1, "concentration1")
    check_positive(concentration0, "concentration0")
    check_nonnegative(nu, "nu")


# The density


def _pick(condition: Array, yes: Array, no: Array) -> Array:
    """`where` for a condition of 0s and 1s and finite values. torch's is four times slower."""
    return condition * yes + (1 - condition) * no


def _around_radius(a: Array) -> tuple[Array, Array]:
    """Return min(a, RADIUS) and max(a, RADIUS), of which only one has a gradient at a tie."""
    small = namespace(a).astype(a < RADIUS, a.dtype)
    return _pick(small, a, RADIUS), _pick(small, RADIUS, a)


class Side(NamedTuple):
    """The function g, on one side of 0."""

    rate: Array
    excess: Array
    """ν − α − β, which conjugate updates leave as it is."""
    nu: Array

    def at(self, a: Array) -> Array:
        """Evaluate g(a)."""
        xp = namespace(a)
        return -self.rate * a + self.excess * xp.log1p(xp.exp(-a)) + self.nu * log_peak(a)

    def rise(self, a: Array, base: Array) -> Array:
        """Return g(a) − g(base). Each term is a difference before a large count scales it."""
        xp = namespace(a)
        beyond = xp.astype(a >= base, a.dtype)
        sign = 2 * beyond - 1
        decay = xp.exp(-_pick(beyond, base, a))
        softplus_rise = sign * xp.log1p(expm1(sign * (base - a)) * decay / (1 + decay))

        # log_peak rises by its series as far as the radius, and by its closed form from there.
        near, far = _around_radius(a)
        near_base, far_base = _around_radius(base)
        low = _pick(beyond, far_base, far)
        gap = sign * (far - far_base)
        far_decay = xp.exp(-low)
        uncut = -expm1(-gap) * far_decay / (1 - far_decay)  # the relative gain of 1 − e^−a
        peak_rise = (
            (near - near_base) / 2
            - (partition_series(near) - partition_series(near_base))
            + sign * xp.log1p((gap / low - uncut) / (1 + uncut))
        )
        return -self.rate * (a - base) + self.excess * softplus_rise + self.nu * peak_rise

    def peak_derivatives(self, a: Array) -> tuple[Array, Array]:
        """Return log_peak's first derivative, and minus its second."""
        return mean_distance(a), variance(a)

    def mode(self) -> Array:
        """Find the outermost mode. A side with none returns its inflection point, or nearly 0."""
        xp = namespace(self.rate)

        def before_mode(a: Array) -> Array:
            decay = xp.exp(-a)
            gradient, curvature = self.peak_derivatives(a)
            probs = decay / (1 + decay)
            climbs = self.nu * gradient - self.excess * probs > self.rate
            is_convex = self.excess * probs / (1 + decay) > self.nu * curvature
            return climbs | is_convex

        # The gradient is below (2ν + |excess|) / a − r. The inflection lies near log(excess / ν),
        # for which the 50 leaves room.
        bound = (2 * self.nu + xp.abs(self.excess)) / self.rate + 50
        return first_failure(before_mode, xp.full_like(bound, 1e-9), bound, bits=22)

    def span(self, mode: Array) -> tuple[Array, Array]:
        """Find the stretch of this side outside which its density is negligible."""
        xp = namespace(mode)
        depth = 45 if is_double(mode) else 25  # e^−depth is below the type's rounding
        zero = xp.zeros_like(mode)
        at_zero = self.rise(zero, mode)
        # The density may be higher at 0. If it is far higher, the outer mode does not count.
        top = xp.where(at_zero > depth, zero, mode)
        floor = xp.where((at_zero > 0) & (at_zero <= depth), at_zero, zero) - depth

        # Search inwards as far as 0, and outwards to a generous bound. The ends need be only rough.
        direction = xp.stack([zero - 1, zero + 1])
        longest = xp.stack([top + 1e-9, 10 * (top + 10 + depth / self.rate)])

        def inside(reach: Array) -> Array:
            return self.rise(xp.abs(top + direction * reach), top) > floor

        reach = first_failure(inside, xp.full_like(longest, 1e-12), longest, bits=8)
        return xp.where(reach[0] < top, top - reach[0], zero), top + reach[1]


class ClosedSide(Side):
    """A side by closed forms alone, at a fifth of the cost. They err by counts × rounding."""

    @staticmethod
    def is_accurate(*counts: Array) -> bool:
        """True if the counts are modest NumPy float64s, which need no gradient."""
        in_numpy = all(not (is_torch(x) or is_jax(x)) and is_double(x) for x in counts)
        return in_numpy and all(np.all(np.abs(x) <= _MAX_CLOSED_COUNT) for x in counts)

    def at(self, a: Array) -> Array:
        # The steps are in place, since new arrays cost as much as the arithmetic does.
        minus = -1e-300 - a  # the offset keeps a = 0 from giving 0/0
        lost = np.expm1(minus)
        total = self.rate * minus
        minus /= lost  # now the peak, a / (1 − e^−a)
        lost += 2  # now 1 + e^−a
        total += self.nu * np.log(minus)
        total += self.excess * np.log(lost)
        return total

    def rise(self, a: Array, base: Array) -> Array:
        return self.at(a) - self.at(base)

    def peak_derivatives(self, a: Array) -> tuple[Array, Array]:
        inverse = 1 / a
        odds = -np.exp(-a) / np.expm1(-a)
        tiny = a < _CLOSED_FROM
        gradient = np.where(tiny, 0.5 - a / 12, inverse - odds)
        curvature = np.where(tiny, 1 / 12 - a * a / 240, inverse * inverse - odds * (1 + odds))
        return gradient, curvature


class Density(NamedTuple):
    """The log density, measured from its highest mode so that large counts do not cancel."""

    concentration1: Array
    concentration0: Array
    nu: Array
    mode: Array
    """|η| at the highest mode."""
    log_height: Array
    """The log density there."""

    def kind(self) -> type[Side]:
        """Return the class that evaluates one side of the density."""
        return Side

    def main_side(self) -> Side:
        """Return the side that has the highest mode, which is the one with the smaller rate."""
        xp = namespace(self.nu)
        rightwards = self.concentration1 > self.concentration0
        rate = xp.where(rightwards, self.concentration0, self.concentration1)
        other = xp.where(rightwards, self.concentration1, self.concentration0)
        return self.kind()(rate, (self.nu - other) - rate, self.nu)

    def on_side(self, rate: Array, a: Array) -> Array:
        """Return the log density at |η| = a on the side with this rate, in which sides differ."""
        main = self.main_side()
        return self.log_height + main.rise(a, self.mode) - (rate - main.rate) * a

    def log_prob(self, logits: Array) -> Array:
        positive, a = reflect(logits)
        rate = namespace(a).where(positive, self.concentration0, self.concentration1)
        return self.on_side(rate, a)

    def gradient(self, logits: Array) -> Array:
        """Differentiate the log density in the logit."""
        xp = namespace(logits)
        positive, a = reflect(logits)
        rate = xp.where(positive, self.concentration0, self.concentration1)
        main, decay = self.main_side(), xp.exp(-a)
        outwards = self.nu * main.peak_derivatives(a)[0] - main.excess * decay / (1 + decay) - rate
        return xp.where(positive, outwards, -outwards)

    def over_nodes(self) -> "Density":
        """Add a last axis to each field, so that the density can be evaluated at rows of nodes."""
        return type(self)(*(field[..., None] for field in self))


class ClosedDensity(Density):
    """The same density by the closed forms, where `ClosedSide.is_accurate`."""

    def kind(self) -> type[Side]:
        return ClosedSide


# The table


class Table(NamedTuple):
    """A density with its quadrature. Panels and nodes run along the last axis."""

    density: Density
    starts: Array
    """The logits at which the panels start, in ascending order."""
    ends: Array
    nodes: Array
    """The logits of all panels' nodes, in ascending order."""
    weights: Array
    """The probability that each node stands for."""
    log_normalizer: Array

    def expect(self, values: Array) -> Array:
        """Average values that are given at the nodes."""
        return namespace(values).sum(self.weights * values, axis=-1)

    def mode_sign(self) -> Array:
        """Return 1 where the highest mode is at a positive logit, and else −1."""
        rightwards = self.density.concentration1 > self.density.concentration0
        return 2 * namespace(self.nodes).astype(rightwards, self.nodes.dtype) - 1


def _edges(low: Array, high: Array, excess: Array) -> Array:
    """Place panel edges that are close where excess·e^−a turns into a cliff, and widen as sinh."""
    xp = namespace(low)
    cliff = xp.log1p(xp.abs(excess))
    first = xp.asinh((low - cliff) / _CLIFF_WIDTH)
    last = xp.asinh((high - cliff) / _CLIFF_WIDTH)
    panels = 8 if is_double(low) else 4
    fractions = like([i / panels for i in range(panels + 1)], low)
    # The floor keeps the last line from 0/0. So short a piece of sinh is straight anyway.
    half = clamp(last - first, low=1e-3)[..., None] * fractions / 2
    # sinh(first + 2·half) − sinh(first) as a product, which keeps a narrow span's digits.
    offsets = xp.cosh(first[..., None] + half) * xp.sinh(half)
    return low[..., None] + (high - low)[..., None] * (offsets / offsets[..., -1:])


def _layout(rates: Array, excess: Array, nu: Array) -> Array:
    """Return for each side its mode, and then the edges of its panels."""
    kind = ClosedSide if ClosedSide.is_accurate(rates, nu) else Side
    sides = kind(rates, excess, nu)
    modes = sides.mode()
    edges = _edges(*sides.span(modes), excess)
    return namespace(nu).concat([modes[..., None], edges], axis=-1)


def tabulate(
    concentration1: Array, concentration0: Array, nu: Array, *, closed: bool = False
) -> Table:
    """Make the table for parameters of one shape and type. `closed` allows `ClosedSide`."""
    xp = namespace(nu)
    zero = xp.zeros_like(nu)
    closed = closed and ClosedSide.is_accurate(concentration1, concentration0, nu)
    kind = ClosedDensity if closed else Density
    density = kind(concentration1, concentration0, nu, mode=zero, log_height=zero)

    # The first axis holds the left side and the right one, each measured outwards from 0.
    rates = xp.stack([concentration1, concentration0])
    layout = without_gradient(_layout, rates, density.main_side().excess, nu)
    modes, edges = layout[..., 0], layout[..., 1:]
    inner, outer = edges[..., :-1], edges[..., 1:]
    unit_nodes, unit_weights = rule(nu)
    widths = (outer - inner)[..., None]
    flat = (2, *nu.shape, inner.shape[-1] * len(unit_nodes))

    def along_line(left: Array, right: Array) -> Array:
        return xp.concat([xp.flip(left, axis=-1), right], axis=-1)

    distances = xp.reshape(inner[..., None] + widths * unit_nodes, flat)
    lengths = xp.reshape(widths * unit_weights, flat)
    nodes = along_line(-distances[0], distances[1])
    starts = along_line(-outer[0], inner[1])
    ends = along_line(-inner[0], outer[1])

    # While its height is still 0, the density gives the rise from its highest mode.
    density = density._replace(mode=xp.where(rates[0] > rates[1], modes[1], modes[0]))
    rise = density.over_nodes().on_side(rates[..., None], distances)
    top = stop_gradient(xp.max(rise, axis=(0, -1)))
    masses = lengths * xp.exp(rise - top[..., None])
    masses = along_line(masses[0], masses[1])
    total = xp.sum(masses, axis=-1)
    log_height = -top - xp.log(total)
    log_normalizer = density.main_side().at(density.mode) - log_height
    density = density._replace(log_height=log_height)
    return Table(density, starts, ends, nodes, masses / total[..., None], log_normalizer)


def rule(x: Array) -> tuple[Array, Array]:
    """Return the nodes and weights of one panel on [0, 1], as arrays like x."""
    return like(_NODES, x), like(_WEIGHTS, x)


def table_of(*parameters: Array) -> Table:
    """Tabulate parameters of one shape and type. Constants take NumPy, which compiles nothing."""
    if not all(is_constant(x) and not on_accelerator(x) for x in parameters):
        return jit_call(tabulate, *parameters)
    example = parameters[0]
    flat = np.reshape(list(map(to_numpy, parameters)), (3, -1))
    is_small = flat.shape[1] <= BLOCK
    fields = list(_cached_fields(flat.tobytes(), flat.dtype) if is_small else _fields(flat))
    for place, field in enumerate(fields):  # each is freed once its library has a copy
        fields[place] = like(field.reshape((*example.shape, *field.shape[1:])), example)
    count = len(Density._fields)
    return Table(Density(*fields[:count]), *fields[count:])


def _numpy_table(parameters: np.ndarray) -> Table:
    with np.errstate(all="ignore"):
        alpha, beta, nu = parameters
        return tabulate(alpha, beta, nu, closed=True)


def _fields(parameters: np.ndarray) -> list[np.ndarray]:
    """List the fields of the density and of the table, for parameters of shape (3, batch)."""
    size = parameters.shape[1]
    fields: list[np.ndarray] = []
    for start in range(0, max(size, 1), BLOCK):  # an empty batch needs the fields' shapes too
        density, *rest = _numpy_table(parameters[:, start : start + BLOCK])
        block = [*density, *rest]
        if not fields:
            fields = [np.empty((size, *x.shape[1:]), x.dtype) for x in block]
        for field, values in zip(fields, block, strict=True):
            field[start : start + BLOCK] = values
    return fields


@lru_cache(maxsize=32)
def _cached_fields(parameters: bytes, dtype: np.dtype) -> list[np.ndarray]:
    """A prior that is made inside a model comes again at every step."""
    fields = _fields(np.frombuffer(parameters, dtype).reshape(3, -1))
    for field in fields:
        field.flags.writeable = False
    return fields


def numpy_density(*parameters: Array) -> Density:
    """Return the density in NumPy's float64, for at most a `BLOCK` of constant parameters."""
    stacked = np.array(list(map(to_numpy, parameters)))
    return _cached_density(stacked.tobytes(), stacked.dtype, stacked.shape[1:])


@lru_cache(maxsize=32)
def _cached_density(parameters: bytes, dtype: np.dtype, shape: Shape) -> Density:
    own = _cached_fields(parameters, dtype)[: len(Density._fields)]
    fields = [field.astype(float).reshape(shape)[()] for field in own]
    return (ClosedDensity if ClosedSide.is_accurate(*fields[:3]) else Density)(*fields)


def evaluate(function: Callable[[Table, Array], Array], table: Table, value: Array) -> Array:
    """Call one of the functions below, at values that broadcast against the table's batch."""
    _, value = floats(table.log_normalizer, value)
    return jit_call(function, table, with_batch(value, table.log_normalizer.shape))


# The distribution of η


def log_prob(table: Table, logits: Array) -> Array:
    return table.density.log_prob(logits)


def _variance(table: Table, values: Array, mean: Array) -> Array:
    return table.expect((values - mean[..., None]) ** 2)


def logit_moments(table: Table) -> tuple[Array, Array]:
    """Return the mean and the variance of η."""
    xp = namespace(table.nodes)
    # Mirrored terms are added first, so that the mean of a symmetric distribution is exactly 0.
    terms = table.weights * table.nodes
    mean = xp.sum(terms + xp.flip(terms, axis=-1), axis=-1) / 2
    return mean, _variance(table, table.nodes, mean)


def logit_entropy(table: Table) -> Array:
    return -table.expect(table.density.over_nodes().log_prob(table.nodes))


def kl_divergence(p: Table, q: Table) -> Array:
    log_p, log_q = (table.density.over_nodes().log_prob(p.nodes) for table in (p, q))
    return clamp(p.expect(log_p - log_q), low=0.0)


def _by_panel(table: Table) -> Array:
    """Arrange the nodes' probabilities with a row for each panel."""
    xp = namespace(table.weights)
    return xp.reshape(table.weights, (*table.starts.shape, len(rule(table.weights)[0])))


def _mass_between(density: Density, start: Array, end: Array) -> Array:
    """Integrate the density from one point of a panel to another, which may lie below it."""
    xp = namespace(start)
    nodes, weights = rule(start)
    width = end - start
    log_heights = density.over_nodes().log_prob(start[..., None] + width[..., None] * nodes)
    return width * xp.sum(weights * xp.exp(log_heights), axis=-1)


def cdf(table: Table, logits: Array) -> Array:
    """Add the panels that lie below each logit to the part of the one that it lies in."""
    xp = namespace(logits)
    point = logits[..., None]
    passed = table.ends <= point
    within = (table.starts <= point) & ~passed
    whole = xp.sum(xp.where(passed, xp.sum(_by_panel(table), axis=-1), 0.0), axis=-1)
    start = xp.sum(xp.where(within, table.starts, 0.0), axis=-1)
    end = xp.where(xp.any(within, axis=-1), logits, start)
    total = clamp(whole + _mass_between(table.density, start, end), high=1.0)
    return xp.where(xp.isnan(logits), xp.nan, total)


def _before(masses: Array, upper: Array) -> Array:
    """Sum the mass before each entry of the last axis, from the far end where `upper` holds."""
    xp = namespace(masses)
    forwards, backwards = (
        xp.cumulative_sum(ordered, axis=-1, include_initial=True)[..., :-1]
        for ordered in (masses, xp.flip(masses, axis=-1))
    )
    return xp.where(upper[..., None], xp.flip(backwards, axis=-1), forwards)


def icdf(table: Table, u: Array) -> Array:
    """Find the quantile of η. Its last Newton steps carry the implicit gradient, −(∂F/∂θ) / p."""
    xp = namespace(u)
    u, _ = xp.broadcast_arrays(u, table.log_normalizer)
    # The upper half is counted from the right, where its small masses keep their digits.
    upper = u > 0.5
    direction = 1 - 2 * xp.astype(upper, u.dtype)
    tail = xp.where(upper, 1 - u, u)

    by_panel = _by_panel(table)
    before = _before(xp.sum(by_panel, axis=-1), upper)
    reached = xp.sum(indices(before < tail[..., None], u), axis=-1)
    reached = xp.where(reached > 0, reached, 1)
    panel = xp.where(upper, before.shape[-1] - reached, reached - 1)[..., None]

    def pick(rows: Array) -> Array:
        """Take each quantile's own panel from rows that have one for each panel."""
        rows = rows[(None,) * (panel.ndim + 1 - rows.ndim)]
        return xp.take_along_axis(rows, panel[..., None], axis=-2)[..., 0, :]

    start, end, outside = (pick(x[..., None])[..., 0] for x in (table.starts, table.ends, before))
    edge = xp.where(upper, end, start)
    wanted = tail - outside

    # Begin as if each node's mass were spread evenly over its own stretch.
    masses = stop_gradient(pick(by_panel))
    floor = smallest_normal(u)  # keeps a mass that has underflowed from giving 0/0
    filled = (stop_gradient(wanted)[..., None] - _before(masses, upper)) / (masses + floor)
    _, stretches = rule(u)
    guess = edge + direction * (end - start) * xp.sum(clamp(filled, 0.0, 1.0) * stretches, axis=-1)

    def newton(logits: Array, density: Density, wanted: Array) -> Array:
        excess = _mass_between(density, edge, logits) - direction * wanted
        step = excess / (xp.exp(density.log_prob(logits)) + floor)
        # The value stays in its panel, even between two modes; the gradient is the step's own.
        free = logits - step
        return clamp(stop_gradient(free), start, end) + (free - stop_gradient(free))

    fixed_density = type(table.density)(*map(stop_gradient, table.density))
    fixed_wanted = stop_gradient(wanted)
    steps = 3 if is_double(u) else 2  # each doubles the digits, and float64 has twice as many
    logits = repeat(steps, lambda x: newton(x, fixed_density, fixed_wanted), guess)
    # Each step doubles the order of the derivatives that are right: two give three orders.
    logits = repeat(2, lambda x: newton(x, table.density, wanted), logits)
    return xp.where(tail == 0, -direction * xp.inf, logits)


def _statistics(logits: np.ndarray) -> np.ndarray:
    """Stack what α, β and ν multiply in the log density."""
    return np.array([-softplus(-logits), -softplus(logits), cb.log_normalizing_constant(logits)])


def quantile_and_gradients(parameters: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit's quantile, and along a first axis its derivatives in α, β and ν.

    Each is −(∂F/∂θ)/p, where ∂F/∂θ integrates the centred statistic over the nearer tail.
    """
    table = _numpy_table(parameters)
    logits = icdf(table, u)
    side = np.where(u > 0.5, -1.0, 1.0)[..., None]  # mirrors the upper tail into a lower one
    # This index puts the axes that u has beyond the batch's after the axis of the statistics.
    extra = (slice(None), *[None] * (u.ndim + 1 - parameters.ndim))
    nodes, weights = rule(u)
    statistics = _statistics(table.nodes)
    centre = table.expect(statistics)[..., None]
    centred = (table.weights * (statistics - centre)).reshape(3, *table.starts.shape, len(nodes))

    # The tail is the panels that the quantile has passed, and a part of the one that it lies in.
    outer, inner = np.sort([side * table.starts, side * table.ends], axis=0)
    point = side * logits[..., None]
    passed = inner <= point
    within = (outer <= point) & (point < inner)
    width = np.sum(within * (point - outer), axis=-1, keepdims=True)
    last = side * (point - width * nodes)
    masses = width * weights * np.exp(table.density.over_nodes().log_prob(last))
    tail = np.sum(passed * centred.sum(axis=-1)[extra], axis=-1)
    tail += np.sum(masses * (_statistics(last) - centre[extra]), axis=-1)
    return logits, -side[..., 0] * tail / np.exp(table.density.log_prob(logits))


# The distribution of λ, by a change of variable


def log_jacobian(logits: Array) -> Array:
    """Return log dλ/dη."""
    xp = namespace(logits)
    _, a = reflect(logits)
    return -a - 2 * xp.log1p(xp.exp(-a))


def probs_log_prob(table: Table, probs: Array) -> Array:
    """Return the log density of λ. At 0 and 1 it is the limit, where C(λ) grows as |log λ|."""
    xp = namespace(probs)
    density = table.density
    logits = logit(probs)
    inside = density.log_prob(logits) - log_jacobian(logits)
    shape = xp.where(probs > 0.5, density.concentration0, density.concentration1)
    flat = xp.where(density.nu > 0, xp.inf, -table.log_normalizer)
    limit = xp.where(shape > 1, -xp.inf, xp.where(shape < 1, xp.inf, flat))
    return xp.where((probs == 0) | (probs == 1), limit, inside)


def probs_moments(table: Table) -> tuple[Array, Array]:
    """Return the mean and the variance of λ, from its distance to the nearer boundary."""
    sign = table.mode_sign()
    distances = sigmoid(-sign[..., None] * table.nodes)
    mean = table.expect(distances)
    return namespace(sign).where(sign > 0, 1 - mean, mean), _variance(table, distances, mean)


def probs_entropy(table: Table) -> Array:
    return logit_entropy(table) + table.expect(log_jacobian(table.nodes))


def probs_cdf(table: Table, probs: Array) -> Array:
    xp = namespace(probs)
    return xp.where(probs <= 0, 0.0, xp.where(probs >= 1, 1.0, cdf(table, logit(probs))))


def with_finite_logit(probs: Array) -> Array:
    """Move draws that rounded to 0 or 1 to the nearest number with a finite logit."""
    return clamp(probs, smallest_normal(probs), largest_below_one(probs))


def warn_of_lost_mass(table: Table) -> None:
    """Warn if much of the mass lies closer to 0 or 1 than λ's type can express."""
    nodes = table.nodes
    with fold_constants(nodes, table):  # so that a constant prior warns under jit too
        limits = smallest_normal(nodes), largest_below_one(nodes)
        low, high = (math.log(probs / (1 - probs)) for probs in limits)
        lost = table.expect(1.0 * ((nodes < low) | (nodes > high)))
        if not is_traced(lost) and bool((lost > _MAX_LOST_MASS).any()):
            warnings.warn(
                f"{lost.max().item():.1%} of this CBeta's mass lies closer to 0 or 1 than λ can "
                f"be in {nodes.dtype}. Use LogitCBeta, and pass its draws as `logits`.",
                stacklevel=3,
            )


# Conjugacy


def counts(x: Array, weights: Array, validate: bool) -> list[Array]:
    """Return what CB observations along the first axis add to α, β and ν."""
    x, weights = weighted(x, weights, validate)
    return [namespace(x).sum(weights * count, axis=0) for count in (x, 1 - x, 1.0)]


def log_evidence(prior: Table, posterior: Table, ones: Array, zeros: Array, count: Array) -> Array:
    """Apply Bayes' rule at the posterior's mode. A difference of two log Z would cancel."""
    at = stop_gradient(posterior.mode_sign() * posterior.density.mode)
    xp = namespace(at)
    from_peak = xp.where(at > 0, -zeros, ones)
    log_likelihood = at * from_peak + count * cb.log_prob(at, xp.astype(at > 0, at.dtype))
    return log_likelihood + evaluate(log_prob, prior, at) - posterior.density.log_height
