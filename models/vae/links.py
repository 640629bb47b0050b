"""From a decoder's output to the CB's logits, for torch and JAX."""

import math

from cb_ppl.core.arrays import Array, namespace

_BEND = 8.0
"""Past this output sinh goes on as a straight line: unbounded, but safe from overflow."""


def clipped(logits: Array, max_logit: float | None) -> Array:
    return logits if max_logit is None else logits.clip(-max_logit, max_logit)


def to_logits(output: Array, link: str, max_logit: float | None) -> Array:
    """2·sinh lets an output of −6 reach the −500 that a black pixel wants."""
    if link == "sinh":
        curved = output.clip(-_BEND, _BEND)
        growth = namespace(output).exp(curved)  # torch.sinh is twenty times slower on a CPU
        output = growth - 1 / growth + 2 * math.cosh(_BEND) * (output - curved)
    return clipped(output, max_logit)
