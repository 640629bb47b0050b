"""The prior that groups share, and where the guides start."""

import math
from typing import NamedTuple

from cb_ppl import core
from cb_ppl.core.arrays import Array


class LogNormal(NamedTuple):
    loc: float
    scale: float


STRENGTH = LogNormal(math.log(10), 1.5)
"""The log-normal prior of its strength: about 10 observations, and 95% between 0.5 and 200."""
FIRST_SCALES = 0.05, 0.3
"""A guide starts narrow in the population's logit, and in the log of the strength."""


def pseudo_counts(
    logits: Array, strength: Array, means: Array = 0.0, counts: Array = 0.0
) -> tuple[Array, Array, Array]:
    """Give (α, β, ν) worth `strength` observations at the mean μ(logits), plus any data."""
    return (
        strength * core.mean(logits) + counts * means,
        strength * core.mean(-logits) + counts * (1 - means),
        strength + counts,
    )


def inside(mean: Array) -> Array:
    """Keep a guide's first mean off 0 and 1, where its logit would be infinite."""
    return mean.clip(1e-6, 1 - 1e-6)
