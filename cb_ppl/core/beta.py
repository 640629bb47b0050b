"""The beta distribution's probability of a cell.

Neither framework can differentiate its cdf in the shapes, and a difference of cdfs has no digits in
the tails, so the density of logit(y) is integrated over the cell.
"""

from .arrays import Array, clamp, floats, log_gamma, namespace, stop_gradient
from .cells import Cell
from .logits import sigmoid, softplus
from .quadrature import panels

FAR = 1e30
"""Stands for the infinite logit of 0 and 1."""
_NODES = 32
_DEPTH = 25
"""The density counts as 0 where its logarithm has fallen by this much."""


def log_beta(a: Array, b: Array) -> Array:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def _log_kernel(a: Array, b: Array, logit: Array) -> Array:
    """The density of logit(y) times B(a, b): concave, and below both a·logit and −b·logit."""
    return -a * softplus(-logit) - b * softplus(logit)


def log_between(a: Array, b: Array, low: Array, high: Array) -> Array:
    """log P(low ≤ logit(Y) ≤ high). The nodes spread out as sinh from the cell's highest point."""
    xp, fixed_a, fixed_b = namespace(a), stop_gradient(a), stop_gradient(b)
    centre = stop_gradient(clamp(xp.log(fixed_a / fixed_b), low, high))
    top, share = _log_kernel(fixed_a, fixed_b, centre), sigmoid(centre)
    slope = fixed_a - (fixed_a + fixed_b) * share
    bend = (fixed_a + fixed_b) * share * (1 - share)
    # The 1/4 keeps the scale below 2, over which a flat kernel turns into its tails.
    scale = 1 / xp.sqrt(slope**2 + bend + 0.25)
    first = xp.maximum(low, (top - _DEPTH) / fixed_a)
    last = xp.minimum(high, (_DEPTH - top) / fixed_b)
    reach = xp.asinh(xp.stack([centre - first, last - centre]) / scale)
    u, weights = panels(0 * reach, reach, _NODES)
    offsets = xp.sinh(u)
    logit = centre[..., None] + scale[..., None] * xp.stack([-offsets[0], offsets[1]])
    heights = xp.exp(_log_kernel(a[..., None], b[..., None], logit) - top[..., None])
    total = xp.sum(weights * xp.cosh(u) * heights, axis=(0, -1))
    return top + xp.log(scale * total) - log_beta(a, b)


def log_cell(a: Array, b: Array, cell: Cell) -> Array:
    a, b, below, width, above = floats(a, b, *cell)
    xp = namespace(a)
    empty, from_zero, to_one = width <= 0, below <= 0, above <= 0
    # Whatever has no logarithm gets a harmless stand-in, which keeps NaN out of the gradients.
    width = xp.where(empty, 1.0, width)
    safe_below, safe_above = xp.where(from_zero, 1.0, below), xp.where(to_one, 1.0, above)
    low = xp.where(from_zero, -FAR, xp.log(safe_below / (width + above)))
    high = xp.where(to_one, FAR, xp.log((below + width) / safe_above))

    # A narrow cell's two logits round, even to one number, so its exact length is put back.
    inner = ~(from_zero | to_one)
    length = xp.log1p(width / safe_below) + xp.log1p(width / safe_above)
    least = 4 * float(xp.finfo(low.dtype).eps) * xp.abs(stop_gradient(low))
    high = xp.where(inner, low + clamp(length, low=least), high)
    stretch = xp.where(inner, length / (high - low), 1.0)
    total = log_between(a, b, low, high) + xp.log(stretch)
    return xp.where(empty, -xp.inf, total - stop_gradient(clamp(total, low=0.0)))
