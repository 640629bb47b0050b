"""Between λ and its logit η."""

from .arrays import Array, clamp, floats, namespace


def reflect(logits: Array) -> tuple[Array, Array]:
    """Where η > 0, and |η|. Unlike `abs`, this has a slope at 0: that of the negative side."""
    positive = logits > 0
    return positive, namespace(logits).where(positive, logits, -logits)


def softplus(logits: Array) -> Array:
    """log(1 + e^η), which is −log(1 − λ)."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    return xp.where(positive, a, 0.0) + xp.log1p(xp.exp(-a))


def sigmoid(logits: Array) -> Array:
    """λ, to full relative accuracy also where it is tiny."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    odds = xp.exp(-a)
    return xp.where(positive, 1 - odds / (1 + odds), odds / (1 + odds))


def logit(probs: Array) -> Array:
    """η. A λ of 0 or 1 counts as the nearest normal number inside, with no gradient."""
    (probs,) = floats(probs)
    xp = namespace(probs)
    info = xp.finfo(probs.dtype)
    inside = clamp(probs, float(info.smallest_normal), 1 - float(info.eps) / 2)
    probs = xp.where((probs < 0) | (probs > 1), xp.nan, inside)
    # The two logs cancel near 1/2, where 2λ − 1 is exact.
    central = xp.abs(probs - 0.5) < 0.25
    middle = xp.where(central, probs, 0.5)
    return xp.where(
        central, xp.log1p((2 * middle - 1) / (1 - middle)), xp.log(probs) - xp.log1p(-probs)
    )
