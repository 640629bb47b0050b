"""The continuous categorical's normaliser, as an integral along a contour through its saddle.

docs/simplex.md derives it, with these names. Nothing here is differentiated. The parts run along
the first axis and the rows along the second, so that every sum adds whole rows.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Array, exact_matmul, is_double, namespace, repeat, table_like

_GROUP = 8
"""So many factors 1 + qw are multiplied out before one logarithm is taken."""


_LEAST_HEIGHT = -60.0
"""A term below e⁻⁶⁰ adds nothing, and its products could be denormal numbers, which are slow."""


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
    """Give log p, and 0 where p is 0: a part with a logit of −∞ is left out of the simplex."""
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
    """Give for each group of parts the coefficients of w, w², … in the product of its 1 + qw."""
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
        length = xp.exp(xp.where(height < _LEAST_HEIGHT, _LEAST_HEIGHT, height))
        return cls(t, p, sigma, length * xp.cos(angle), length * xp.sin(angle))

    def log_normalizer(self) -> Array:
        """Give log Z less the largest logit."""
        xp = namespace(self.t)
        integral = xp.sum(self.real, axis=0)
        return self.t + xp.sum(log_present(self.p), axis=0) + xp.log(integral / self.sigma)

    def mean(self) -> Array:
        """Give p·⟨1/(1 + qw)⟩ = p·⟨z/(q + z)⟩ for z = 1/w, a node at a time and in place."""
        xp = namespace(self.t)
        q = self.p / self.sigma
        curve = hyperbola(q)
        across, up = curve.inverses.like(q)
        # For a term F, the real part of F·z/(q + z) is (q·slope + offset) / |q + z|².
        slopes = self.real * across - self.imag * up
        offsets = self.real * (across**2 + up**2)
        total = xp.zeros_like(q)
        for node, slope, offset in zip(curve.poles, slopes, offsets, strict=True):
            above = q * slope
            below = q + node.real
            above += offset
            below *= below
            below += node.imag**2
            above /= below
            total += above
        total *= self.p
        return total / xp.sum(self.real, axis=0)
