"""Cobin's probability of a cell, and its entropy, by quadrature.

The density is log-concave, so a search from the mean finds the stretch of a cell that holds its
mass, however steep the logit is. Panels cover that stretch, and break at the density's knots.
"""

from functools import partial

from . import irwin_hall
from .arrays import (
    Array,
    capped_log_prob,
    clamp,
    counting,
    frozen,
    logsumexp,
    namespace,
    sort,
    stop_gradient,
    table_like,
)
from .density import log_prob, mean
from .orders import Neighbours, Orders
from .quadrature import boundary, panels

_DEPTH = 26.0
"""The density counts as 0 where its logarithm has fallen by this much."""
_FRACTIONS = [0.15, 0.45]
"""Where panels break, on the way from the centre to each end of the stretch."""
_NODES = 12
"""The nodes of a panel. They are exact for a polynomial of degree 23."""
_WHOLE_REACH = 0.999
"""A search that ends beyond this share of its room has found mass right up to the cell's edge."""
_GRADED_PANELS = 7
"""The entropy has so many more panels at each end, each a quarter as far from it as the last."""
_KINKED = 14
"""Above this order the density is so smooth at its knots that a panel may span them."""


def _log_density(y: Array, logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    return irwin_hall.log_density(y, k, orders) + k * log_prob(logits, y)


def _edges(logits: Array, k: Array, low: Array, high: Array, orders: tuple[int, ...]) -> Array:
    """Place the panels' edges, in ascending order along a new last axis."""
    xp = namespace(logits)
    centre = clamp(mean(logits), low, high)
    floor = _log_density(centre, logits, k, orders) - _DEPTH
    room = xp.stack([low - centre, high - centre])

    def has_mass(share: Array) -> Array:
        return _log_density(centre + share * room, logits, k, orders) > floor

    reach = boundary(has_mass, xp.full_like(room, 1e-12), xp.ones_like(room), bits=8)
    first = xp.where(reach[0] > _WHOLE_REACH, low, centre + reach[0] * room[0])[..., None]
    last = xp.where(reach[1] > _WHOLE_REACH, high, centre + reach[1] * room[1])[..., None]
    fractions = table_like(_FRACTIONS, centre)
    centre = centre[..., None]
    # The density of order k has knots at j / k. All get as many, and the spare ones are clamped.
    kinked = max([1, *(order for order in orders if order <= _KINKED)])
    knots = (1 + counting(kinked - 1, centre)) / k[..., None]
    sides = [centre + (end - centre) * fractions for end in (first, last)]
    return sort(xp.concat([first, centre, last, *sides, clamp(knots, first, last)], axis=-1))


def _nodes(edges: Array) -> tuple[Array, Array]:
    """Give the panels' nodes and weights. Those of empty panels get a harmless place."""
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

    edges = frozen(partial(_edges, orders=orders), logits, k, low, high)
    low, high = low[..., None], high[..., None]  # with their gradients, where they are edges
    edges = xp.where(edges <= low, low, xp.where(edges >= high, high, edges))
    y, weights = _nodes(edges)
    log_density = _log_density(y, logits[..., None], k[..., None], orders)
    log_weights = xp.log(xp.where(weights > 0, weights, 1.0))
    total = logsumexp(xp.where(weights > 0, log_density + log_weights, -xp.inf))
    return xp.where(empty, -xp.inf, capped_log_prob(total))


def _entropy_edges(logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    xp = namespace(logits)
    edges = frozen(partial(_edges, orders=orders), logits, k, 0 * k, 0 * k + 1)
    # p·log p is singular at 0 and 1, so the panels shrink towards both ends.
    first, last = edges[..., :1], edges[..., -1:]
    steps = 0.25 ** (1 + counting(_GRADED_PANELS, k))
    middle = stop_gradient(mean(logits))[..., None]
    graded = [end + (middle - end) * steps for end in (first, last)]
    return xp.concat([edges, *graded], axis=-1)


def entropy(logits: Array, order: Array, orders: Orders) -> Array:
    """Integrate −p·log p. A mirror image has the same entropy, so the mass is turned towards 0."""
    xp = namespace(logits)
    logits, order = xp.broadcast_arrays(xp.where(logits > 0, -logits, logits), order)
    lower = Neighbours.of(order).lower
    present = [order] if orders.whole else [lower, lower + 1]
    edges = xp.concat([_entropy_edges(logits, k, orders.tabulated) for k in present], axis=-1)
    y, weights = _nodes(sort(edges))
    at_order = partial(_log_density, y, logits[..., None], orders=orders.tabulated)
    log_density = xp.where(weights > 0, orders.log_average(at_order, order[..., None]), 0.0)
    return -xp.sum(weights * xp.exp(log_density) * log_density, axis=-1)


def draw_slope(x: Array, logits: Array, around: Neighbours, orders: tuple[int, ...]) -> Array:
    """Find how a draw x moves as probability passes from the lower order to the next.

    That is −(∂F/∂share) / p at a fixed quantile. The nearer tail has the digits of ∂F.
    """
    xp = namespace(x)
    above = x > mean(logits)
    low, high = xp.where(above, x, 0.0), xp.where(above, 1.0, x)
    log_density = around.log_average(partial(_log_density, x, logits, orders=orders))
    first, second = (
        xp.exp(log_interval(logits, k, low, high, orders) - log_density)
        for k in (around.lower, around.lower + 1)
    )
    slope = xp.where(above, second - first, first - second)
    return xp.where(low < high, slope, 0.0)  # a draw that rounded to an end stays there
