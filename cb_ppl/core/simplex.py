"""The continuous categorical, with its parts along the last axis. See docs/simplex.md."""

import math
from typing import NamedTuple

from .arrays import Array, contiguous, counting, is_double, namespace, stop_gradient
from .series import polynomial
from .simplex_contour import Contour, hyperbola, log_present

_CLOSE = 0.08
"""Two laws are close if Σ(p·step)² is below this. Each p·step is then below 0.29, of which the
series in `kl_divergence` take enough powers to pass the type's rounding."""


def largest(logits: Array) -> Array:
    """Give the largest logit as a constant, and keep its axis."""
    return namespace(logits).max(stop_gradient(logits), axis=-1, keepdims=True)


def parts_first(x: Array) -> Array:
    """Rearrange (…, parts) into the contour's layout, (parts, rows)."""
    return contiguous(namespace(x).reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])).T)


def parts_last(x: Array, batch: tuple[int, ...]) -> Array:
    """Undo `parts_first`."""
    return namespace(x).reshape(x.T, (*batch, len(x)))


def kernel(logits: Array, with_mean: bool = True) -> tuple[Array, Array]:
    """Give log Z less the largest logit, and the mean, as constants and in little memory."""
    batch = logits.shape[:-1]
    contour = Contour.through(parts_first(largest(logits) - logits))
    value = namespace(logits).reshape(contour.log_normalizer(), batch)
    return value, parts_last(contour.mean(), batch) if with_mean else None


def _total(x: Array, axis: int = -1) -> Array:
    return namespace(x).sum(x, axis=axis, keepdims=True)


def _from_top(x: Array, is_top: Array) -> tuple[Array, Array]:
    """Give x at the largest logit, and x less that. The mask keeps a 1 − 1 out of the gradient."""
    xp = namespace(x)
    top = _total(xp.where(is_top, x, 0.0))
    return top, xp.where(is_top, 0.0, x - top)


def top_part(logits: Array) -> Array:
    """Mark one largest logit, even at a tie."""
    xp = namespace(logits)
    places = counting(logits.shape[-1], logits)
    return places == xp.argmax(stop_gradient(logits), axis=-1, keepdims=True)


class Nodes(NamedTuple):
    """The contour's terms, differentiable to any order. Axes: the batch's, nodes and parts."""

    is_top: Array
    shift: Array
    """t, with the gradient of the largest logit."""
    p: Array
    """1 / (t + gap) for each part. At the saddle these add up to 1."""
    w: Array
    """The nodes, over σ."""
    v: Array
    """1 / (1 + p·w) − 1. At a node, a part's mean is p·(1 + v)."""
    weights: Array
    """Each node's complex share of the integral. Their real parts add up to 1."""
    log_integral: Array
    """The logarithm of the integral over σ."""

    @classmethod
    def of(cls, logits: Array) -> "Nodes":
        xp = namespace(logits)
        batch = logits.shape[:-1]
        is_top = top_part(logits)[..., None, :]
        top, below = _from_top(logits[..., None, :], is_top)
        contour = Contour.through(parts_first(-stop_gradient(below)))
        t, sigma = (xp.reshape(x, (*batch, 1, 1)) for x in (contour.t, contour.sigma))
        across, up = hyperbola(t).nodes.like(t)
        w = (across + 1j * up) / sigma
        absent = below == -xp.inf
        below = xp.where(absent, 0.0, below)
        p = xp.where(absent, 0.0, 1 / (t - below))
        v = -p * w / (1 + p * w)
        # The contour stays where it is. This factor is 1, and has the terms' derivatives.
        moved = (stop_gradient(below) - below) * p
        factor = xp.exp(-_total(xp.log(1 + stop_gradient(v) * moved)))
        terms = parts_last(contour.real + 1j * contour.imag, batch)[..., None] * factor
        integral = _total(xp.real(terms), -2)
        shift = t + (top - stop_gradient(top))
        return cls(is_top, shift, p, w, v, terms / integral, xp.log(integral / sigma))

    def average(self, values: Array) -> Array:
        """Take ⟨values⟩, the weighted sum over the nodes."""
        return _total(namespace(values).real(self.weights * values), -2)

    def centred(self) -> Array:
        """Give p·(v − ⟨v⟩), which is how each part's mean varies over the nodes."""
        return self.p * (self.v - self.average(self.v))

    def balanced(self, direction: Array) -> Array:
        """Add to a direction the constant that leaves the saddle where it is."""
        _, direction = _from_top(direction, self.is_top)
        shares = stop_gradient(self.p) ** 2
        return direction - _total(shares * direction) / _total(shares)


def log_normalizer(logits: Array) -> Array:
    """Give the value that `kernel` does, with the derivatives of log Z itself."""
    nodes = Nodes.of(logits)
    return (nodes.shift + _total(log_present(nodes.p)) + nodes.log_integral)[..., 0, 0]


def mean(logits: Array) -> Array:
    nodes = Nodes.of(logits)
    return (nodes.p * (1 + nodes.average(nodes.v)))[..., 0, :]


def _variance(nodes: Nodes) -> Array:
    """Apply the law of total variance. For a dominant part that cancels, unless it is balanced."""
    xp = namespace(nodes.p)
    centred = nodes.centred()
    within = nodes.average((nodes.p * (1 + nodes.v)) ** 2)
    direction = nodes.balanced(xp.astype(nodes.is_top, nodes.p.dtype))
    top = _total(within * direction**2) + nodes.average(_total(centred * direction) ** 2)
    dominates = nodes.is_top & (2 * nodes.p**2 > _total(nodes.p**2))
    return xp.where(dominates, top, within + nodes.average(centred**2))[..., 0, :]


def variance(logits: Array) -> Array:
    return _variance(Nodes.of(logits))


def covariance(logits: Array) -> Array:
    """Give the covariance matrix.

    At a node the parts are independent, so only their means covary.
    """
    xp = namespace(logits)
    nodes = Nodes.of(logits)
    centred = nodes.centred()
    places = counting(logits.shape[-1], logits)
    weighted = nodes.weights * centred
    between = sum(
        xp.real(weighted[..., node, :, None] * centred[..., node, None, :])
        for node in range(centred.shape[-2])
    )
    symmetric = (between + xp.matrix_transpose(between)) / 2
    return xp.where(places == places[:, None], _variance(nodes)[..., None], symmetric)


def entropy(logits: Array) -> Array:
    """Give log Z − η·mean, in which t drops out, since the means add up to 1."""
    nodes = Nodes.of(logits)
    each = namespace(logits).log(nodes.p) + 1 + nodes.average(nodes.v)
    return (_total(each) + nodes.log_integral)[..., 0, 0]


def kl_divergence(logits: Array, others: Array) -> Array:
    """Give the divergence from the first law to the second."""
    xp = namespace(logits)
    logits, others = xp.broadcast_arrays(logits, others)
    nodes, other = Nodes.of(logits), Nodes.of(others)
    ratio = nodes.p / other.p
    mean_ratio = 1 + nodes.average(nodes.v)
    far = _total(mean_ratio * (ratio - 1) - xp.log(ratio)) + other.log_integral - nodes.log_integral

    # Close laws share a contour, on which the terms of first order can be left out exactly.
    step = nodes.balanced((logits - others)[..., None, :])
    is_close = _total((nodes.p * step) ** 2) < _CLOSE
    step = xp.where(is_close, step, 0.0)
    orders = range(2, 32 if is_double(logits) else 16)
    z = step * nodes.p * (1 + nodes.v)
    bend = _total(z * z * polynomial([(-1) ** n / n for n in orders], z))  # z − log(1 + z)
    u = bend - _total(step * nodes.centred())
    rest = u * u * polynomial([1 / math.factorial(n) for n in orders], u)  # eᵘ − 1 − u
    return xp.where(is_close, xp.log1p(nodes.average(bend + rest)), far)[..., 0, 0]
