"""The continuous categorical's normaliser, as an integral along a contour through its saddle.

docs/simplex.md derives it, with these names. Nothing here is differentiated. The parts run along
the first axis and the rows along the second, so that every sum adds whole rows.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, exact_matmul, is_double, like, namespace, repeat

_GROUP = 8
"""So many factors 1 + qw are multiplied out before one logarithm is taken."""


@cache
def hyperbola(double: bool) -> tuple[np.ndarray, np.ndarray]:
    """The nodes w on the contour's upper half, and their weights. The constants are a fit."""
    count, b, a, alpha, h = (32, 1.5, 7.43, 0.59, 0.0887) if double else (16, 1, 5.2, 0.512, 0.163)
    tau, sin, cos = (np.arange(count) + 0.5) * h, math.sin(alpha), math.cos(alpha)
    nodes = b + a * (sin * (1 - np.cosh(tau)) + 1j * cos * np.sinh(tau))
    return nodes, h * a / math.pi * (cos * np.cosh(tau) + 1j * sin * np.sinh(tau))


def saddle(gaps: Array) -> Array:
    """The t at which Σ 1/(t + gap) = 1, by Newton's method on its reciprocal."""
    xp = namespace(gaps)

    def newton(t: Array) -> Array:
        p = xp.reciprocal(gaps + t)
        total = xp.sum(p, axis=0)
        p *= p
        return t + total * (total - 1) / xp.sum(p, axis=0)

    return repeat(4 + math.ceil(0.6 * math.log2(len(gaps))), newton, xp.ones_like(gaps[0]))


def _products(q: Array) -> Array:
    """For each group of parts, the coefficients of w, w², … in the product of its 1 + qw."""
    xp, size = namespace(q), min(_GROUP, len(q))
    if spare := -len(q) % size:
        q = xp.concat([q, xp.zeros_like(q[:spare])])
    coefficients: list[Array] = []
    for factor in xp.reshape(q, (size, len(q) // size, q.shape[1])):
        raised = [factor, *(factor * lower for lower in coefficients)]
        coefficients = [a + b for a, b in zip(coefficients, raised, strict=False)] + raised[-1:]
    return xp.stack(coefficients)


class Contour(NamedTuple):
    t: Array
    p: Array
    sigma: Array
    real: Array
    """Of each node's term F. The integral is their sum."""
    imag: Array

    @classmethod
    def through(cls, gaps: Array) -> "Contour":
        """For gaps below the largest logit, of shape (parts, rows)."""
        xp, t = namespace(gaps), saddle(gaps)
        nodes, weights = hyperbola(is_double(gaps))
        p = xp.reciprocal(gaps + t)
        sigma = xp.sqrt(xp.sum(p * p, axis=0))
        products = _products(p / sigma)
        size, *groups = products.shape
        powers = nodes[:, None] ** np.arange(1, size + 1)
        flat = xp.reshape(products, (size, math.prod(groups)))
        u = exact_matmul(np.vstack([powers.real, powers.imag]), flat)
        x, y = xp.reshape(u, (2, len(nodes), *groups))

        # Each group's qw − log(1 + qw) is formed first, since the two sums would cancel.
        across, up = (like(part[:, None].copy(), t) for part in (nodes.real, nodes.imag))
        angle, height = up[..., None] * products[0], 2 * across[..., None] * products[0]
        angle -= xp.atan2(y, 1 + x)
        y *= y
        x *= 2 + x
        x += y
        height -= xp.log1p(x)
        miss, log_weights = (1 - xp.sum(p, axis=0)) / sigma, np.log(weights)[:, None]
        height = xp.sum(height, axis=1) / 2 + across * miss + like(log_weights.real.copy(), t)
        angle = xp.sum(angle, axis=1) + up * miss + like(log_weights.imag.copy(), t)
        length = xp.exp(xp.where(height < -60, -60.0, height))  # denormal numbers are slow
        return cls(t, p, sigma, length * xp.cos(angle), length * xp.sin(angle))

    def log_normalizer(self) -> Array:
        """Less the largest logit."""
        xp = namespace(self.t)
        integral = xp.sum(self.real, axis=0)
        return self.t + xp.sum(xp.log(self.p), axis=0) + xp.log(integral / self.sigma)

    def mean(self) -> Array:
        """p·⟨1/(1 + qw)⟩ = p·⟨z/(q + z)⟩ for z = 1/w, a node at a time and in place."""
        xp, q = namespace(self.t), self.p / self.sigma
        z = 1 / hyperbola(is_double(q))[0][:, None]
        across, up, square = (like(x.copy(), q) for x in (z.real, z.imag, np.abs(z) ** 2))
        lines = zip(
            z[:, 0].tolist(), self.real * across - self.imag * up, self.real * square, strict=True
        )
        total = xp.zeros_like(q)
        for node, slope, offset in lines:
            above, below = q * slope, q + node.real
            above += offset
            below *= below
            below += node.imag**2
            above /= below
            total += above
        total *= self.p
        return total / xp.sum(self.real, axis=0)
