"""The continuous Bernoulli's density and moments.

With a = |η|, the distance from the end where the density peaks is exponential with rate a, cut
off at 1. Everything is computed for that distance and reflected, so nothing overflows. Each
formula has a series below `RADIUS` and a closed form above. Both get inputs masked to their own
range, since a `where` on the results alone would let NaN into the gradients.
"""

from . import series
from .arrays import Array, floats, is_double, namespace, repeat
from .logits import reflect
from .series import RADIUS

_UNCUT_FROM = 50
"""Past this a, the cut at 1 is invisible even in float64: e⁻⁵⁰ is 2e-22."""


def split(a: Array, radius: float = RADIUS) -> tuple[Array, Array, Array]:
    """Tell where the series serves, and give safe inputs for the series and for the closed form."""
    xp = namespace(a)
    small = a < radius
    return small, xp.where(small, a, 0.0), xp.where(small, radius, a)


def _closed_peak(a: Array) -> Array:
    return a / (1 - namespace(a).exp(-a))


def peak(a: Array) -> Array:
    """Give the largest value of the density, a / (1 − e^−a)."""
    xp = namespace(a)
    small, near, far = split(a)
    return xp.where(small, xp.exp(near / 2 - series.partition(near)), _closed_peak(far))


def log_peak(a: Array) -> Array:
    xp = namespace(a)
    small, near, far = split(a)
    return xp.where(small, near / 2 - series.partition(near), xp.log(_closed_peak(far)))


def mean_distance(a: Array, minus: Array = 0.0) -> Array:
    """Give the mean distance from the peak, less `minus`, which comes off before 1/2 can round."""
    xp = namespace(a)
    small, near, far = split(a)
    decay = xp.exp(-far)
    return xp.where(
        small, (0.5 - minus) - series.mean(near), (1 / far - minus) - decay / (1 - decay)
    )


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


def log_prob(logits: Array, x: Array) -> Array:
    """Compute the log density at x.

    >>> print(f"{log_prob(-500.0, 0.0):.6f}")  # log 500
    6.214608
    """
    logits, x = floats(logits, x)
    xp = namespace(logits)
    positive, a = reflect(logits)
    small, near, far = split(a)
    # Measured from the peak, or from the middle for a flat density, no large terms cancel.
    pivot = xp.where(small, 0.5, xp.astype(positive, a.dtype))
    at_pivot = xp.where(small, -series.partition(near), xp.log(_closed_peak(far)))
    return logits * (x - pivot) + at_pivot


def score(logits: Array, x: Array) -> Array:
    """Give the slope of the log density in η, x − μ, with its digits kept where both are near 1."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    distance = mean_distance(a)
    return xp.where(positive, (x - 1) + distance, x - distance)


def mean(logits: Array) -> Array:
    """Compute the mean, μ(η) = A′(η).

    >>> print(f"{mean(50.0):.6f}")
    0.980000
    """
    (logits,) = floats(logits)
    positive, a = reflect(logits)
    distance = mean_distance(a)
    return namespace(a).where(positive, 1 - distance, distance)


def variance(logits: Array) -> Array:
    """Compute the variance, A″(η)."""
    (logits,) = floats(logits)
    xp = namespace(logits)
    small, near, far = split(reflect(logits)[1])
    decay = xp.exp(-far)
    return xp.where(small, series.variance(near), (1 / far) ** 2 - decay / (1 - decay) ** 2)


def entropy(logits: Array) -> Array:
    """Compute the entropy, A(η) − ημ(η), in nats."""
    (logits,) = floats(logits)
    xp = namespace(logits)
    small, near, far = split(reflect(logits)[1])
    height = _closed_peak(far)
    return xp.where(
        small,
        series.partition(near) - near * series.mean(near),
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
    at_or_past_end = xp.where(distance == 0, xp.inf, xp.full_like(a, xp.nan))
    a = xp.where(distance > 0, a, at_or_past_end)
    return xp.where(upper, a, 0 - a)  # −a would give −0 for a mean of 1/2
