"""A costly function of the logit, for very many logits at once."""

from collections.abc import Callable

from .arrays import Array, clamp, counting, indices, namespace, stop_gradient

_STEPS = 1024
"""The knots on each side of 0, even in asinh(logit).

Cubics between them are as exact as float32.
"""
_SPACING = 20 / _STEPS
"""So the knots reach a logit of 2e8, where the narrowest cell of float32 holds all the mass."""
KNOTS = 2 * _STEPS + 1
_TINY = 1e-35
"""This is added so that a value of 0 has a logarithm. It is a normal number in float32."""


def along_logits(function: Callable[[Array], Array], logits: Array) -> Array:
    """Interpolate a smooth function that is never negative.

    Its logarithm is used, for the tails.
    """
    xp = namespace(logits)
    knots = xp.sinh((counting(KNOTS, logits) - _STEPS) * _SPACING)
    table = xp.log(function(knots) + _TINY)
    # A cubic needs two knots on each side of its place.
    place = clamp(xp.asinh(logits) / _SPACING, 1.0 - _STEPS, _STEPS - 2.0)
    lower = stop_gradient(xp.floor(place))
    t = place - lower
    first = indices(clamp(lower + _STEPS - 1, 0.0), logits)
    before, start, end, after = (table[first + step] for step in range(4))
    # Everett's form of the cubic through four knots: the chord, less the bends at its two ends.
    bends = (2 - t) * (before - 2 * start + end) + (1 + t) * (start - 2 * end + after)
    return xp.exp(start + t * (end - start) - t * (1 - t) / 6 * bends)
