"""Micobin: cobin with an order k that is drawn for each value (Lee et al., arXiv:2504.15269).

P(k) is proportional to k·(1 − ψ)ᵏ⁻¹, up to `max_order`. The density's sum over k is a power series
whose coefficients depend on the data alone. They are computed in float64, and cached.
"""

import math
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import NamedTuple

import numpy as np

from . import cb
from .arrays import (
    Array,
    add_at,
    arange_like,
    broadcast_shapes,
    floats,
    fold_constants,
    indices,
    is_constant,
    jit_call,
    largest_below_one,
    like,
    map_rows,
    move_axis,
    namespace,
    repeat,
    size_of,
    smallest_normal,
    stop_gradient,
    table_like,
    take_last,
    to_numpy,
    untraced,
)
from .base import Bin, LogTail, Noise, Purpose, UnitDistribution
from .checks import check
from .cobin import MAX_ORDER, log_base
from .memory import of_data
from .numerics import cap_log_prob, clamp, expm1, logsumexp, panels, safe_log

DEFAULT_MAX_ORDER = 200
"""A higher cut suits smaller dispersions, and costs more terms."""

_BLOCK = 2**13
"""The running sums of this many values stay in the processor's cache."""
_MAX_TERMS_AT_ONCE = 2**23
"""Beyond this many terms, a cdf takes its panels one at a time."""
_MAX_DOUBLE_TERMS = 2**25
"""A larger table of terms, beyond 256 MB, is stored in float32. The terms are positive and modest,
so a density errs by at most 6e-8 of itself. The sums stay in float64, and so stay smooth."""
_NODES = 12
"""The nodes of a panel. They are exact for a polynomial of degree 23."""
_PANEL_SDS = 6
"""A panel's width, in standard deviations of the narrowest cobin."""
_SPARE_ORDERS = 30
"""These are added to the largest order, so that a low one does not make the grid coarse."""
_KINKED = 9
"""Panels break at the knots of the orders up to this. Higher orders are smoother at theirs."""
_REACH = 19
"""The grid runs to e^−19 from 0 and from 1, which covers |η| up to 1e7."""
_MIN_MASS = 1e-300
"""It keeps a bin's log probability, and its gradient, finite at an order that rules the bin out."""


def check_parameters(dispersion: Array, max_order: int, validate: bool) -> None:
    if not isinstance(max_order, Integral) or not 1 <= int(max_order) <= MAX_ORDER:
        raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
    if validate:
        check((dispersion > 0) & (dispersion <= 1), "dispersion must lie in (0, 1]", dispersion)


# The distribution of the order


def orders_like(x: Array, max_order: int) -> Array:
    """Return 1 … max_order, with the library, type and device of x."""
    return 1 + arange_like(max_order, x)


def _log_retention(dispersion: Array) -> Array:
    """Return log(1 − ψ). It stays finite at ψ = 1, where order 1 multiplies it by 0."""
    return namespace(dispersion).log1p(-clamp(dispersion, high=largest_below_one(dispersion)))


def _order_kernel(dispersion: Array, k: Array) -> Array:
    """Return log(k·(1 − ψ)ᵏ⁻¹), with the orders along a new last axis."""
    return namespace(k).log(k) + (k - 1) * _log_retention(dispersion)[..., None]


def _sum_powers(coefficients: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Sum coefficients[i]·tⁱ by Horner's rule, in place and for some values at a time.

    The values run along the last axis of both arrays. No array of values × terms is made.
    """
    coefficients = np.broadcast_to(coefficients, (len(coefficients), t.shape[-1]))
    totals = np.zeros_like(t)
    for first in range(0, t.shape[-1], _BLOCK):
        some = slice(first, first + _BLOCK)
        total, variable = totals[..., some], t[..., some]
        for coefficient in coefficients[::-1, some]:
            total *= variable
            total += coefficient
    return totals


def log_order_total(dispersion: Array, orders: Array) -> Array:
    """Return the logarithm of the normaliser of the distribution of k."""
    if isinstance(dispersion, np.ndarray) and dispersion.size > _BLOCK:
        return np.log(_sum_powers(orders[:, None], 1 - dispersion))
    return logsumexp(_order_kernel(dispersion, orders))


def order_log_probs(dispersion: Array, max_order: int) -> Array:
    """Return micobin's log P(k), where P(k) is proportional to k·(1 − ψ)ᵏ⁻¹ on 1 … max_order."""
    kernel = _order_kernel(dispersion, orders_like(dispersion, max_order))
    return kernel - logsumexp(kernel)[..., None]


def truncated_mass(dispersion: Array, max_order: Array) -> Array:
    """Return the probability that the uncut distribution of k has above max_order."""
    xp = namespace(dispersion)
    return (1 + max_order * dispersion) * xp.exp(max_order * _log_retention(dispersion))


def mass_up_to(dispersion: Array, order: Array) -> Array:
    """Return 1 − `truncated_mass`, with its digits kept for a small dispersion."""
    xp = namespace(dispersion)
    # Below this its rounding outweighs its effect on the ratios of these masses.
    dispersion = clamp(dispersion, low=float(xp.finfo(dispersion.dtype).eps) ** 0.7)
    return -expm1(xp.log1p(order * dispersion) + order * _log_retention(dispersion))


# The density


def _log_base_table(y: Array, max_order: int) -> Array:
    orders = tuple(range(1, max_order + 1))
    return log_base(y[..., None], orders_like(y, max_order), orders)


def log_base_table(y: Array, max_order: int) -> Array:
    """Return log hₖ(y) for k = 1 … max_order, along a new last axis."""
    return of_data(_log_base_table, max_order, y)


class Series(NamedTuple):
    """Micobin's density as a power series, in all that depends on y alone."""

    best: Array
    """The largest CB log density that y can have."""
    terms: Array
    """k·hₖ(y)·exp((k − 1)·best) from k = 2, which grows only as k^1.5, folded into a square."""
    orders: Array


class FixedSeries(Series):
    """The series of data that is used often and needs no gradient. The square's axes lead."""

    @classmethod
    def of(cls, y: np.ndarray, max_order: int) -> "FixedSeries":
        """Fill the table some values at a time, so that it never exists twice."""
        shape = (*_square(max_order), len(y))
        is_large = math.prod(shape) > _MAX_DOUBLE_TERMS
        terms = np.empty(shape, np.float32 if is_large else y.dtype)
        best = np.empty_like(y)
        for first in range(0, len(y), _BLOCK):
            some = slice(first, first + _BLOCK)
            series = series_of(y[some], max_order)
            best[some] = series.best
            terms[..., some] = np.moveaxis(series.terms, 0, -1)
        return cls(best, terms, orders_like(y, max_order))

    def at(self, log_t: Array) -> Array:
        """Sum the series by Horner's rule, with its first derivative. There is no second."""
        xp = namespace(log_t)
        fixed = stop_gradient(log_t)
        t = xp.exp(fixed)
        if isinstance(t, np.ndarray):
            return t * _sum_powers(self.terms.reshape(-1, t.shape[-1]), t)

        def through_row(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            row, value, derivative = state
            for term in reversed(list(self.terms[row])):
                value, derivative = value * t + term, derivative * t + value
            return row - 1, value, derivative

        rows = len(self.terms)
        _, value, derivative = repeat(rows, through_row, (indices(rows - 1, t), 0 * t, 0 * t))
        # The last factor is 0. It gives the sum its derivative in log t.
        return t * (value + (value + derivative * t) * (log_t - fixed))


def _square(max_order: int) -> tuple[int, int]:
    """Count rows and columns for the terms from order 2 on, and at least one 0 after them."""
    columns = int(max_order**0.5)
    return math.ceil(max_order / columns), columns


def _series(y: Array, max_order: int) -> Array:
    """Lay out `Series.best` and the padded terms along a new axis, to be cached as one."""
    xp = namespace(y)
    inside = (y > 0) & (y < 1)
    distance = stop_gradient(xp.where(inside, xp.minimum(y, 1 - y), 0.5))
    distance = clamp(distance, low=smallest_normal(y))
    best = cb.log_prob(cb.inverse_mean(distance), distance)[..., None]
    k = orders_like(y, max_order)
    terms = k * xp.exp(_log_base_table(y, max_order) + (k - 1) * best)
    spare = math.prod(_square(max_order)) - (max_order - 1)
    padding = xp.zeros_like(terms[..., :spare])
    return xp.concat([best, terms[..., 1:], padding], axis=-1)


def series_of(y: Array, max_order: int, cached: bool = True) -> Series:
    series = of_data(_series, max_order, y) if cached else _series(y, max_order)
    terms = namespace(y).reshape(series[..., 1:], (*y.shape, *_square(max_order)))
    return Series(series[..., 0], terms, orders_like(y, max_order))


def _terms(logits: Array, dispersion: Array, y: Array, series: Series) -> tuple[Array, Array]:
    """Return the log density of order 1, and what all higher orders add, as a multiple of it."""
    xp = namespace(y)
    best, terms, _ = series
    single = cb.log_prob(logits, y)
    # At 0 and 1 only k = 1 has density. Elsewhere the series' variable is at most 1.
    log_t = xp.where((y > 0) & (y < 1), single - best + _log_retention(dispersion), 0.0)
    if isinstance(series, FixedSeries):
        return single, series.at(log_t)
    # tᵏ splits into a row's and a column's power: 2√K exponentials in place of K.
    rows, columns = terms.shape[-2:]
    fine = xp.exp(log_t[..., None] * (arange_like(columns, y) + 1))
    coarse = xp.exp(log_t[..., None] * (arange_like(rows, y) * columns))
    # No matrix product: autocast would lower its precision.
    of_rows = xp.sum(terms * fine[..., None, :], axis=-1)
    return single, xp.sum(coarse * of_rows, axis=-1)


def log_prob(logits: Array, dispersion: Array, y: Array, series: Series) -> Array:
    single, higher = _terms(logits, dispersion, y, series)
    return single + namespace(y).log1p(higher) - log_order_total(dispersion, series.orders)


# Bins. Order 1 has a closed form. Wherever a higher order adds anything to it, its density changes
# no faster than a bell of sd 1/√k in logit(y). So one grid, even in that logit, suits every η, and
# the quadrature's nodes depend on the bin alone.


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
    """The parts of some bins, one after the other, as distances from the nearer boundary."""

    bin: Array
    """The number of the bin that each part belongs to."""
    side: Array
    """1 for a part below 1/2, and −1 for one above."""
    nodes: Array
    weights: Array


def cover(low: Array, high: Array, max_order: int, reach: int = _REACH) -> Panels:
    """Cut bins, given as vectors of edges, along the grid.

    Only where those can be read are the empty parts left out.
    """
    example = low
    constant = is_constant(low) and is_constant(high)
    if constant:
        low, high = to_numpy(low).astype(float), to_numpy(high).astype(float)
    xp = namespace(low)
    grid = like(_grid(max_order, reach), low)
    # The first axis holds the bins as seen from 0, and as seen from 1.
    near = xp.stack([low, 1 - high])[..., None]
    far = xp.stack([high, 1 - low])[..., None]
    edges = xp.where(grid <= near, near, xp.where(grid >= far, far, grid))
    starts, ends = (clamp(part, high=0.5) for part in (edges[..., :-1], edges[..., 1:]))
    if constant:
        side, bin, part = np.nonzero(ends > starts)
    else:
        side, bin, part = np.indices(tuple(map(int, starts.shape))).reshape(3, -1)
    nodes, weights = panels(starts[side, bin, part], ends[side, bin, part], _NODES)
    nodes = xp.where(nodes > 0, nodes, 0.25)  # an empty part at a boundary gets a harmless place
    if constant:
        nodes, weights = like(nodes, example), like(weights, example)
    signs = like(1 - 2 * side, example)[:, None]
    return Panels(indices(bin, example), signs, nodes, weights)


def log_bins(logits: Array, dispersion: Array, bin: Bin, parts: Panels, series: Series) -> Array:
    """Return the log probabilities of bins along the last axis, from their `cover` and series."""
    xp = namespace(logits)
    empty = bin.width <= 0
    single = cb.log_bin(logits, bin._replace(width=xp.where(empty, 1.0, bin.width)))
    at_nodes = (x[..., parts.bin, None] for x in xp.broadcast_arrays(logits, dispersion, single))
    node_logits, node_dispersion, reference = at_nodes
    first, higher = _terms(parts.side * node_logits, node_dispersion, parts.nodes, series)
    # Measured against order 1's probability, the other orders' can neither overflow nor vanish.
    ratios = xp.sum(parts.weights * xp.exp(first - reference) * higher, axis=-1)
    total = single + xp.log1p(add_at(ratios, parts.bin, single.shape[-1]))
    total = total - log_order_total(dispersion, series.orders)
    return xp.where(empty, -xp.inf, cap_log_prob(total))


def log_interval(
    logits: Array, dispersion: Array, low: Array, high: Array, max_order: int
) -> Array:
    """Return log P(low ≤ Y ≤ high)."""
    xp = namespace(logits)
    shape = broadcast_shapes(*(x.shape for x in (logits, dispersion, low, high)))
    sizes = broadcast_shapes(low.shape, high.shape, (1,) * len(shape))
    # The axes along which bins differ go last, and become one.
    axes = tuple(sorted(range(len(shape)), key=lambda axis: sizes[axis] != 1))
    shared = [shape[axis] for axis in axes if sizes[axis] == 1]

    def by_bin(x: Array) -> Array:
        moved = xp.permute_dims(xp.broadcast_to(x, shape), axes)
        return xp.reshape(moved, (*shared, math.prod(sizes)))

    with fold_constants(logits, low, high):
        low, high = (xp.reshape(xp.broadcast_to(x, sizes), (-1,)) for x in (low, high))
        parts = cover(low, high, max_order)
        series = series_of(parts.nodes, max_order)
    bin = Bin.between(low, high)
    flat = jit_call(log_bins, by_bin(logits), by_bin(dispersion), bin, parts, series)
    moved = xp.reshape(flat, tuple(shape[axis] for axis in axes))
    original_order = tuple(axes.index(axis) for axis in range(len(axes)))
    return xp.permute_dims(moved, original_order)


def _higher_mass(
    logits: Array, dispersion: Array, nodes: Array, weights: Array, series: Series
) -> Array:
    """Integrate the orders above 1 over nodes along the last axis, without the normaliser."""
    single, higher = _terms(logits[..., None], dispersion[..., None], nodes, series)
    return namespace(nodes).sum(weights * namespace(nodes).exp(single) * higher, axis=-1)


def _panel_masses(logits: Array, dispersion: Array, max_order: int) -> Array:
    """Return the `_higher_mass` of each panel of the grid, along a new last axis."""
    grid = table_like(_grid(max_order, _REACH), logits)
    with fold_constants(logits):
        nodes, weights = panels(grid[:-1], grid[1:], _NODES)
        best, terms, orders = series_of(nodes, max_order)
    if size_of(logits.shape) * math.prod(terms.shape) <= _MAX_TERMS_AT_ONCE:
        series = Series(best, terms, orders)
        return jit_call(
            _higher_mass, logits[..., None], dispersion[..., None], nodes, weights, series
        )

    def of_panel(nodes: Array, weights: Array, best: Array, terms: Array) -> Array:
        return _higher_mass(logits, dispersion, nodes, weights, Series(best, terms, orders))

    return move_axis(map_rows(of_panel, nodes, weights, best, terms), 0, -1)


def _log_tail(
    logits: Array, dispersion: Array, masses: Array, x: Array, upper: Array, max_order: int
) -> Array:
    """Compute a `LogTail` from the whole panels in it, and the part of the one that x lies in.

    `masses` has the `_panel_masses` as seen from 0 and as seen from 1, along its first axis.
    """
    xp = namespace(x)
    grid = table_like(_grid(max_order, _REACH), x)
    from_one = x > 0.5
    distance = xp.where(from_one, 1 - x, x)
    panel = xp.sum(indices(distance[..., None] >= grid[1:-1], x), axis=-1)
    outwards = from_one == upper  # true where the tail ends at the boundary that x is near
    start = xp.where(outwards, take_last(grid, panel), distance)
    end = xp.where(outwards, distance, take_last(grid, panel + 1))
    nodes, weights = panels(start, end, _NODES)
    nodes = xp.where(nodes > 0, nodes, 0.25)  # an empty part at a boundary gets a harmless place
    mirrored = xp.where(from_one, -logits, logits)
    series = series_of(nodes, max_order, cached=False)  # a search never comes to these again
    part = _higher_mass(mirrored, dispersion, nodes, weights, series)

    own = xp.where(from_one[..., None], masses[1], masses[0])
    numbers = indices(arange_like(own.shape[-1], x), x)
    is_in_tail = xp.where(
        outwards[..., None], numbers < panel[..., None], numbers > panel[..., None]
    )
    other_half = xp.where(from_one, xp.sum(masses[0], axis=-1), xp.sum(masses[1], axis=-1))
    whole = xp.sum(xp.where(is_in_tail, own, 0.0), axis=-1) + xp.where(outwards, 0.0, other_half)
    single = xp.exp(cb.log_interval(logits, xp.where(upper, x, 0.0), xp.where(upper, 1.0, x)))
    return safe_log(single + whole + part) - log_order_total(dispersion, orders_like(x, max_order))


class Values(NamedTuple):
    """Data that a fit uses many times, with all that depends on it alone."""

    x: Array
    series: Series


class Bins(NamedTuple):
    """A vector of bins that a fit uses many times, with all that depends on it alone."""

    bin: Bin
    parts: Panels
    series: Series


@dataclass(frozen=True)
class Micobin(UnitDistribution):
    """It has the mean of the CB of the same logit, and about `dispersion` times its variance."""

    logits: Array
    dispersion: Array
    max_order: int

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.logits, self.dispersion

    @property
    def has_tables(self) -> bool:
        return True

    @staticmethod
    def prepare(x: np.ndarray, max_order: int) -> Values:
        """Prepare a vector of data for `log_prob`, which then has one derivative, and none in x."""
        return Values(x, FixedSeries.of(x, max_order))

    @staticmethod
    def prepare_bins(low: np.ndarray, high: np.ndarray, max_order: int, reach: int) -> Bins:
        """Prepare vectors of edges for `log_bin`. The nodes run to exp(−reach) from 0 and 1."""
        parts = cover(low, high, max_order, reach)
        return Bins(Bin.between(low, high), parts, series_of(parts.nodes, max_order))

    def log_prob(self, x: Array | Values) -> Array:
        if isinstance(x, Values):
            return log_prob(self.logits, self.dispersion, *x)
        with fold_constants(self.logits, x):
            _, x = floats(self.example, x)
            series = series_of(x, self.max_order)
        logits, dispersion, x = floats(self.logits, self.dispersion, x)
        return jit_call(log_prob, logits, dispersion, x, series)

    def log_bin(self, bin: Bin | Bins) -> Array:
        if isinstance(bin, Bins):
            return log_bins(self.logits, self.dispersion, *bin)
        return super().log_bin(bin)

    def log_interval(self, low: Array, high: Array) -> Array:
        logits, dispersion, _ = floats(self.logits, self.dispersion, low)
        return log_interval(logits, dispersion, low, high, self.max_order)

    def log_tail(self) -> LogTail:
        """All values share the grid's panels, so each adds only a part of one."""
        logits, dispersion = namespace(self.logits).broadcast_arrays(self.logits, self.dispersion)
        both_ways = namespace(logits).stack([logits, -logits])
        masses = _panel_masses(both_ways, dispersion, self.max_order)

        def log_tail(x: Array, upper: Array) -> Array:
            arrays = floats(logits, dispersion, masses, x)
            return jit_call(_log_tail, *arrays, upper, max_order=self.max_order)

        return log_tail

    @property
    def mean(self) -> Array:
        return cb.CB(self.logits).mean

    @property
    def order_probs(self) -> Array:
        """P(k) for k = 1 … max_order, along a new last axis."""
        log_probs = order_log_probs(self.dispersion, self.max_order)
        return namespace(log_probs).exp(log_probs)

    @property
    def truncated_mass(self) -> Array:
        return truncated_mass(self.dispersion, self.max_order)

    @property
    def variance(self) -> Array:
        weights = self.order_probs / orders_like(self.logits, self.max_order)
        return cb.CB(self.logits).variance * namespace(weights).sum(weights, axis=-1)

    def orders_at(self, u: Array) -> Array:
        """Find the quantiles of the order, without an array of values × orders."""
        xp = namespace(u)
        dispersion = stop_gradient(self.dispersion)
        if size_of(dispersion.shape) == 1:
            probs = xp.reshape(stop_gradient(self.order_probs), (-1,))
            up_to = xp.cumulative_sum(probs)
            return 1 + xp.astype(xp.searchsorted(up_to[:-1], u, side="right"), u.dtype)
        # Each value has its own cdf, so a bisection finds its order a bit at a time.
        wanted = u * mass_up_to(dispersion, self.max_order)
        passed = xp.zeros_like(wanted)
        for bit in reversed(range(self.max_order.bit_length())):
            further = passed + 2**bit
            is_below = mass_up_to(dispersion, further) <= wanted
            passed = xp.where(is_below, further, passed)
        return clamp(passed + 1, high=float(self.max_order))

    def draw(self, noise: Noise) -> Array:
        logits, _ = namespace(self.logits).broadcast_arrays(self.logits, self.dispersion)
        order = self.orders_at(noise.uniform(Purpose.ORDER, logits))
        return noise.cobin(order, logits, self.max_order)


@dataclass(frozen=True)
class ByOrder:
    """Cobin's log probabilities at several integer orders at once, for a model that infers k.

    The orders run along a new last axis. The data is a vector of values, or of prepared bins.
    """

    max_order: int

    def prepare_bins(self, low: np.ndarray, high: np.ndarray, reach: int) -> Panels:
        """Place nodes that suit every order and logit. They run to exp(−reach) from 0 and 1."""
        return cover(low, high, self.max_order, reach)

    def log_base(self, data: np.ndarray | Panels, orders: np.ndarray | None = None) -> np.ndarray:
        """Return the part that no logit changes, at these orders or else at all."""
        points = data.nodes if isinstance(data, Panels) else data
        if orders is None:
            return log_base_table(points, self.max_order)
        if isinstance(data, Panels):
            orders = orders[..., None, :]  # the nodes of a panel have an axis of their own
        every_order = tuple(range(1, self.max_order + 1))
        return log_base(points[..., None], orders, every_order)

    def log_prob(
        self, logits: Array, orders: Array, log_base: Array, data: Array | Panels
    ) -> Array:
        """Return each value's log density, or each bin's log probability, from the `log_base`."""
        if not isinstance(data, Panels):
            return log_base + orders * cb.log_prob(logits, data)[..., None]
        xp = namespace(logits)
        node_logits = data.side * logits[..., data.bin, None]
        tilts = cb.log_prob(node_logits, data.nodes)[..., None]
        densities = xp.exp(log_base + orders[..., None, :] * tilts)
        of_panels = xp.sum(data.weights[..., None] * densities, axis=-2)
        of_bins = add_at(move_axis(of_panels, -1, -2), data.bin, logits.shape[-1])
        return move_axis(xp.log(of_bins + _MIN_MASS), -1, -2)
