"""The continuous categorical's log density and its gradient, a row at a time.

docs/simplex.md derives the contour integral, with these names. The factors 1 + qw are multiplied
out in float64, which has the precision and the range for it, so that a node needs few logarithms.
"""

import cmath
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from . import empty
from .elementary import ONE, ZERO, Kernel, are_bounded, f32, largest, log, loop, total
from .threads import run_sharded

_GROUP = 4
"""Factors are expanded in groups of this size, into a polynomial that all nodes reuse."""
_FACTORS_AT_ONCE = 256
"""The squares of all q add up to 1 and |w| < 30, so a product of this many is below 1e120."""
_NEAR_SADDLE = 1e-3
"""How close Σp must come to 1. An inexact saddle only moves the contour."""
_COST_PER_PART = 4
"""The rough cost of one part in CB densities, which sets how many threads are used."""


class Contour(NamedTuple):
    """The contour's upper half, with an entry for each node w."""

    nodes: np.ndarray
    log_weights: np.ndarray
    real_powers: np.ndarray
    imag_powers: np.ndarray
    """Rows for w, w², … up to the size of a group."""

    @classmethod
    def of(cls, nodes: np.ndarray, log_weights: np.ndarray) -> "Contour":
        powers = nodes ** np.arange(1, _GROUP + 1)[:, None]
        return cls(nodes, log_weights, powers.real.copy(), powers.imag.copy())


@loop
def _find_gaps(logits: np.ndarray, x: np.ndarray, tolerance: float, gaps: np.ndarray) -> bool:
    """Write how far each logit is below the largest. Return False on an unsupported row."""
    is_on_simplex = abs(total(x) - 1) <= tolerance
    for k in range(len(x)):
        is_on_simplex &= x[k] >= ZERO
    if not (is_on_simplex and are_bounded(logits)):
        return False
    top = largest(logits)
    for k in range(len(logits)):
        gaps[k] = top - logits[k]
    return True


@loop
def _find_saddle(gaps: np.ndarray, p: np.ndarray, squares: np.ndarray) -> tuple[f32, f32]:
    """Find t and σ, by Newton's method on 1/Σp, which rises to the root without passing it."""
    t = ONE
    while True:
        for k in range(len(gaps)):
            p[k] = ONE / (gaps[k] + t)
            squares[k] = p[k] * p[k]
        of_p, of_squares = total(p), total(squares)
        if of_p - 1 < _NEAR_SADDLE:
            return t, f32(math.sqrt(of_squares))
        t += f32(of_p * (of_p - 1) / of_squares)


@loop
def _multiply(
    p: np.ndarray, scale: float, contour: Contour, real: np.ndarray, imag: np.ndarray
) -> None:
    """Multiply each node's number by the factors of whole groups, whose q is p·scale."""
    across, up = contour.real_powers, contour.imag_powers
    for group in range(len(p) // _GROUP):
        k = _GROUP * group
        a, b, c, d = p[k] * scale, p[k + 1] * scale, p[k + 2] * scale, p[k + 3] * scale
        # These are the coefficients of w … w⁴ in the group's product, which is u + iv at a node.
        first = (a + b) + (c + d)
        second = a * b + c * d + (a + b) * (c + d)
        third = a * b * (c + d) + c * d * (a + b)
        fourth = (a * b) * (c * d)
        for n in range(len(real)):
            u = first * across[0, n] + second * across[1, n] + third * across[2, n]
            u = 1 + u + fourth * across[3, n]
            v = first * up[0, n] + second * up[1, n] + third * up[2, n] + fourth * up[3, n]
            real[n], imag[n] = real[n] * u - imag[n] * v, real[n] * v + imag[n] * u


@loop
def _find_terms(
    p: np.ndarray, sigma: f32, contour: Contour, work: np.ndarray, terms: np.ndarray
) -> float:
    """Write each node's term, its weight times exp(w/σ) / Π(1 + qw), and return their integral."""
    real, imag, log_size = work[0], work[1], work[2]
    scale = 1 / float(sigma)
    real[:], imag[:], log_size[:] = 1.0, 0.0, 0.0
    for first in range(0, len(p), _FACTORS_AT_ONCE):
        if first:  # the product so far moves its size into a logarithm, before it can overflow
            for n in range(len(terms)):
                size = math.sqrt(real[n] ** 2 + imag[n] ** 2)
                real[n], imag[n] = real[n] / size, imag[n] / size
                log_size[n] += math.log(size)
        _multiply(p[first : first + _FACTORS_AT_ONCE], scale, contour, real, imag)
    integral = 0.0
    for n in range(len(terms)):
        numerator = cmath.exp(contour.log_weights[n] + contour.nodes[n] * scale - log_size[n])
        size = real[n] ** 2 + imag[n] ** 2
        terms[n] = numerator * complex(real[n] / size, -imag[n] / size)
        integral += terms[n].real
    return integral


@loop
def _subtract_mean(
    p: np.ndarray,
    sigma: f32,
    contour: Contour,
    terms: np.ndarray,
    x: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Write x minus the mean, which is p·⟨z/(p + z)⟩ for z = σ/w. The terms must add up to 1."""
    averages = gradients
    averages[:] = ZERO
    for n in range(len(terms)):
        z = sigma / contour.nodes[n]
        across = f32(z.real)
        up_squared = f32(z.imag**2)
        linear = f32((terms[n] * z).real)
        offset = f32(terms[n].real * (z.real**2 + z.imag**2))
        for k in range(len(x)):
            averages[k] += (p[k] * linear + offset) / ((p[k] + across) ** 2 + up_squared)
    for k in range(len(x)):
        gradients[k] = x[k] - p[k] * averages[k]


@Kernel
def _rows(
    logits: np.ndarray,
    x: np.ndarray,
    tolerance: float,
    contour: Contour,
    values: np.ndarray,
    gradients: np.ndarray,
    first: int,
    stop: int,
) -> bool:
    """Compute a range of rows. Return False on unsupported input."""
    parts, nodes = x.shape[1], len(contour.nodes)
    gaps, each = np.empty(parts, f32), np.empty(parts, f32)
    p = np.zeros(parts + -parts % _GROUP, f32)  # zeros fill the last group, as factors of 1
    work = np.empty((3, nodes))
    terms = np.empty(nodes, np.complex128)
    for row in range(first, stop):
        if not _find_gaps(logits[row], x[row], tolerance, gaps):
            return False
        t, sigma = _find_saddle(gaps, p, each)
        integral = _find_terms(p, sigma, contour, work, terms)
        for k in range(parts):
            each[k] = gaps[k] * x[row, k] + log(p[k])
        values[row] = -(total(each) + t + math.log(integral / sigma))
        if len(gradients):
            for n in range(nodes):
                terms[n] *= 1 / integral
            _subtract_mean(p, sigma, contour, terms, x[row], gradients[row])
    return True


def log_prob(
    logits: np.ndarray, x: np.ndarray, tolerance: float, contour: Contour, with_gradients: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the log density of each row of proportions, and its gradients in the logits."""
    rows, parts = logits.shape
    values = empty(rows)
    gradients = empty(rows if with_gradients else 0, parts)
    work = partial(_rows, logits, x, tolerance, contour, values, gradients)
    if not run_sharded(work, rows, _COST_PER_PART * x.size):
        return None
    return values, gradients
