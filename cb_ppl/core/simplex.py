"""The continuous categorical: the density is proportional to exp(η·x) on the simplex.

Its normaliser Z is an integral along a contour through a saddle point, and its draws are exact, by
rejection. docs/simplex.md derives both, with these names. The parts run along the last axis.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import (
    Array,
    Shape,
    arange_like,
    contiguous,
    exact_matmul,
    indices,
    is_double,
    jit_call,
    like,
    namespace,
    repeat,
    smallest_normal,
    stop_gradient,
    table_like,
)
from .checks import Range, check, check_finite, check_ranges, precision_of, weighted
from .numerics import clamp, polynomial

TOLERANCE = 1e-4
"""How far the sum of the proportions may miss 1."""
MAX_REPARAMETERISED = 64
"""The most parts whose draws have derivatives, which cost their number squared."""
NO_SECOND_DERIVATIVE = "A draw of the continuous categorical has first derivatives only."

_GROUP = 8
"""This many factors 1 + qw are multiplied out before one logarithm is taken."""
_MIN_HEIGHT = -60.0
"""A term below e⁻⁶⁰ adds nothing, and its products could be denormal numbers, which are slow."""
_CLOSE = 0.08
"""Two distributions are close if Σ(p·step)² is below this. Each p·step is then below 0.29, of
which the series in `kl_divergence` take enough powers to pass the type's rounding."""
_LEFT_OUT = 1e30
"""A part with this gap has no mass, and yet keeps every step finite."""


# Parameters and data


def tolerance_for(given: Array) -> float:
    """Proportions that came in half precision miss 1 by its rounding."""
    return max(TOLERANCE, precision_of(given))


def check_proportions(x: Array, name: str, given: Array) -> None:
    """Raise unless x lies on the simplex. `given` is x before it was widened."""
    tolerance = tolerance_for(given)
    total = namespace(x).sum(x, axis=-1)
    check_ranges(
        Range(x, f"{name} must lie in [0, 1]", 0, 1 + tolerance),
        Range(total, f"{name} must add up to 1 along the last axis", 1 - tolerance, 1 + tolerance),
    )


def check_parts(x: Array, name: str, count: int | None = None) -> None:
    """Raise unless the last axis has at least two parts, and `count` of them if that is given."""
    if x.ndim == 0 or x.shape[-1] < 2 or x.shape[-1] != (count or x.shape[-1]):
        raise ValueError(
            f"{name} must have {count or 'at least 2'} parts along the last axis, but the shape "
            f"is {tuple(x.shape)}."
        )


def check_parameter(value: Array, name: str, given: Array, validate: bool) -> None:
    check_parts(value, name)
    if validate and name == "logits":
        check_finite(value, name)
    elif validate:
        check_proportions(value, name, given)


def infer_shapes(probs: Shape | None = None, logits: Shape | None = None) -> tuple[Shape, Shape]:
    """Return the batch and event shapes, from the shape of the parameter."""
    shape = probs or logits or ()
    return shape[:-1], shape[-1:]


def logits_of(probs: Array) -> Array:
    return namespace(probs).log(clamp(probs, low=smallest_normal(probs)))


def log_prob(logits: Array, x: Array, log_normalizer: Callable[[Array], Array]) -> Array:
    """Return the log density, with a back end's fast version of `log_normalizer`."""
    xp = namespace(x)
    below = logits - largest(logits)
    left_out = (below == -xp.inf) & (x == 0)  # as a mask of classes leaves them
    return xp.sum(xp.where(left_out, 0.0, below) * x, axis=-1) - log_normalizer(logits)


def observed_mean(x: Array, weights: Array, given: Array, validate: bool) -> Array:
    """Return the weighted mean of rows of proportions, which the maximum-likelihood fit has."""
    check_parts(x, "Observations")
    if x.ndim < 2 or weights.ndim >= x.ndim:
        raise ValueError("Give observations of shape (rows, …, parts), and one weight for each.")
    xp = namespace(x)
    x, weights = weighted(x, weights, validate)
    if validate:
        check_proportions(x, "Observations", given)
    totals = xp.sum(weights * x, axis=0)
    return totals / xp.sum(totals, axis=-1, keepdims=True)


def logits_from_mean(
    mean: Array, given: Array, validate: bool, mean_of: Callable[[Array], Array]
) -> Array:
    """Check a mean and invert it, with a back end's fast version of `mean`."""
    check_parts(mean, "The mean")
    if validate:
        check_proportions(mean, "The mean", given)
        check(mean > 0, "Each part's mean must be above 0 (leave out an empty part)", mean)
    return jit_call(_inverse_mean, mean, mean_of=mean_of)


def _inverse_mean(mean: Array, mean_of: Callable[[Array], Array]) -> Array:
    """Find the logits that have this mean. The step contracts, so derivatives converge with it."""
    xp = namespace(mean)
    # A part's mean is nearly 1 / (t + gap), so its reciprocal falls as its logit rises.
    wanted = xp.sum(mean, axis=-1, keepdims=True) / mean

    def step(logits: Array) -> Array:
        logits = logits + (1 / mean_of(logits) - wanted)
        return logits - largest(logits)

    steps = 40 if is_double(mean) else 20  # each gains about as many digits as the last
    return repeat(steps, step, -wanted)


# The contour, with no derivatives. Here the parts run along the first axis and the rows along the
# second, so that every sum adds whole rows.


class Parts(NamedTuple):
    """Complex constants as two real arrays, which every library and compiler takes."""

    real: np.ndarray
    imag: np.ndarray

    @classmethod
    def of(cls, z: np.ndarray) -> "Parts":
        return cls(z.real.copy(), z.imag.copy())

    def joined(self) -> np.ndarray:
        """Join the two into one flat complex array."""
        return (self.real + 1j * self.imag).ravel()

    def like(self, x: Array) -> tuple[Array, Array]:
        return table_like(self.real, x), table_like(self.imag, x)


class Hyperbola(NamedTuple):
    """The contour's upper half, with a row for each node w."""

    nodes: Parts
    log_weights: Parts
    powers: list[np.ndarray]
    """For each size of a group from 1, w, w², … up to it: real parts above imaginary ones."""
    inverses: Parts
    poles: list[complex]
    """The inverses again, as plain numbers."""

    @classmethod
    def of(cls, count: int, centre: float, size: float, angle: float, step: float) -> "Hyperbola":
        """Apply the midpoint rule in τ to w = centre + size·(sin(angle) − sin(angle − iτ))."""
        tau = (np.arange(count)[:, None] + 0.5) * step
        sin, cos = math.sin(angle), math.cos(angle)
        nodes = centre + size * (sin * (1 - np.cosh(tau)) + 1j * cos * np.sinh(tau))
        # This is step·(dw/dτ) / 2πi, doubled for the lower half.
        weights = step * size / math.pi * (cos * np.cosh(tau) + 1j * sin * np.sinh(tau))
        every_power = np.concatenate(Parts.of(nodes ** np.arange(1, _GROUP + 1)))
        return cls(
            nodes=Parts.of(nodes),
            log_weights=Parts.of(np.log(weights)),
            powers=[every_power[:, :group].copy() for group in range(1, _GROUP + 1)],
            inverses=Parts.of(1 / nodes),
            poles=(1 / nodes[:, 0]).tolist(),
        )


# The constants are a numerical fit, with no proved bound. docs/simplex.md lists their errors.
SINGLE = Hyperbola.of(16, centre=1, size=5.2, angle=0.512, step=0.163)
DOUBLE = Hyperbola.of(32, centre=1.5, size=7.43, angle=0.59, step=0.0887)


def hyperbola(x: Array) -> Hyperbola:
    """Choose the hyperbola for the precision of x."""
    return DOUBLE if is_double(x) else SINGLE


def log_present(p: Array) -> Array:
    """Return log p, and 0 where p is 0: a part with a logit of −∞ is left out of the simplex."""
    xp = namespace(p)
    return xp.log(p + xp.astype(p == 0, p.dtype))


def saddle(gaps: Array) -> Array:
    """Find the t at which Σ 1/(t + gap) = 1, by Newton's method on its reciprocal."""
    xp = namespace(gaps)

    def newton(t: Array) -> Array:
        p = xp.reciprocal(gaps + t)
        total = xp.sum(p, axis=0)
        p *= p
        return t + total * (total - 1) / xp.sum(p, axis=0)

    # The root lies between 1 and the number of parts. An inexact one only moves the contour.
    steps = 4 + math.ceil(0.6 * math.log2(len(gaps)))
    return repeat(steps, newton, xp.ones_like(gaps[0]))


def _products(q: Array) -> Array:
    """Return for each group of parts the coefficients of w, w², … in the product of its 1 + qw."""
    xp = namespace(q)
    size = min(_GROUP, len(q))
    spare = -len(q) % size
    if spare:  # zeros fill the last group, as factors of 1
        q = xp.concat([q, xp.zeros_like(q[:spare])])
    coefficients: list[Array] = []
    for factor in xp.reshape(q, (size, len(q) // size, q.shape[1])):
        raised = [factor, *(factor * lower for lower in coefficients)]
        coefficients = [a + b for a, b in zip(coefficients, raised, strict=False)] + raised[-1:]
    return xp.stack(coefficients)


class Contour(NamedTuple):
    """The integral's terms for some rows of logits. The rows run along each field's last axis."""

    t: Array
    """How far the saddle lies beyond the largest logit."""
    p: Array
    """1 / (t + gap), for each part."""
    sigma: Array
    """√Σp², whose square is the curvature of the integrand's logarithm at the saddle."""
    real: Array
    """The real part of each node's term. The integral is their sum."""
    imag: Array

    @classmethod
    def through(cls, gaps: Array) -> "Contour":
        """Lay the contour for gaps below the largest logit, of shape (parts, rows)."""
        xp = namespace(gaps)
        t = saddle(gaps)
        curve = hyperbola(gaps)
        p = xp.reciprocal(gaps + t)
        sigma = xp.sqrt(xp.sum(p * p, axis=0))
        products = _products(p / sigma)
        size, *groups = products.shape
        flat = xp.reshape(products, (size, math.prod(groups)))
        # At each node a group's product is 1 + u, where u = x + iy.
        u = exact_matmul(curve.powers[size - 1], flat)
        x, y = xp.reshape(u, (2, len(curve.poles), *groups))

        # Each group's qw − log(1 + qw) is formed first, since the two sums would cancel.
        across, up = curve.nodes.like(t)
        angle = up[..., None] * products[0]
        height = 2 * across[..., None] * products[0]  # doubled, which saves a square root
        angle -= xp.atan2(y, 1 + x)
        y *= y
        x *= 2 + x
        x += y  # now |1 + u|² − 1
        height -= xp.log1p(x)
        miss = (1 - xp.sum(p, axis=0)) / sigma  # what an inexact saddle leaves
        weight_height, weight_angle = curve.log_weights.like(t)
        height = xp.sum(height, axis=1) / 2 + across * miss + weight_height
        angle = xp.sum(angle, axis=1) + up * miss + weight_angle
        length = xp.exp(xp.where(height < _MIN_HEIGHT, _MIN_HEIGHT, height))
        return cls(t, p, sigma, length * xp.cos(angle), length * xp.sin(angle))

    def log_normalizer(self) -> Array:
        """Return log Z less the largest logit."""
        xp = namespace(self.t)
        integral = xp.sum(self.real, axis=0)
        return self.t + xp.sum(log_present(self.p), axis=0) + xp.log(integral / self.sigma)

    def mean(self) -> Array:
        """Return p·⟨1/(1 + qw)⟩ = p·⟨z/(q + z)⟩ for z = 1/w, a node at a time and in place."""
        xp = namespace(self.t)
        q = self.p / self.sigma
        curve = hyperbola(q)
        across, up = curve.inverses.like(q)
        # For a term F, the real part of F·z/(q + z) is (q·slope + offset) / |q + z|².
        derivatives = self.real * across - self.imag * up
        offsets = self.real * (across**2 + up**2)
        total = xp.zeros_like(q)
        for node, slope, offset in zip(curve.poles, derivatives, offsets, strict=True):
            above = q * slope
            below = q + node.real
            above += offset
            below *= below
            below += node.imag**2
            above /= below
            total += above
        total *= self.p
        return total / xp.sum(self.real, axis=0)


def largest(logits: Array) -> Array:
    """Return the largest logit as a constant, and keep its axis."""
    return namespace(logits).max(stop_gradient(logits), axis=-1, keepdims=True)


def parts_first(x: Array) -> Array:
    """Rearrange (…, parts) into the contour's layout, (parts, rows)."""
    return contiguous(namespace(x).reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])).T)


def parts_last(x: Array, batch: tuple[int, ...]) -> Array:
    """Undo `parts_first`."""
    return namespace(x).reshape(x.T, (*batch, len(x)))


def kernel(logits: Array, with_mean: bool = True) -> tuple[Array, Array]:
    """Return log Z less the largest logit, and the mean, as constants and in little memory."""
    batch = logits.shape[:-1]
    contour = Contour.through(parts_first(largest(logits) - logits))
    value = namespace(logits).reshape(contour.log_normalizer(), batch)
    return value, parts_last(contour.mean(), batch) if with_mean else None


# The normaliser, the moments and the divergence, with derivatives of any order


def _total(x: Array, axis: int = -1) -> Array:
    return namespace(x).sum(x, axis=axis, keepdims=True)


def _from_top(x: Array, is_top: Array) -> tuple[Array, Array]:
    """Return x at the largest logit, and x less that. The mask keeps 1 − 1 out of the gradient."""
    xp = namespace(x)
    top = _total(xp.where(is_top, x, 0.0))
    return top, xp.where(is_top, 0.0, x - top)


def top_part(logits: Array) -> Array:
    """Mark one largest logit, even at a tie."""
    xp = namespace(logits)
    places = arange_like(logits.shape[-1], logits)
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
    """Each node's complex fraction of the integral. Their real parts add up to 1."""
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
        """Return p·(v − ⟨v⟩), which is how each part's mean varies over the nodes."""
        return self.p * (self.v - self.average(self.v))

    def balanced(self, direction: Array) -> Array:
        """Add to a direction the constant that leaves the saddle where it is."""
        _, direction = _from_top(direction, self.is_top)
        weights = stop_gradient(self.p) ** 2
        return direction - _total(weights * direction) / _total(weights)


def log_normalizer(logits: Array) -> Array:
    """Return the value that `kernel` does, with the derivatives of log Z itself."""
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
    """Return the covariance matrix. At a node the parts are independent, so only means covary."""
    xp = namespace(logits)
    nodes = Nodes.of(logits)
    centred = nodes.centred()
    places = arange_like(logits.shape[-1], logits)
    weighted = nodes.weights * centred
    between = sum(
        xp.real(weighted[..., node, :, None] * centred[..., node, None, :])
        for node in range(centred.shape[-2])
    )
    symmetric = (between + xp.matrix_transpose(between)) / 2
    return xp.where(places == places[:, None], _variance(nodes)[..., None], symmetric)


def entropy(logits: Array) -> Array:
    """Return log Z − η·mean, in which t drops out, since the means add up to 1."""
    nodes = Nodes.of(logits)
    each = namespace(logits).log(nodes.p) + 1 + nodes.average(nodes.v)
    return (_total(each) + nodes.log_integral)[..., 0, 0]


def kl_divergence(logits: Array, others: Array) -> Array:
    """Return the divergence from the first distribution to the second."""
    xp = namespace(logits)
    logits, others = xp.broadcast_arrays(logits, others)
    nodes, other = Nodes.of(logits), Nodes.of(others)
    ratio = nodes.p / other.p
    mean_ratio = 1 + nodes.average(nodes.v)
    far = _total(mean_ratio * (ratio - 1) - xp.log(ratio)) + other.log_integral - nodes.log_integral

    # Close distributions share a contour, on which the first-order terms cancel exactly.
    step = nodes.balanced((logits - others)[..., None, :])
    is_close = _total((nodes.p * step) ** 2) < _CLOSE
    step = xp.where(is_close, step, 0.0)
    orders = range(2, 32 if is_double(logits) else 16)
    z = step * nodes.p * (1 + nodes.v)
    bend = _total(z * z * polynomial([(-1) ** n / n for n in orders], z))  # z − log(1 + z)
    u = bend - _total(step * nodes.centred())
    rest = u * u * polynomial([1 / math.factorial(n) for n in orders], u)  # eᵘ − 1 − u
    return xp.where(is_close, xp.log1p(nodes.average(bend + rest)), far)[..., 0, 0]


# Draws, and their pathwise derivatives


class Proposal(NamedTuple):
    """Exponentials of rates t + gap. The largest parts are rescaled to fill what the rest leave."""

    rates: Array
    rescaled: Array
    """Whether each part is among those that are rescaled."""
    others: Array
    """One fewer than the number of rescaled parts."""
    bound: Array
    """The highest rate among those."""

    @classmethod
    def of(cls, logits: Array) -> "Proposal":
        """Choose the number of rescaled parts that makes acceptance most likely."""
        xp = namespace(logits)
        gaps = largest(logits) - logits
        t = saddle(parts_first(gaps))
        rates = gaps + parts_last(t[None], logits.shape[:-1])
        order = xp.argsort(rates, axis=-1)
        ascending = xp.take_along_axis(rates, order, axis=-1)
        # With n + 1 rescaled parts, the chance is proportional to n!·(e/n)ⁿ / their top rate.
        gains = [math.lgamma(n + 1) + n - n * math.log(n or 1) for n in range(rates.shape[-1])]
        last = xp.argmax(like(gains, rates) - xp.log(ascending), axis=-1, keepdims=True)
        bound = xp.take_along_axis(ascending, last, axis=-1)
        ranks = xp.argsort(order, axis=-1)
        return cls(rates, ranks <= last, xp.astype(last, rates.dtype), bound)

    def attempt(self, exponentials: Array) -> tuple[Array, Array]:
        """Return a point and whether it is accepted. It takes one exponential more than parts."""
        xp = namespace(self.rates)
        n = self.others

        def total(x: Array) -> Array:
            return xp.sum(x, axis=-1, keepdims=True)

        y = exponentials[..., 1:] / self.rates
        room = 1 - total(xp.where(self.rescaled, 0.0, y))
        weights = xp.where(self.rescaled, y, 0.0) / total(xp.where(self.rescaled, y, 0.0))
        rate = total(self.rates * weights)
        u = xp.where(room > 0, room, 1.0) * rate
        # The densities' ratio is rate·uⁿ·e⁻ᵘ, here over its bound: uⁿ·e⁻ᵘ is largest at u = n.
        log_chance = n * xp.log(u / xp.where(n > 0, n, 1.0)) + (n - u) + xp.log(rate / self.bound)
        accepted = (room > 0) & (-exponentials[..., :1] < log_chance)
        return xp.where(self.rescaled, room * weights, y), accepted


def jacobian(logits: Array, x: Array) -> Array:
    """Return ∂xᵢ/∂ηⱼ along the last two axes, with each part's conditional quantile held fixed."""
    xp = namespace(x)
    count = x.shape[-1]
    # The parts are taken as drawn one by one, from the smallest logit up.
    order = xp.argsort(xp.broadcast_to(logits, x.shape), axis=-1)
    gaps = xp.take_along_axis(xp.broadcast_to(largest(logits) - logits, x.shape), order, axis=-1)
    x = xp.take_along_axis(x, order, axis=-1)
    left = xp.flip(xp.cumulative_sum(xp.flip(x, axis=-1), axis=-1), axis=-1)

    # Row k is the distribution of the parts from k on, in the room before and after part k.
    rooms = xp.stack([left[..., :-1], left[..., 1:]])[..., None]
    own = np.eye(count - 1, count)
    later = like(own.cumsum(axis=1), x) > 0
    scaled = xp.where(later, rooms * gaps[..., None, :], _LEFT_OUT)
    batch = scaled.shape[:-1]
    contour = Contour.through(parts_first(scaled))
    means = xp.where(later, rooms * parts_last(contour.mean(), batch), 0.0)
    across, up = hyperbola(x).nodes.like(x)
    # The derivative of log Z in the room comes from the mean of s = t + w/σ along the contour.
    turned = contour.real * across - contour.imag * up
    t = contour.t + xp.sum(turned, axis=0) / xp.sum(contour.real, axis=0) / contour.sigma
    before, after = gaps[..., :-1, None] + parts_last(t[None], batch) / rooms  # the hazards

    derivatives = (like(own, x) * x[..., None, :] + means[1] - means[0]) / after
    chain = like(np.eye(count - 1), x) - like(np.eye(count - 1, k=-1), x) * (before / after)
    taken = xp.linalg.solve(chain, derivatives)  # the derivative of x₁ + … + xₖ
    zero = xp.zeros_like(taken[..., :1, :])
    # Differences of those sums are the parts' own. A common shift of the logits moves nothing,
    # which gives the last column.
    rows = (xp.concat([taken, zero], axis=-2) - xp.concat([zero, taken], axis=-2))[..., :-1]
    whole = xp.concat([rows, -xp.sum(rows, axis=-1, keepdims=True)], axis=-1)
    back = indices(xp.argsort(order, axis=-1), x)
    whole = xp.take_along_axis(whole, back[..., :, None], axis=-2)
    return xp.take_along_axis(whole, back[..., None, :], axis=-1)
