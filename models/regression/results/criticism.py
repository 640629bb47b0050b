"""Misfits, found by comparing the data with draws from the fit."""

import numpy as np

from ...messages import warn_of_fit
from ..model.response import Response


def ranks(response: Response, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each response's place in (0, 1) among its draws. Within a mass or a cell it is random."""
    y = response.y.to_numpy()
    low, high = (y if end is None else end for end in (response.low, response.high))
    below, at_most = (drawn < low).sum(axis=0), (drawn <= high).sum(axis=0)
    if response.low is not None and response.resolution is None:  # a mass is a class of its own
        below = np.where((low == 0) & (high > 0), (drawn == 0).sum(axis=0), below)
        at_most = np.where((high == 1) & (low < 1), (drawn < 1).sum(axis=0), at_most)
    return (below + rng.random(len(y)) * (at_most - below + 1)) / (len(drawn) + 1)


def warn_of_coverage(response: Response, ranks: np.ndarray, has_masses: bool) -> None:
    covered = np.average(np.abs(ranks - 0.5) < 0.45, weights=response.weights)
    if abs(covered - 0.9) > max(0.08, 3.3 * (0.09 / len(ranks)) ** 0.5):
        ends = np.mean(np.any(response.at_ends(), axis=0))
        cause, advice = "the spread", "another family, or a formula for the dispersion"
        if ends > 0.05 and not has_masses:
            cause = f"the ends: {ends:.0%} of responses are exactly 0 or 1"
            advice = 'ends="ordered"'
        warn_of_fit(
            f"The model does not fit {cause}. Its 90% intervals cover {covered:.0%} of the data, "
            f"so do not trust them. See plot_check(), and try {advice}."
        )
