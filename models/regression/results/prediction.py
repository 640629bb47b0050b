"""A row's mean with its interval, and the interval of a new value."""

import math

import numpy as np

from ...support.choices import UNSEEN_LEVELS
from ...support.messages import one_of
from ..model.likelihood import ResponseLaw
from ..model.predictors import Predictors
from .intervals import interval_ends
from .noise import SharedNoise
from .posterior import Groups, OfRows

COLUMNS = ["mean", "mean_lower", "mean_upper", "lower", "upper"]


def choose_groups(groups: bool, new_groups: bool, unseen: str) -> Groups:
    """Check the arguments of `Regression.predict`, and tell which effects they ask for."""
    one_of("unseen", unseen, UNSEEN_LEVELS)
    if groups not in (True, False):
        raise ValueError(f"groups must be True or False, not {groups!r}.")
    if new_groups and not groups:
        raise ValueError(
            "new_groups=True (--new-groups) draws the groups' effects, and groups=False "
            "(--no-groups) sets them to 0. Choose one."
        )
    if not groups:
        return Groups.ZERO
    if new_groups:
        return Groups.DRAWN
    return Groups.KNOWN_OR_DRAWN if unseen == "draw" else Groups.KNOWN


def summariser(law: ResponseLaw, prob: float, seed: int) -> OfRows:
    """Make the function that gives some rows' `COLUMNS`."""
    ends = np.array(interval_ends(prob))
    noise = SharedNoise(seed)

    def summarised(_: np.ndarray, predictors: Predictors) -> np.ndarray:
        # With each row's draws side by side in memory, loops are long and selecting is quick.
        predictors = predictors.map(np.asfortranarray)
        mean, value = law.mean_and_draw(predictors, noise)
        return np.array([mean.mean(axis=0), *_quantiles(mean, ends), *_quantiles(value, ends)])

    return summarised


def _quantiles(draws: np.ndarray, probs: np.ndarray) -> list[np.ndarray]:
    """Give what `np.quantile` does along the first axis, but faster, by one place at a time."""
    found = []
    draws = draws.copy(order="F")
    for place in probs * (len(draws) - 1):
        above = max(math.ceil(place), 1)
        draws.partition(above, axis=0)
        gap = draws[above] - draws[:above].max(axis=0)
        found.append(draws[above] - (above - place) * gap)
    return found
