"""Effects on the response's scale, as differences of averages over the data's rows."""

from typing import Any

import numpy as np
import pandas as pd

from ...support.messages import listing, warn_of_fit
from .averages import Averager
from .intervals import Estimated, summarise
from .slopes import Dependence


def change(averager: Averager, covariate: str, first: Any, second: Any) -> Estimated:
    """Estimate the change in the average, as all rows go from one value to another."""
    return averager.means([{covariate: first}, {covariate: second}]).differences(0, 1)


def marginal_effects(averager: Averager, prob: float) -> pd.DataFrame:
    """Tabulate each number's slope, and each level of a factor less the first."""
    labels = []
    found = [Estimated(np.empty(0), np.empty((0, len(averager.posterior))))]
    for covariate in averager.covariates:
        column = averager.column(covariate)
        if (levels := averager.levels(covariate)) is not None:
            labels += [f"{covariate}[T.{level}]" for level in levels[1:]]
            means = averager.means([{covariate: level} for level in levels])
            found.append(means.differences(0, np.arange(1, len(levels))))
        elif column.dtype.kind in "iuf" and column.min() < column.max():
            labels.append(covariate)
            is_binary = column.isin([0, 1]).all()
            found.append(
                change(averager, covariate, 0, 1) if is_binary else _slope(averager, covariate)
            )
    joined = Estimated(*map(np.concatenate, zip(*found, strict=True)))
    return summarise(joined, pd.Index(labels, name="covariate"), prob)


def _slope(averager: Averager, covariate: str) -> Estimated:
    """Estimate the average slope, or the whole change where the model only jumps."""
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
        return Estimated(np.full(1, np.nan), np.full((1, len(averager.posterior)), np.nan))

    per_step = 1 / np.where(has_slope, above - below, np.inf)
    return averager.means([{covariate: below}, {covariate: above}], per_step).differences(0, 1)
