"""The prior that groups share."""

import math

from cb_ppl import core
from cb_ppl.core.arrays import Array

STRENGTH = math.log(10), 1.5
"""The log-normal prior of its strength: about 10 observations, and 95% between 0.5 and 200."""


def pseudo_counts(
    logits: Array, strength: Array, means: Array = 0.0, counts: Array = 0.0
) -> tuple[Array, Array, Array]:
    """(α, β, ν) of a C-Beta worth `strength` observations at the mean μ(logits), and any data."""
    return (
        strength * core.mean(logits) + counts * means,
        strength * core.mean(-logits) + counts * (1 - means),
        strength + counts,
    )
