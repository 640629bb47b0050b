"""Tables of means, sds and intervals, from draws."""

import numpy as np
import pandas as pd


def interval_ends(prob: float) -> list[float]:
    """Give the two quantiles that bound a central interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    return [0.5 - prob / 2, 0.5 + prob / 2]


def summarise(draws: dict[str, np.ndarray], prob: float) -> pd.DataFrame:
    """Summarise named draws, with a row for each name."""
    # Even a table of no rows needs two draws, for its sds.
    rows = np.array(list(draws.values())) if draws else np.empty((0, 2))
    return summarise_rows(rows, pd.Index(list(draws)), prob)


def summarise_rows(
    draws: np.ndarray, index: pd.Index, prob: float, simultaneous: bool = False
) -> pd.DataFrame:
    """Summarise draws of shape (rows, draws) by their mean, sd and interval."""
    lower, upper = np.quantile(draws, interval_ends(prob), axis=1)
    if simultaneous and len(draws) > 1:
        lower, upper = _widened(draws, lower, upper, prob)
    columns = {"mean": draws.mean(axis=1), "sd": draws.std(axis=1, ddof=1)}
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
    stretch = max(1.0, np.quantile(reach.max(axis=0), prob))
    return median - stretch * below, median + stretch * above
