"""The continuous Bernoulli, from its logit η: the density is proportional to exp(ηx) on [0, 1].

With a = |η|, the distance from the boundary where the density peaks is exponential with rate a, cut
off at 1. Everything is computed for that distance and reflected, so nothing overflows. Each formula
has a power series for a < `RADIUS`, where its closed form cancels.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .arrays import (
    Array,
    floats,
    is_constant,
    is_double,
    is_jax,
    jit_call,
    largest_below_one,
    like,
    namespace,
    repeat,
    stop_gradient,
)
from .base import Bin, Noise, Purpose, UnitDistribution
from .checks import check, check_finite, check_unit, weighted
from .numerics import clamp, clip_rounding, expm1, panels, polynomial, reflect, split, unit_rule

RADIUS = 2.0
"""Within this |η|, each term of the series is at most a tenth of the one before."""
MIN_RATE = 1e-20
"""This is added to |η| for a draw, which would be 0/0 at 0. It changes no digit."""
BEND = 8.0
"""Past this output `sinh_link` goes on as a straight line: unbounded, but safe from overflow."""
LOGIT_AT_BEND = 2 * math.sinh(BEND)

_UNCUT_FROM = 50
"""Past this a, the cut at 1 is invisible even in float64: e⁻⁵⁰ is 2e-22."""
_KL_NODES, _KL_WEIGHTS = unit_rule(12)
"""The quadrature for the divergence of close logits, between which the variance is smooth."""
_TAIL_DEPTH, _TAIL_NODES = 40.0, 40
"""At 40/|η| from the peak, 4e-18 of the mass is left. This many nodes cover that stretch."""


# The series: A(η) = η/2 + Σ cₖ η²ᵏ, with cₖ = B₂ₖ / (2k·(2k)!) and the Bernoulli numbers B


def _partition_coefficients(count: int) -> list[float]:
    # b[n] = Bₙ/n! are the coefficients of η/(e^η − 1), found by dividing the series.
    b = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        b.append(-sum((b[j] / math.factorial(n - j + 1) for j in range(n)), Fraction(0)))
    return [float(b[2 * k] / (2 * k)) for k in range(1, count + 1)]


_PARTITION_SERIES = _partition_coefficients(18)
"""The cₖ. float64 needs 17 and float32 needs 8; the variance needs one more."""
_MEAN_SERIES = [2 * k * c for k, c in enumerate(_PARTITION_SERIES, 1)]
_VARIANCE_SERIES = [(2 * k - 1) * c for k, c in enumerate(_MEAN_SERIES, 1)]


def partition_series(logits: Array) -> Array:
    """Return A(η) − η/2."""
    square = logits * logits
    return square * polynomial(_PARTITION_SERIES[: 17 if is_double(logits) else 8], square)


def _mean_series(logits: Array) -> Array:
    """Return A′(η) − 1/2."""
    return logits * polynomial(_MEAN_SERIES[: 17 if is_double(logits) else 8], logits * logits)


# The density and its moments


def log_prob(logits: Array, x: Array) -> Array:
    """Compute the log density at x.

    >>> print(f"{log_prob(-500.0, 0.0):.6f}")  # log 500
    6.214608
    """
    logits, x = floats(logits, x)
    xp = namespace(logits)
    positive, a = reflect(logits)
    small, near, far = split(a, RADIUS)
    # Measured from the peak, or from the middle for a flat density, no large terms cancel.
    pivot = xp.where(small, 0.5, xp.astype(positive, a.dtype))
    at_pivot = xp.where(small, -partition_series(near), xp.log(_closed_peak(far)))
    return logits * (x - pivot) + at_pivot


def _closed_peak(a: Array) -> Array:
    return a / (1 - namespace(a).exp(-a))


def peak(a: Array) -> Array:
    """Return the largest value of the density, a / (1 − e^−a)."""
    xp = namespace(a)
    small, near, far = split(a, RADIUS)
    return xp.where(small, xp.exp(near / 2 - partition_series(near)), _closed_peak(far))


def log_peak(a: Array) -> Array:
    xp = namespace(a)
    small, near, far = split(a, RADIUS)
    return xp.where(small, near / 2 - partition_series(near), xp.log(_closed_peak(far)))


def log_partition(logits: Array) -> Array:
    """Compute A(η) = log((e^η − 1) / η), so that the log density is ηx − A(η)."""
    (logits,) = floats(logits)
    positive, a = reflect(logits)
    return namespace(a).where(positive, a, 0.0) - log_peak(a)


def log_normalizing_constant(logits: Array) -> Array:
    """Compute log C(λ), which is what the Bernoulli log likelihood lacks to be a log density.

    >>> print(f"{log_normalizing_constant(0.0):.6f}")  # log 2
    0.693147
    """
    (logits,) = floats(logits)
    xp = namespace(logits)
    _, a = reflect(logits)
    return xp.log1p(xp.exp(-a)) + log_peak(a)


def mean_distance(a: Array, minus: Array = 0.0) -> Array:
    """Return the mean distance from the peak less `minus`, which comes off before 1/2 can round."""
    xp = namespace(a)
    small, near, far = split(a, RADIUS)
    decay = xp.exp(-far)
    return xp.where(
        small, (0.5 - minus) - _mean_series(near), (1 / far - minus) - decay / (1 - decay)
    )


def mean(logits: Array) -> Array:
    """Compute the mean, μ(η) = A′(η).

    >>> print(f"{mean(50.0):.6f}")
    0.980000
    """
    (logits,) = floats(logits)
    positive, a = reflect(logits)
    distance = mean_distance(a)
    return namespace(a).where(positive, 1 - distance, distance)


def residual(logits: Array, x: Array) -> Array:
    """Return x − μ, the log density's gradient in η, with its digits kept where both are near 1."""
    positive, a = reflect(logits)
    distance = mean_distance(a)
    return namespace(logits).where(positive, (x - 1) + distance, x - distance)


def log_prob_and_gradient(logits: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `log_prob` and `residual` in few NumPy operations, for torch's fast path.

    Nothing is differentiated here, so the branches need no masks, and the series can stop at 1.
    """
    a = np.abs(logits)
    if a.itemsize == 4:
        # In float64 the closed form keeps float32's digits, down to where its value is 1/2.
        wide = np.maximum(a, 1e-7, dtype=float)
        distance = np.reciprocal(wide) - np.reciprocal(np.expm1(wide))
    else:
        series = 0.5 - a * polynomial(_MEAN_SERIES[:10], a * a)
        distance = np.where(a < 1, series, 1 / a - 1 / (np.exp(a) - 1))
    from_peak = x - ~np.signbit(logits)
    log_height = np.log1p(a - a * distance)
    return logits * from_peak + log_height, from_peak + np.copysign(distance, logits)


def variance(logits: Array) -> Array:
    """Compute the variance, A″(η)."""
    (logits,) = floats(logits)
    xp = namespace(logits)
    small, near, far = split(reflect(logits)[1], RADIUS)
    series = polynomial(_VARIANCE_SERIES[: 18 if is_double(logits) else 9], near * near)
    decay = xp.exp(-far)
    return xp.where(small, series, (1 / far) ** 2 - decay / (1 - decay) ** 2)


def mode(logits: Array) -> Array:
    """Return 0 or 1. At η = 0 the density is flat and, as for torch's uniform, the mode is NaN."""
    xp = namespace(logits)
    return xp.where(logits == 0, xp.nan, xp.astype(logits > 0, logits.dtype))


def entropy(logits: Array) -> Array:
    """Compute the entropy, A(η) − ημ(η), in nats."""
    (logits,) = floats(logits)
    xp = namespace(logits)
    small, near, far = split(reflect(logits)[1], RADIUS)
    height = _closed_peak(far)
    return xp.where(
        small,
        partition_series(near) - near * _mean_series(near),
        1 - height * xp.exp(-far) - xp.log(height),
    )


def inverse_mean(mean: Array, complement: Array | None = None) -> Array:
    """Find the η with this mean, differentiably. Means of 0 and 1 give −∞ and ∞.

    Pass `complement`, 1 − mean, where you know it to more digits than the subtraction gives.

    >>> print(f"{inverse_mean(0.98):.6f}")
    50.000000
    """
    (mean,) = floats(mean)
    mean, complement = floats(mean, 1 - mean if complement is None else complement)
    xp = namespace(mean)
    upper = mean > complement
    distance = xp.where(upper, complement, mean)

    steep = distance < 1 / _UNCUT_FROM  # a is then 1 / distance
    target = xp.where(steep, 0.5, distance)
    # Cohen's approximation of the inverse Langevin function starts within 5%.
    offset = 1 - 2 * target
    start = offset * (3 - offset * offset) / (2 * target * (1 - target))

    def newton(a: Array) -> Array:  # on 1 / distance, which is nearly linear in a
        excess = mean_distance(a, minus=target)
        return a + excess / variance(a) * (1 + excess / target)

    steps = 4 if is_double(mean) else 3  # each doubles the digits
    solved = repeat(steps, newton, start)
    limit = 1 / xp.where(steep & (distance > 0), distance, 1.0)
    a = xp.where(steep, limit, solved)
    not_inside = xp.where(distance == 0, xp.inf, xp.full_like(a, xp.nan))
    a = xp.where(distance > 0, a, not_inside)
    return xp.where(upper, a, 0 - a)  # −a would give −0 for a mean of 1/2


# The cdf and its inverse. A number near 1 has lost the digits of 1 − x, so the helpers take both.


def _one_minus_exp(t: Array) -> Array:
    """Return 1 − e^−t. Frameworks differentiate expm1 as its result plus 1, bad for large t."""
    xp = namespace(t)
    return xp.where(t < 1, -expm1(-t), 1 - xp.exp(-t))


def _mass_near_peak(a: Array, width: Array) -> Array:
    """Return the mass within `width` of the peak."""
    small, near, far = split(a, RADIUS)
    return namespace(a).where(
        small,
        width * peak(near) / peak(near * width),
        _one_minus_exp(far * width) / _one_minus_exp(far),
    )


def _mass_below(logits: Array, below: Array, above: Array) -> Array:
    """Return the mass under a point that lies `below` from 0 and `above` from 1."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    return xp.exp(xp.where(positive, -a * above, 0.0)) * _mass_near_peak(a, below)


def cdf(logits: Array, x: Array) -> Array:
    """Compute P(X ≤ x)."""
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return clip_rounding(_mass_below(logits, x, 1 - x), high=1.0)


def _distance_from_peak(a: Array, inner: Array, outer: Array) -> Array:
    """Find how far from the peak the point lies that has the mass `inner` on the peak's side."""
    xp = namespace(a)
    decay = xp.exp(-a)
    close = inner < 0.5
    farthest = outer == 0
    log_height = xp.where(
        close,
        xp.log1p(xp.where(close, inner, 0.0) * (decay - 1)),
        xp.log(xp.where(farthest, 1.0, outer + inner * decay)),
    )
    return xp.where(farthest, 1.0, -log_height / a)


def _log1p_ratio(y: Array) -> Array:
    """Return log(1 + y) / y for 1/e ≤ 1 + y ≤ e, by the series of 2·atanh(y / (2 + y))."""
    # z² is at most 0.214, whose 24th power is 8e-17 and whose 11th is 4e-8.
    terms = [2 / (2 * k + 1) for k in range(24 if is_double(y) else 11)]
    z = y / (2 + y)
    return polynomial(terms, z * z) / (2 + y)


def icdf(logits: Array, u: Array) -> Array:
    """Compute the quantile at u. Its gradient in η reparameterises a draw."""
    logits, u = floats(logits, u)
    xp = namespace(logits)
    positive, a = reflect(logits)
    small, _, far = split(a, radius=1.0)  # the range of `_log1p_ratio`

    # The quantile is log(1 + u·(e^η − 1)) / η. Both of its ratios have a series that holds at 0.
    near = xp.where(small, logits, 0.0)
    linear = u * xp.exp(near / 2 + partition_series(near))
    flat = linear * _log1p_ratio(linear * near)

    inner = xp.where(positive, 1 - u, u)
    outer = xp.where(positive, u, 1 - u)
    distance = _distance_from_peak(far, inner, outer)
    # 1 − distance has few digits left near 0, so count from 0 there, while e^a is finite.
    largest_exponent = 700 if is_double(a) else 85  # exp overflows at 709.8 and at 88.7
    low = (u < xp.exp(-far / 2)) & (far < largest_exponent)
    rate = xp.where(low, far, 1.0)
    rising = xp.where(low, xp.log1p(u * expm1(rate)) / rate, 1 - distance)
    steep = xp.where(positive, rising, distance)
    return clip_rounding(xp.where(small, flat, steep), high=1.0)


def rough_icdf(logits: Array, u: Array) -> Array:
    """Compute `icdf` to the rounding of 1, at a tenth of the cost, for draws with no gradient."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    a = a + MIN_RATE
    # The factor keeps the logarithm finite at u = 0.
    inner = xp.where(positive, (1 - u) * largest_below_one(a), u)
    distance = clamp(-xp.log1p(inner * expm1(-a)) / a, high=1.0)
    return xp.where(positive, 1 - distance, distance)


def draw(logits: Array, u: Array) -> Array:
    """Turn uniform numbers into draws, with a gradient if the logits have one."""
    if is_constant(logits) and not is_jax(logits):
        return rough_icdf(logits, u)
    return jit_call(icdf, logits, u)


# The probability of a bin, such as a level of an 8-bit pixel


def log_bin(logits: Array, bin: Bin) -> Array:
    """Return a bin's log probability: that of one as wide at the peak, less the decay since."""
    logits, below, width, above = floats(logits, *bin)
    xp = namespace(logits)
    positive, a = reflect(logits)
    empty = width == 0
    at_peak = xp.log(_mass_near_peak(a, xp.where(empty, 1.0, width)))
    direct = xp.where(empty, -xp.inf, at_peak - a * xp.where(positive, above, below))
    # A probability near 1 keeps its digits only in what lies outside.
    outside = _mass_below(logits, below, width + above) + _mass_below(-logits, above, below + width)
    most = outside < 0.5
    return xp.where(most, xp.log1p(-xp.where(most, outside, 0.0)), direct)


def log_interval(logits: Array, low: Array, high: Array) -> Array:
    """Compute log P(low ≤ X ≤ high), accurate in both tails and for the narrowest bins.

    >>> print(f"{log_interval(-500.0, 200 / 256, 201 / 256):.6f}")
    -390.777953
    """
    logits, low, high = floats(logits, low, high)
    return log_bin(logits, Bin.between(clamp(low, 0.0, 1.0), clamp(high, 0.0, 1.0)))


def log_cdf(logits: Array, x: Array) -> Array:
    """Compute log P(X ≤ x), accurate in both tails.

    >>> print(f"{log_cdf(5000.0, 0.5):.1f}")
    -2500.0
    """
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return log_bin(logits, Bin(0.0, x, 1 - x))


def log_survival(logits: Array, x: Array) -> Array:
    """Compute log P(X > x), accurate in both tails.

    >>> print(f"{log_survival(-500.0, 0.5):.1f}")
    -250.0
    """
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return log_bin(logits, Bin(x, 1 - x, 0.0))


def index_moments(logits: Array, count: int) -> tuple[Array, Array]:
    """Return the mean and the variance of the index among `count` equal bins.

    count·X is that index plus an independent CB with the logit η / count. Where that logit is
    steep the two nearly cancel, and the index is geometric, cut off at `count`.
    """
    xp = namespace(logits)
    positive, a = reflect(logits)
    steep = a > count
    decay = xp.exp(-xp.where(steep, a, count) / count)
    odds = decay / (1 - decay)  # the mean of the uncut geometric
    cut = decay**count / (1 - decay**count)
    from_peak = xp.where(
        steep, odds - count * cut, count * mean_distance(a) - mean_distance(a / count)
    )
    spread = xp.where(
        steep,
        odds * (1 + odds) - count**2 * cut * (1 + cut),
        count**2 * variance(a) - variance(a / count),
    )
    return xp.where(positive, count - 1 - from_peak, from_peak), spread


# Expectations


def kl_divergence(p: Array, q: Array) -> Array:
    """Compute KL(CB(p) ‖ CB(q)) for logits p and q, to full relative accuracy and never negative.

    >>> print(f"{kl_divergence(-500.0, 20.0):.6f}")
    22.178876
    """
    p, q = floats(p, q)
    xp = namespace(p)
    positive, a = reflect(p)
    # Mirroring both distributions changes nothing, so p is turned into −a.
    q = xp.where(positive, -q, q)
    gap = q + a

    opposed, b = reflect(q)
    apart = xp.where(opposed, b, 0.0) - gap * mean_distance(a) + xp.log(peak(a) / peak(b))

    # That form cancels for close logits, where KL = ∫ (q − t) A″(t) dt from p to q does not.
    # The poles of A″ nearest to the real line are ±2πi, so they stay far from so short a path.
    close = xp.abs(gap) < clamp(a / 2, low=3.0)
    step = xp.where(close, gap, 0.0)
    nodes, weights = like(_KL_NODES, a), like(_KL_WEIGHTS, a)
    curvature = variance(step[..., None] * nodes - a[..., None])
    integral = step * (step * xp.sum(weights * (1 - nodes) * curvature, axis=-1))
    return xp.where(close, integral, apart)


def mean_logs(logits: Array) -> tuple[Array, Array]:
    """Compute E log X and E log(1 − X).

    By parts, E log X = −∫ P(X ≤ x) / x dx, which has no singularity. Beyond 40 / |η| from the
    peak the cdf is 1, and the rest of the integral is a logarithm.
    """
    xp = namespace(logits)
    positive, a = reflect(logits)
    reach = stop_gradient(_TAIL_DEPTH / clamp(a, low=_TAIL_DEPTH))
    x, weights = panels(0 * reach, reach, _TAIL_NODES)
    near = xp.log(reach) - xp.sum(weights * _mass_below(-a[..., None], x, 1 - x) / x, axis=-1)
    far = -xp.sum(weights * _mass_below(a[..., None], 1 - x, x) / (1 - x), axis=-1)
    return xp.where(positive, far, near), xp.where(positive, near, far)


def mgf(logits: Array, t: Array) -> Array:
    """Compute the moment generating function E[exp(tX)]."""
    logits, t = floats(logits, t)
    xp = namespace(logits)
    was_positive, a = reflect(logits)
    is_positive, b = reflect(logits + t)
    # Where both logits are positive they differ by t itself, whatever their sum rounds to.
    to_positive = xp.where(was_positive, t, b)
    to_negative = xp.where(was_positive, -a, xp.zeros_like(b))
    shift = xp.where(is_positive, to_positive, to_negative)
    return xp.exp(shift) * (peak(a) / peak(b))


def characteristic_function(logits: Array, t: Array) -> Array:
    """Compute E[exp(itX)], a complex array.

    >>> print(f"{characteristic_function(0.0, 1.0):.4f}")  # sin 1 + (1 − cos 1)i
    0.8415+0.4597j
    """
    logits, t = floats(logits, t)
    xp = namespace(logits)
    positive, a = reflect(logits)
    z = 1j * xp.where(positive, -t, t) - a
    small = a * a + t * t < RADIUS**2
    near = xp.where(small, z, xp.zeros_like(z))
    far = xp.where(small, xp.ones_like(z), z)
    square = near * near
    series = square * polynomial(_PARTITION_SERIES, square)
    partition = xp.where(small, xp.exp(near / 2 + series), xp.expm1(far) / far)
    return peak(a) * partition * xp.exp(1j * xp.where(positive, t, 0.0))


# Where logits come from: users' arguments, data, and a network's output


def parameter_name(probs: Array | None, logits: Array | None) -> str:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return "logits" if probs is None else "probs"


def check_parameter(value: Array, name: str) -> None:
    (check_finite if name == "logits" else check_unit)(value, name)


def logits_from_mean(mean: Array, validate: bool) -> Array:
    if validate:
        check((mean > 0) & (mean < 1), "The mean must lie strictly between 0 and 1", mean)
    return jit_call(inverse_mean, mean)


def fit(x: Array, weights: Array, validate: bool) -> Array:
    """Return the maximum-likelihood logits for observations along the first axis."""
    x, weights = weighted(x, weights, validate)
    xp = namespace(x)
    ones = xp.sum(weights * x, axis=0)
    zeros = xp.sum(weights * (1 - x), axis=0)
    total = ones + zeros
    check(total > 0, "A fit needs observations with a total weight above 0", total)
    check(
        (ones > 0) & (zeros > 0),
        "Values that are all 0 or all 1 have no finite fit: dequantise them, or use a prior. "
        "Their mean must lie strictly between 0 and 1",
        ones / total,
    )
    return jit_call(inverse_mean, ones / total, zeros / total)


def sinh_link(output: Array) -> Array:
    """Make logits of a network's output: 2·sinh, which goes on as a straight line past ±8.

    An output of −6 then reaches the logit of −400 that a black pixel wants, and none overflows.

    Args:
        output: of any shape. Half precision is computed in float32.

    Returns:
        The logits, of the same shape.

    >>> print(f"{sinh_link(-6.0):.1f}")
    -403.4
    """
    (output,) = floats(output)
    xp = namespace(output)
    is_straight = abs(output) > BEND
    curved = xp.where(is_straight, output.clip(-BEND, BEND), output)
    growth = xp.exp(curved)  # torch.sinh is ten times slower on a CPU
    # Unmasked, the line's steep gradient would be added to the curve's and taken off again.
    return growth - 1 / growth + 2 * math.cosh(BEND) * xp.where(is_straight, output - curved, 0.0)


def inverse_sinh_link(logits: Array) -> Array:
    curved = logits.clip(-LOGIT_AT_BEND, LOGIT_AT_BEND)
    return namespace(logits).asinh(curved / 2) + (logits - curved) / (2 * math.cosh(BEND))


@dataclass(frozen=True)
class CB(UnitDistribution):
    """The formulas above as a distribution. torch and JAX each have a subclass with fast paths."""

    logits: Array

    sinh_link = staticmethod(sinh_link)

    @property
    def parameters(self) -> tuple[Array, ...]:
        return (self.logits,)

    def log_prob(self, x: Array) -> Array:
        return jit_call(log_prob, *floats(self.logits, x))

    def log_bin(self, bin: Bin) -> Array:
        return jit_call(log_bin, self.logits, bin)

    def log_level(self, index: Array, count: int) -> Array:
        """Compute the log probability of one of `count` equal bins."""
        return self.log_bin(Bin.of_index(index, count))

    def log_interval(self, low: Array, high: Array) -> Array:
        return jit_call(log_interval, *floats(self.logits, low, high))

    def cdf(self, x: Array) -> Array:
        return jit_call(cdf, *floats(self.logits, x))

    def icdf(self, u: Array) -> Array:
        return jit_call(icdf, *floats(self.logits, u))

    @property
    def mean(self) -> Array:
        return jit_call(mean, self.logits)

    @property
    def variance(self) -> Array:
        return jit_call(variance, self.logits)

    def draw(self, noise: Noise) -> Array:
        return draw(self.logits, noise.uniform(Purpose.VALUE, self.logits))
