"""Effects on the response's scale, as differences of averages over the data's rows."""

from typing import Any

import numpy as np

from ...support.messages import listing, warn_of_fit
from .averages import Averager
from .slopes import Dependence


def change(averager: Averager, covariate: str, first: Any, second: Any) -> np.ndarray:
    """Draw the change in the average, as all rows go from one value to another."""
    before, after = averager.means([{covariate: first}, {covariate: second}])
    return after - before


def marginal_effects(averager: Averager, covariate: str) -> dict[str, np.ndarray]:
    """Draw a number's slope, or each level of a factor less the first."""
    if (levels := averager.levels(covariate)) is not None:
        first, *others = averager.means([{covariate: level} for level in levels])
        pairs = zip(levels[1:], others, strict=True)
        return {f"{covariate}[T.{level}]": mean - first for level, mean in pairs}
    column = averager.column(covariate)
    if column.dtype.kind not in "iuf" or column.min() == column.max():
        return {}
    if column.isin([0, 1]).all():
        return {covariate: change(averager, covariate, 0, 1)}
    return {covariate: _of_number(averager, covariate)}


def _of_number(averager: Averager, covariate: str) -> np.ndarray:
    """Draw the average slope, or the whole change where the model only jumps."""
    terms = Dependence(averager.built, covariate)
    below, above = terms.steps()
    has_slope = ~np.isnan(below)
    below, above = np.where(has_slope, [below, above], terms.x)
    advice = f"For the change between two values, call contrast({covariate!r}, a, b)."

    jumps = terms.jumps()
    if len(jumps):
        places = listing((f"{place:.8g}" for place in jumps), 5)
        rows = np.arange(len(below))
        if np.array_equal(terms.at(rows, below), terms.at(rows, above)):
            warn_of_fit(
                f"The model changes with {covariate!r} only in jumps, at {places}. Its effect is "
                f"the whole change from {terms.low:g} to {terms.high:g}, not a slope. {advice}"
            )
            return change(averager, covariate, terms.low, terms.high)
        warn_of_fit(
            f"The model jumps where {covariate!r} passes {places}. Its effect is the slope "
            f"between the jumps, and leaves them out. {advice}"
        )
    lacking = ~has_slope & (averager.built.response.weights > 0)
    if lacking.any():
        place = terms.x[lacking][0]
        warn_of_fit(f"The model has no finite slope where {covariate!r} is {place:g}. {advice}")
        return np.full(len(averager.posterior), np.nan)

    per_step = 1 / np.where(has_slope, above - below, np.inf)
    before, after = averager.means([{covariate: below}, {covariate: above}], per_step)
    return after - before
