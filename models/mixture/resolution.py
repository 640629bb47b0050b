"""How finely a column's values are recorded, which limits how narrow a component can be.

A density that narrows onto a rounded or repeated value grows without limit. One whose sd is at
least half a step gives each step at most its true probability, to within 2%.
"""

import numpy as np
from scipy.ndimage import maximum_filter, median_filter

_NEIGHBOURS = 5
"""A step is the median of so many gaps, so a stray value between two levels does not shrink it."""
_MOST_LEVELS = 32
"""Among fewer distinct values, a pile on one of them is taken for a tight, rounded cluster."""
_ROUNDING = 4
"""Values within so many units in the last place are one value, computed in two ways."""


class Resolution:
    """The step between each column's values inside (0, 1). It may vary along the column."""

    def __init__(self, x: np.ndarray, weights: np.ndarray) -> None:
        self._columns = [_steps(*_distinct(column, weights)) for column in x.T]

    def at(self, means: np.ndarray) -> np.ndarray:
        """Return the step at each of these means, which have the shape (components, columns)."""
        pairs = zip(means.T, self._columns, strict=True)
        return np.column_stack([np.interp(mean, *column) for mean, column in pairs])


def _distinct(column: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values inside (0, 1), and the weight on each."""
    inside = np.flatnonzero((column > 0) & (column < 1))
    order = inside[column[inside].argsort()]
    values = column[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-1) > _ROUNDING * np.spacing(values))
    return values[firsts].astype(float), np.add.reduceat(weights[order], firsts)


def _steps(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some places, and the step at each."""
    if len(values) < 2:
        return np.array([0.5]), np.ones(1)
    gaps = median_filter(np.diff(values), _NEIGHBOURS, mode="mirror")
    steps = np.append(gaps, gaps[-1])
    if len(values) > _MOST_LEVELS:
        steps = np.maximum(steps, _pile_widths(values, counts, steps))
    return values, steps


def _pile_widths(values: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Widen a value that is far more common than its neighbours, as an imputed mean is.

    It stands for the stretch that so many rows would fill there, up to the column's sd.
    """
    others = np.arange(_NEIGHBOURS) != _NEIGHBOURS // 2
    excess = counts / maximum_filter(counts, footprint=others, mode="mirror") - 1
    sd = np.sqrt(np.cov(values, aweights=counts, ddof=0))
    widths = np.minimum(excess * steps, sd)
    # The width tapers off on both sides, so that a component cannot sit just beside the pile.
    from_below = np.maximum.accumulate(widths + values) - values
    from_above = np.maximum.accumulate((widths - values)[::-1])[::-1] + values
    return np.maximum(from_below, from_above)
