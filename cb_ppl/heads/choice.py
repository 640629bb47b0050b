"""Which head suits some data. docs/heads.md states the rule, and benchmarks.md its evidence."""

from collections.abc import Iterable

import numpy as np

from .design import Design
from .families import FAMILIES
from .moments import PILE, Tally

_MOST_LEVELS = 256
"""Up to so many levels are found, and up to so many cells are learned."""
_ROUNDING = 4 * 2.0**-23
"""Data of any type may have been divided in float32."""
_MOST_DOUBT = 0.1
"""If rounding may move a value by more than this share of a step, any data would fit the levels."""
_NEAR_AN_END = 0.01
"""Such values are skewed, and may spread less than the narrowest logistic does."""
_MANY_VALUES = 100_000
"""On small tables a second component and learned cells gained nothing, or were learned by heart."""


def find_levels(blocks: Iterable[np.ndarray], precision: float = 0.0) -> int:
    """Find the fewest even levels, up to 256, that hold all values of this precision, or give 0."""
    distinct = np.empty(0)
    for block in blocks:
        distinct = np.union1d(distinct, block[~np.isnan(block)])
        if len(distinct) > 4 * _MOST_LEVELS:  # a level may have been rounded in several ways
            return 0
    rounding = max(precision / 4, _ROUNDING)  # half of a spacing, which below 1 is precision / 2
    from_end = np.minimum(distinct, 1 - distinct)
    if 0 < from_end.max(initial=0) < rounding:  # tiny values, and no binary data
        return 0
    for top in range(1, min(_MOST_LEVELS, int(_MOST_DOUBT / rounding))):
        steps = distinct * top
        if np.abs(steps - steps.round()).max(initial=0) <= rounding * top:
            return top + 1
    return 0


def choose(tally: Tally, levels: int) -> Design:
    """Choose the design for data with these sums and levels."""
    is_large = tally.count.sum() >= _MANY_VALUES
    cells = "learned" if is_large and 2 < levels <= _MOST_LEVELS else "equal"
    if levels and tally.share_at_ends > PILE:
        return Design(FAMILIES["cb"], components=3, levels=levels, cells=cells)
    ends = not levels and tally.share_at_ends > 0
    present = tally.count > 0
    means = tally.total[present] / tally.count[present]
    if not levels and np.median(np.minimum(means, 1 - means)) < _NEAR_AN_END:
        return Design(FAMILIES["beta"], ends=ends)
    components = 2 if is_large else 1
    return Design(FAMILIES["logistic"], components, levels, cells, ends)
