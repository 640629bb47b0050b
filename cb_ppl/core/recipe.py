"""The steps that turn a Bernoulli loss into a good continuous Bernoulli model."""

import math

from .arrays import Array, floats, namespace

BEND = 8.0
"""Past this output sinh goes on as a straight line: unbounded, but safe from overflow."""


def sinh_link(output: Array) -> Array:
    """Logits from a network's output: 2·sinh, which goes on as a straight line past ±8.

    An output of −6 then reaches the logit of −400 that a black pixel wants, and none overflows.

    Args:
        output: of any shape. Half precision is computed in float32.

    Returns:
        The logits, of the same shape.

    >>> print(f"{sinh_link(-6.0):.1f}")
    -403.4
    """
    (output,) = floats(output)
    curved = output.clip(-BEND, BEND)
    growth = namespace(output).exp(curved)  # torch.sinh is ten times slower on a CPU
    return growth - 1 / growth + 2 * math.cosh(BEND) * (output - curved)


def inverse_sinh_link(logits: Array) -> Array:
    curved = logits.clip(-2 * math.sinh(BEND), 2 * math.sinh(BEND))
    return namespace(logits).asinh(curved / 2) + (logits - curved) / (2 * math.cosh(BEND))
