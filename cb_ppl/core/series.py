"""Power series for the neighbourhood of η = 0, where the closed forms cancel.

All derive from one: A(η) = η/2 + Σ cₖ η²ᵏ, with cₖ = B₂ₖ / (2k·(2k)!) and Bernoulli numbers B.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import factorial

from .arrays import Array, is_double

RADIUS = 2.0
"""The series serve |η| below this. A term there is a tenth of the one before."""


def _partition_coefficients(count: int) -> list[float]:
    # b[n] = Bₙ/n! are the coefficients of η/(e^η − 1), found by dividing the series.
    b = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        b.append(-sum((b[j] / factorial(n - j + 1) for j in range(n)), Fraction(0)))
    return [float(b[2 * k] / (2 * k)) for k in range(1, count + 1)]


_PARTITION = _partition_coefficients(18)
"""The cₖ. As each term is a tenth of the last, float64 needs 17 and float32 needs 8.

The variance takes one more, since its coefficients have the extra factor 2k·(2k − 1).
"""
_MEAN = [2 * k * c for k, c in enumerate(_PARTITION, 1)]
_VARIANCE = [(2 * k - 1) * c for k, c in enumerate(_MEAN, 1)]


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Evaluate a polynomial by Horner's rule. The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def partition(logits: Array) -> Array:
    """Give A(η) − η/2."""
    square = logits * logits
    return square * polynomial(_PARTITION[: 17 if is_double(logits) else 8], square)


def complex_partition(logits: Array) -> Array:
    """Give A(η) − η/2 for a complex η."""
    square = logits * logits
    return square * polynomial(_PARTITION, square)


def mean(logits: Array) -> Array:
    """Give A′(η) − 1/2."""
    return logits * polynomial(_MEAN[: 17 if is_double(logits) else 8], logits * logits)


def variance(logits: Array) -> Array:
    """Give A″(η)."""
    return polynomial(_VARIANCE[: 18 if is_double(logits) else 9], logits * logits)


def log1p_ratio(y: Array) -> Array:
    """Give log(1 + y) / y for 1/e ≤ 1 + y ≤ e, by the series of 2·atanh(y / (2 + y))."""
    # z² is at most 0.214, whose 24th power is 8e-17 and whose 11th is 4e-8.
    terms = [2 / (2 * k + 1) for k in range(24 if is_double(y) else 11)]
    z = y / (2 + y)
    return polynomial(terms, z * z) / (2 + y)
