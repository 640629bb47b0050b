"""Which head suits some data. docs/heads.md states the rule, and benchmarks.md its evidence."""

import numpy as np

from .design import Design
from .families import FAMILIES
from .moments import Tally

MOST_FOUND_LEVELS = 256
_INK = 0.25
_MANY_VALUES = 100_000


def levels_of(values: np.ndarray, precision: float) -> int:
    """The fewest even levels, up to 256, that hold all of these distinct values; 0 if none do."""
    for levels in range(2, MOST_FOUND_LEVELS + 1):
        steps = values * (levels - 1)
        if np.abs(steps - steps.round()).max(initial=0) <= precision * (levels - 1):
            return levels
    return 0


def choose(tally: Tally, levels: int) -> Design:
    is_large = tally.count.sum() >= _MANY_VALUES
    cells = "learned" if is_large and 2 < levels <= MOST_FOUND_LEVELS else "equal"
    if levels and tally.share_at_ends > _INK:
        return Design(FAMILIES["cb"], 3, levels, cells)
    ends = not levels and tally.share_at_ends > 0
    return Design(FAMILIES["logistic"], 2 if is_large else 1, levels, cells, ends)
