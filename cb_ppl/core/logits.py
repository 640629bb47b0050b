"""Between λ and its logit η."""

from .arrays import Array, clamp, floats, largest_below_one, namespace, smallest_normal


def reflect(logits: Array) -> tuple[Array, Array]:
    """Tell where η > 0, and give |η|. Unlike `abs`, this has a slope at 0: the negative side's."""
    positive = logits > 0
    return positive, namespace(logits).where(positive, logits, -logits)


def softplus(logits: Array) -> Array:
    """Compute log(1 + e^η), which is −log(1 − λ)."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    return xp.where(positive, a, 0.0) + xp.log1p(xp.exp(-a))


def sigmoid(logits: Array) -> Array:
    """Compute λ, to full relative accuracy also where it is tiny."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    odds = xp.exp(-a)
    return xp.where(positive, 1 - odds / (1 + odds), odds / (1 + odds))


def logit(probs: Array) -> Array:
    """Compute η. A λ of 0 or 1 counts as the nearest normal number inside, with no gradient."""
    (probs,) = floats(probs)
    xp = namespace(probs)
    inside = clamp(probs, smallest_normal(probs), largest_below_one(probs))
    probs = xp.where((probs < 0) | (probs > 1), xp.nan, inside)
    # The two logs cancel near 1/2, where 2λ − 1 is exact.
    central = xp.abs(probs - 0.5) < 0.25
    middle = xp.where(central, probs, 0.5)
    return xp.where(
        central, xp.log1p((2 * middle - 1) / (1 - middle)), xp.log(probs) - xp.log1p(-probs)
    )
