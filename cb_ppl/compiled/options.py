"""What a kernel is told beside its arrays. This module needs no Numba.

Each field must have exactly its type, since Numba would compile again for another.
"""

from typing import NamedTuple


class Grid(NamedTuple):
    """Where targets must lie."""

    levels: int
    """The number of levels, or 0 if targets may be any number in [0, 1]."""
    top: float
    """The target that stands for the last level: 1, or that level's number."""
    slack: float
    """How far from its level a target may lie, as a share of the step between two."""


class Reading(NamedTuple):
    """How a head reads its outputs."""

    is_logistic: bool
    components: int
    bend: float
    """Where the CB's sinh link turns straight, or 0 for the identity."""
    low: float
    high: float
    """The range of the CB's logit, or of the logistic's log scale."""
