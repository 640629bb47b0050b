"""Checks of what a VAE is given and what its decoder returns, for torch and JAX alike.

Both are flattened to rows, after which nothing shows that their axes were in another order.
"""

import itertools
import math
import operator
from collections.abc import Sequence


def _cuts(shape: Sequence[int]) -> set[int]:
    """Find the places in a flat row at which the axes end, as their running products."""
    return {1, *itertools.accumulate(map(int, shape), operator.mul)}  # a traced size is a tensor


def in_one_order(one: Sequence[int], other: Sequence[int]) -> bool:
    """Say whether one shape comes from the other by joining axes that are neighbours."""
    return _cuts(one) <= _cuts(other) or _cuts(other) <= _cuts(one)


def check_output_size(found: Sequence[int], rows: int, outputs: int, item: Sequence[int]) -> None:
    """Raise unless the decoder's output for so many z has the size that the likelihood needs."""
    size = outputs * math.prod(item)
    if math.prod(found) != rows * size:
        raise ValueError(
            f"The decoder must give {size} numbers for each z ({outputs} for each value), but "
            f"gave the shape {tuple(found)} for {rows}. In `train` and Pyro's VAE, the decoder may "
            "be a function that makes it from that number of outputs for each value."
        )


def check_order(found: Sequence[int], outputs: int, item: Sequence[int]) -> None:
    """Raise unless the axes of the decoder's output for one z are in the order that is read."""
    wanted = (outputs, *item) if outputs > 1 else tuple(item)
    if not in_one_order(found, wanted):
        raise ValueError(
            f"The decoder gives the shape {tuple(found)} for each z, but it is read as {wanted}, "
            "so the values would be scrambled. A dense decoder may return flat rows, and must if "
            "it is already trained. Otherwise move its axes into that order: from channels first, "
            "return output.permute(0, 2, 3, 1) in torch. Or give `train` keep_shape=True, which "
            "leaves the data's axes as they are."
        )
