"""Cobin's probability of a cell, and its entropy, by quadrature.

The density is log-concave, so a search from the mean finds the stretch of a cell that holds its
mass, however steep the logit is. Panels cover that stretch, and break at the density's knots.
"""

from functools import partial

import numpy as np

from . import irwin_hall
from .arrays import Array, clamp, frozen, like, logsumexp, namespace, sort, stop_gradient
from .density import log_prob, mean
from .quadrature import boundary, panels

_DEPTH = 26.0
"""The density counts as 0 where its logarithm has fallen by this much."""
_FRACTIONS = [0.0, 0.15, 0.45, 1.0]
_NODES = 12
_KINKED = 14
"""Above this order the density is so smooth at its knots that a panel may span them."""


def _log_density(y: Array, logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    return irwin_hall.log_density(y, k, orders) + k * log_prob(logits, y)


def _edges(logits: Array, k: Array, low: Array, high: Array, orders: tuple[int, ...]) -> Array:
    xp = namespace(logits)
    centre = clamp(mean(logits), low, high)
    floor = _log_density(centre, logits, k, orders) - _DEPTH
    room = xp.stack([low - centre, high - centre])

    def has_mass(share: Array) -> Array:
        return _log_density(centre + share * room, logits, k, orders) > floor

    reach = boundary(has_mass, xp.full_like(room, 1e-12), xp.ones_like(room), bits=8)
    first = xp.where(reach[0] > 0.999, low, centre + reach[0] * room[0])[..., None]
    last = xp.where(reach[1] > 0.999, high, centre + reach[1] * room[1])[..., None]
    fractions, centre = like(_FRACTIONS[1:-1], centre), centre[..., None]
    kinked = max((order for order in orders if order <= _KINKED), default=1)
    knots = like(np.arange(1, kinked), centre) / k[..., None]
    sides = [centre + (end - centre) * fractions for end in (first, last)]
    return sort(xp.concat([first, centre, last, *sides, clamp(knots, first, last)], axis=-1))


def _nodes(edges: Array, logits: Array, k: Array, orders: tuple[int, ...]) -> tuple[Array, Array]:
    """The log density at each node, and the node's weight. Empty panels get a harmless value."""
    xp = namespace(edges)
    flat = (*edges.shape[:-1], (edges.shape[-1] - 1) * _NODES)
    y, weights = (xp.reshape(x, flat) for x in panels(edges[..., :-1], edges[..., 1:], _NODES))
    counted = (weights > 0) & (y > 0) & (y < 1)
    log_density = _log_density(xp.where(counted, y, 0.5), logits[..., None], k[..., None], orders)
    return log_density, xp.where(counted, weights, 0.0)


def log_interval(
    logits: Array, k: Array, low: Array, high: Array, orders: tuple[int, ...]
) -> Array:
    """log P(low ≤ Y ≤ high), for arrays of one type."""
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
    log_density, weights = _nodes(edges, logits, k, orders)
    log_weights = xp.log(xp.where(weights > 0, weights, 1.0))
    total = logsumexp(xp.where(weights > 0, log_density + log_weights, -xp.inf))
    return xp.where(empty, -xp.inf, total - stop_gradient(clamp(total, low=0.0)))


def entropy(logits: Array, k: Array, orders: tuple[int, ...]) -> Array:
    xp = namespace(logits)
    logits, k = xp.broadcast_arrays(xp.where(logits > 0, -logits, logits), k)
    edges = frozen(partial(_edges, orders=orders), logits, k, 0 * k, 0 * k + 1)
    # p·log p is singular at 0 and 1, so the panels shrink towards both ends.
    first, last, steps = edges[..., :1], edges[..., -1:], like(0.25 ** np.arange(1, 8), k)
    middle = stop_gradient(mean(logits))[..., None]
    graded = [end + (middle - end) * steps for end in (first, last)]
    log_density, weights = _nodes(sort(xp.concat([edges, *graded], axis=-1)), logits, k, orders)
    log_density = xp.where(weights > 0, log_density, 0.0)
    return -xp.sum(weights * xp.exp(log_density) * log_density, axis=-1)
