"""Tables of means, sds and intervals, from draws."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Estimated(NamedTuple):
    """Some quantities, each with its point value and its draws."""

    points: np.ndarray
    """The values at the estimates or, in a Bayesian fit, the means of the draws."""
    draws: np.ndarray
    """Their shape is (quantities, draws)."""

    def differences(self, earlier: ArrayLike, later: ArrayLike) -> "Estimated":
        """Subtract the quantities at some places from those at others."""
        return Estimated(*(x[np.ravel(later)] - x[np.ravel(earlier)] for x in self))


def interval_ends(prob: float) -> list[float]:
    """Give the two quantiles that bound a central interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    return [0.5 - prob / 2, 0.5 + prob / 2]


def summarise(
    estimated: Estimated, index: pd.Index, prob: float, simultaneous: bool = False
) -> pd.DataFrame:
    """Tabulate each quantity's point value, sd and interval."""
    points, draws = estimated
    lower, upper = np.quantile(draws, interval_ends(prob), axis=1)
    if simultaneous and len(draws) > 1:
        lower, upper = _widened(draws, lower, upper, prob)
    columns = {"mean": points, "sd": draws.std(axis=1, ddof=1)}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)


def _widened(
    draws: np.ndarray, lower: np.ndarray, upper: np.ndarray, prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """Stretch all intervals about their medians, until `prob` of the draws lie within them all.

    For normal draws this is Tukey's method. Each side keeps its own length, and so any skew.
    """
    median = np.median(draws, axis=1)
    below, above = median - lower, upper - median
    offsets = draws - median[:, None]
    arms = np.where(offsets < 0, below[:, None], above[:, None])
    reach = np.abs(offsets) / np.where(arms > 0, arms, np.inf)
    stretch = max(1.0, np.quantile(np.fmax.reduce(reach), prob))  # over those that are not NaN
    return median - stretch * below, median + stretch * above
