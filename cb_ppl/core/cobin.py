"""Cobin: the mean of k continuous Bernoulli draws (Lee et al., arXiv:2504.15269).

Its density is hₖ(y)·p(y)ᵏ, where p is the CB's density and hₖ that of the mean of k uniforms.
A real order stands for the mixture of the two integer orders around it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple, Self

import numpy as np

from . import cb
from .arrays import (
    Array,
    arange_like,
    broadcast_shapes,
    floats,
    fold_constants,
    indices,
    is_constant,
    is_double,
    is_traced,
    jit_call,
    namespace,
    on_accelerator,
    size_of,
    stop_gradient,
    table_like,
    take_last,
    take_rows,
    to_numpy,
    untraced,
    without_gradient,
)
from .base import Noise, Purpose, UnitDistribution
from .checks import check_range
from .memory import of_data
from .numerics import cap_log_prob, clamp, first_failure, logsumexp, panels, polynomial

MAX_ORDER = 500
"""The largest order. The tables' size grows with its square."""
EVERY_ORDER = tuple(range(1, MAX_ORDER + 1))

_MAX_CACHED = 2**14
"""Beyond this many values, as in a batch of images, looking hₖ up costs more than computing it."""
_MAX_EXPONENT = 80.0
"""Its exponential is finite in float32."""
_DEPTH = 26.0
"""The density counts as 0 where its logarithm has fallen by this much."""
_FRACTIONS = [0.15, 0.45]
"""Where panels break, on the way from the centre to each end of the stretch that has mass."""
_NODES = 12
"""The nodes of a panel. They are exact for a polynomial of degree 23."""
_WHOLE_REACH = 0.999
"""A search that ends beyond this fraction of its room has found mass up to the bin's edge."""
_GRADED_PANELS = 7
"""The entropy's extra panels at each end, each a quarter as far from it as the last."""
_KINKED = 14
"""Above this order the density is so smooth at its knots that a panel may span them."""


# hₖ(y) is k·fₖ(k·y), for the Irwin–Hall density fₖ. The textbook's alternating sum for that is
# useless past k = 30, but this recursion adds only positive terms:
#
#     fₖ(x) = (x·fₖ₋₁(x) + (k − x)·fₖ₋₁(x − 1)) / (k − 1)
#
# It runs once, at the Chebyshev points of each half-unit of x. There log hₖ is analytic, so a short
# polynomial through those points gives every digit, at a cost that does not grow with k.


@cache
def _polynomials(largest: int, terms: int) -> list[np.ndarray]:
    """Fit for each order a row of coefficients for each half-unit of x up to the middle."""
    points = np.polynomial.chebyshev.chebpts1(terms)
    x = (np.arange(largest)[:, None] + (points + 1) / 2) / 2
    to_chebyshev = np.linalg.inv(np.polynomial.chebyshev.chebvander(points, terms - 1)).T
    to_powers = np.zeros((terms, terms))
    for degree, unit in enumerate(np.eye(terms)):
        to_powers[degree, : degree + 1] = np.polynomial.chebyshev.cheb2poly(unit)

    # The recursion runs on fₖ(x) over its first piece's xᵏ⁻¹ / (k − 1)!, which cannot overflow.
    ratio = np.where(x < 1, 1.0, 0.0)
    tables = []
    for k in range(1, largest + 1):
        # Two rows back is x − 1.
        with np.errstate(under="ignore"):
            ratio[2:] += (k - x[2:]).clip(min=0) / x[2:] * (1 - 1 / x[2:]) ** (k - 2) * ratio[:-2]
        middle = x[:k].mean(axis=1, keepdims=True)
        rise = np.log(ratio[:k]) + (k - 1) * np.log(x[:k] / middle)
        coefficients = rise @ to_chebyshev @ to_powers
        coefficients[:, :1] += (k - 1) * np.log(middle) + math.log(k) - math.lgamma(k)
        # Below x = 1 the logarithm of the power is left out, since it is singular at 0.
        coefficients[:2] = np.eye(1, terms) * (math.log(k) - math.lgamma(k))
        tables.append(coefficients)
    return tables


@untraced
@lru_cache(maxsize=8)
def _table(orders: tuple[int, ...], double: bool) -> tuple[np.ndarray, np.ndarray]:
    """Stack these orders' rows, and return the index at which each order's rows begin."""
    # Rounded up to a hundred, so that the recursion runs for at most five sizes.
    largest = min(MAX_ORDER, 100 * math.ceil(max(orders) / 100))
    terms = 18 if double else 9  # the digits grow in proportion to the terms
    polynomials = _polynomials(largest, terms)
    starts = np.zeros(MAX_ORDER + 1)
    starts[list(orders)] = np.cumsum([0, *orders[:-1]])
    rows = np.vstack([polynomials[k - 1] for k in orders])
    return rows if double else rows.astype(np.float32), starts


def log_base(y: Array, k: Array, orders: tuple[int, ...]) -> Array:
    """Return log hₖ(y). The floats k broadcast with y, and must be among `orders`."""
    xp = namespace(y)
    rows, starts = (table_like(part, y) for part in _table(orders, is_double(y)))
    x = k * xp.where(y > 0.5, 1 - y, y)  # the density is symmetric
    inside = x > 0
    x = xp.where(inside, x, 0.5)
    piece = stop_gradient(xp.minimum(xp.floor(2 * x), k - 1))
    first_row = take_last(starts, indices(k, y))
    coefficients = take_rows(rows, indices(first_row + piece, y))
    by_power = [coefficients[..., power] for power in range(rows.shape[1])]
    within_piece = 4 * x - 2 * piece - 1  # from −1 to 1
    total = polynomial(by_power, within_piece)
    total = total + (k - 1) * xp.log(xp.where(piece < 2, x, 1.0))  # what the table leaves out
    at_boundary = xp.where(k == 1, xp.zeros_like(x), -xp.inf)
    return xp.where(inside, total, at_boundary)


def _cached_log_base(y: Array, k: Array, orders: tuple[int, ...]) -> Array:
    """Return `log_base`. It depends on the data alone, so a gradient step need not pay for it."""
    if on_accelerator(y) or size_of(broadcast_shapes(y.shape, k.shape)) > _MAX_CACHED:
        return log_base(y, k, orders)
    return of_data(log_base, orders, y, k)


def _log_density(y: Array, logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    return log_base(y, k, orders) + k * cb.log_prob(logits, y)


# Real orders


def _where_valid(order: Array, result: Array) -> Array:
    """Return NaN for an order out of range. A traced one cannot raise, but samplers reject NaN."""
    xp = namespace(order)
    return xp.where((order >= 1) & (order <= MAX_ORDER), result, xp.nan)


class Orders(NamedTuple):
    """What is known of some orders before they are used."""

    tabulated: tuple[int, ...]
    """The integer orders that may be needed, which size the tables."""
    are_integers: bool
    """True if every order is an integer and needs no gradient."""

    @classmethod
    def of(cls, order: Array) -> Self:
        """Read the orders if they are constants, and otherwise allow for any."""
        if not is_constant(order):
            return cls(EVERY_ORDER, are_integers=False)
        values = to_numpy(order)
        are_integers = bool((values % 1 == 0).all())
        if values.size > MAX_ORDER:
            return cls(EVERY_ORDER, are_integers)
        if not are_integers:
            lower = Neighbours.of(values).lower
            values = np.append(lower, lower + 1)
        distinct = tuple(np.unique(values).astype(int).tolist())
        return cls(distinct or (1,), are_integers)  # an empty batch still needs a table

    @classmethod
    def without_waiting(cls, order: Array) -> Self:
        """Like `of`, but do not read orders on an accelerator, for which the host would wait."""
        return cls(EVERY_ORDER, are_integers=False) if on_accelerator(order) else cls.of(order)

    def log_average(self, log_quantity: Callable[[Array], Array], order: Array) -> Array:
        """Return a log density or a log probability at these orders, from that at integers."""
        if not self.are_integers:
            return Neighbours.of(order).log_average(log_quantity)
        if len(self.tabulated) < MAX_ORDER or not is_traced(order):
            return log_quantity(order)
        return _where_valid(order, log_quantity(clamp(order, 1.0, float(MAX_ORDER))))


class Neighbours(NamedTuple):
    """The orders `lower` and `lower + 1`, of which the second has the probability `weight`."""

    lower: Array
    weight: Array

    @classmethod
    def of(cls, order: Array) -> Self:
        """At an integer the derivative is that from above, and at the largest from below."""
        xp = namespace(order)
        lower = xp.where(order >= 1, xp.floor(stop_gradient(order)), 1.0)  # NaN must index no table
        lower = clamp(lower, high=MAX_ORDER - 1.0)
        return cls(lower, _where_valid(order, order - lower))

    def average(self, quantity: Callable[[Array], Array]) -> Array:
        """Take the expectation of a function of the integer order."""
        return (1 - self.weight) * quantity(self.lower) + self.weight * quantity(self.lower + 1)

    def log_average(self, log_quantity: Callable[[Array], Array]) -> Array:
        """Like `average`, in log space. An integer order gets its own value, to the last bit."""
        weight = self.weight
        xp = namespace(weight)
        first, second = log_quantity(self.lower), log_quantity(self.lower + 1)
        top = xp.maximum(first, second)
        top = xp.where(weight == 1, second, top)
        top = xp.where(weight == 0, first, top)
        empty = top == -xp.inf
        top = stop_gradient(xp.where(empty, 0.0, top))
        # Only a term of weight 0 can pass the top, and it must not become 0 × ∞.
        first, second = (xp.exp(clamp(x - top, high=_MAX_EXPONENT)) for x in (first, second))
        total = (1 - weight) * first + weight * second
        return xp.where(empty, -xp.inf, top + xp.log(xp.where(empty, 1.0, total)))

    def draw(self, u: Array) -> Array:
        """Choose an integer order for each uniform number."""
        xp = namespace(u)
        order = self.lower + xp.astype(u < self.weight, u.dtype)
        return xp.where(xp.isnan(self.weight), xp.nan, order)


def check_order(order: Array, given: Array) -> Orders | None:
    """Check an order, whatever the validation says, since no other order has a table.

    `given` is the order before it was made a float. If that has an integer type, return its
    `Orders`, which then hold under every transform.
    """
    message = f"order must lie from 1 to {MAX_ORDER}"
    check_range(order, message, 1, MAX_ORDER)
    if isinstance(given, int):
        if not 1 <= given <= MAX_ORDER:  # a trace hides the array, but not the number
            raise ValueError(f"{message}, but found {given}.")
        return Orders((int(given),), are_integers=True)
    if "int" in str(getattr(given, "dtype", "")):
        return Orders(Orders.of(order).tabulated, are_integers=True)
    return None


# Quadrature. The density is log-concave, so a search from the mean finds the stretch of a bin that
# holds its mass, however steep the logit is. Panels cover that, and break at the density's knots.


def _edges(logits: Array, k: Array, low: Array, high: Array, orders: tuple[int, ...]) -> Array:
    """Place the panels' edges, in ascending order along a new last axis."""
    xp = namespace(logits)
    centre = clamp(cb.mean(logits), low, high)
    floor = _log_density(centre, logits, k, orders) - _DEPTH
    room = xp.stack([low - centre, high - centre])

    def has_mass(fraction: Array) -> Array:
        return _log_density(centre + fraction * room, logits, k, orders) > floor

    reach = first_failure(has_mass, xp.full_like(room, 1e-12), xp.ones_like(room), bits=8)
    first = xp.where(reach[0] > _WHOLE_REACH, low, centre + reach[0] * room[0])[..., None]
    last = xp.where(reach[1] > _WHOLE_REACH, high, centre + reach[1] * room[1])[..., None]
    fractions = table_like(_FRACTIONS, centre)
    centre = centre[..., None]
    # The density of order k has knots at j / k. All get as many, and the spare ones are clamped.
    kinked = max([1, *(order for order in orders if order <= _KINKED)])
    knots = (1 + arange_like(kinked - 1, centre)) / k[..., None]
    sides = [centre + (end - centre) * fractions for end in (first, last)]
    edges = xp.concat([first, centre, last, *sides, clamp(knots, first, last)], axis=-1)
    return xp.sort(edges, axis=-1)


def _nodes(edges: Array) -> tuple[Array, Array]:
    """Return the panels' nodes and weights. Those of empty panels get a harmless place."""
    xp = namespace(edges)
    flat = (*edges.shape[:-1], (edges.shape[-1] - 1) * _NODES)
    y, weights = (xp.reshape(x, flat) for x in panels(edges[..., :-1], edges[..., 1:], _NODES))
    counted = (weights > 0) & (y > 0) & (y < 1)
    return xp.where(counted, y, 0.5), xp.where(counted, weights, 0.0)


def log_interval(
    logits: Array, k: Array, low: Array, high: Array, orders: tuple[int, ...]
) -> Array:
    """Integrate to log P(low ≤ Y ≤ high), for arrays of one type."""
    xp = namespace(logits)
    logits, k, low, high = xp.broadcast_arrays(logits, k, low, high)
    empty = high <= low
    low, high = xp.where(empty, 0.0, low), xp.where(empty, 1.0, high)
    # Nodes have their digits near 0, so the side that matters is turned that way.
    turn = (low >= 0.5) | ((high > 0.75) & (logits > 0))
    logits = xp.where(turn, -logits, logits)
    low, high = xp.where(turn, 1 - high, low), xp.where(turn, 1 - low, high)

    edges = without_gradient(partial(_edges, orders=orders), logits, k, low, high)
    low, high = low[..., None], high[..., None]  # with their gradients, where they are edges
    edges = xp.where(edges <= low, low, xp.where(edges >= high, high, edges))
    y, weights = _nodes(edges)
    log_density = _log_density(y, logits[..., None], k[..., None], orders)
    log_weights = xp.log(xp.where(weights > 0, weights, 1.0))
    total = logsumexp(xp.where(weights > 0, log_density + log_weights, -xp.inf))
    return xp.where(empty, -xp.inf, cap_log_prob(total))


def _entropy_edges(logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    xp = namespace(logits)
    edges = without_gradient(partial(_edges, orders=orders), logits, k, 0 * k, 0 * k + 1)
    # p·log p is singular at 0 and 1, so the panels shrink towards both ends.
    first, last = edges[..., :1], edges[..., -1:]
    steps = 0.25 ** (1 + arange_like(_GRADED_PANELS, k))
    middle = stop_gradient(cb.mean(logits))[..., None]
    graded = [end + (middle - end) * steps for end in (first, last)]
    return xp.concat([edges, *graded], axis=-1)


def entropy(logits: Array, order: Array, orders: Orders) -> Array:
    """Integrate −p·log p. A mirror image has the same entropy, so the mass is turned towards 0."""
    xp = namespace(logits)
    logits, order = xp.broadcast_arrays(xp.where(logits > 0, -logits, logits), order)
    lower = Neighbours.of(order).lower
    present = [order] if orders.are_integers else [lower, lower + 1]
    edges = xp.concat([_entropy_edges(logits, k, orders.tabulated) for k in present], axis=-1)
    y, weights = _nodes(xp.sort(edges, axis=-1))
    at_order = partial(_log_density, y, logits[..., None], orders=orders.tabulated)
    log_density = xp.where(weights > 0, orders.log_average(at_order, order[..., None]), 0.0)
    return -xp.sum(weights * xp.exp(log_density) * log_density, axis=-1)


def order_gradient(x: Array, logits: Array, around: Neighbours, orders: tuple[int, ...]) -> Array:
    """Find how a draw x moves as probability passes from the lower order to the next.

    That is −(∂F/∂weight) / p at a fixed quantile. The nearer tail has the digits of ∂F.
    """
    xp = namespace(x)
    above = x > cb.mean(logits)
    low, high = xp.where(above, x, 0.0), xp.where(above, 1.0, x)
    log_density = around.log_average(partial(_log_density, x, logits, orders=orders))
    first, second = (
        xp.exp(log_interval(logits, k, low, high, orders) - log_density)
        for k in (around.lower, around.lower + 1)
    )
    gradient = xp.where(above, second - first, first - second)
    return xp.where(low < high, gradient, 0.0)  # a draw that rounded to 0 or 1 stays there


def mean_of_draws(noise: Noise, order: Array, logits: Array) -> Array:
    """Draw cobins of integer orders, from only as many CB draws as each needs."""
    xp = namespace(logits)
    order, logits = xp.broadcast_arrays(order, logits)
    flat_order, flat_logits = xp.reshape(order, (-1,)), xp.reshape(logits, (-1,))
    total = xp.zeros_like(flat_logits)
    active = indices(np.arange(len(total)), total)  # the entries that need another draw
    drawn = 0
    while len(active):
        u = noise.uniform(Purpose.VALUE + drawn, logits, active)
        total[active] += cb.draw(flat_logits[active], u)
        drawn += 1
        active = active[flat_order[active] > drawn]
    return xp.reshape(total, order.shape) / order


@dataclass(frozen=True)
class Cobin(UnitDistribution):
    """It has the mean of the CB of the same logit, and that variance over `order`."""

    logits: Array
    order: Array
    integers: Orders | None = None
    """What `check_order` returned."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.logits, self.order

    def with_order(self, *others: Array) -> tuple[Orders, list[Array]]:
        """Return what is known of the order, and then it and the others as arrays of one type."""
        with fold_constants(self.logits, self.order):
            orders = self.integers or Orders.without_waiting(self.order)
            order = stop_gradient(self.order) if self.integers else self.order
        with fold_constants(self.logits, order, others):
            return orders, floats(order, *others)

    def log_prob(self, x: Array) -> Array:
        orders, (order, x) = self.with_order(x)
        single = cb.CB(self.logits).log_prob(x)

        def at_order(k: Array) -> Array:
            with fold_constants(self.logits, x, k):
                base = _cached_log_base(x, k, orders.tabulated)
            return base + k * single

        return orders.log_average(at_order, order)

    def log_base(self, x: Array) -> Array:
        """Return log hₖ(x) for integer orders, which is the log density at a logit of 0."""
        orders, (order, x) = self.with_order(x)
        return log_base(x, order, orders.tabulated)

    def log_interval(self, low: Array, high: Array) -> Array:
        orders, (order, logits, low, high) = self.with_order(self.logits, low, high)

        def at_order(k: Array) -> Array:
            return jit_call(log_interval, logits, k, low, high, orders=orders.tabulated)

        return orders.log_average(at_order, order)

    @property
    def mean(self) -> Array:
        return cb.CB(self.logits).mean

    @property
    def variance(self) -> Array:
        _, (order,) = self.with_order()
        return cb.CB(self.logits).variance * Neighbours.of(order).average(lambda k: 1 / k)

    def entropy(self) -> Array:
        orders, (order, logits) = self.with_order(self.logits)
        return jit_call(entropy, logits, order, orders=orders)

    def draw(self, noise: Noise) -> Array:
        """Draw values with a gradient in the logits. `order_gradient` has the order's part."""
        orders, (order, logits) = self.with_order(self.logits)
        order, logits = namespace(logits).broadcast_arrays(stop_gradient(order), logits)
        if not orders.are_integers:
            order = Neighbours.of(order).draw(noise.uniform(Purpose.ORDER, logits))
        return noise.cobin(order, logits, max(orders.tabulated))
