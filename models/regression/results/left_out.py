"""Leaving each row out of a fractional logit, by its leverage.

The draws of the mean come from a sandwich, and are no posterior that importance weights could move.
"""

import math

import numpy as np
from scipy.special import logsumexp

from ..model import links
from ..model.likelihood import Likelihood
from ..model.predictive import COEFFICIENTS, MOST_FITTED_ROWS, Predictive
from ..model.predictors import Predictors
from ..model.response import Response
from ..model.specification import Built
from .posterior import Posterior

_SHRINKING = 0.01
"""Draws this much nearer to the mode see only a score's slope. A normal's far draws can be wild."""
_LONGEST_STEP = 5.0
"""In logits. A row that alone holds its mean off an end would otherwise move it without bound."""


def elpd(
    built: Built, posterior: Posterior, leverage: np.ndarray, scored: Response, rows: np.ndarray
) -> np.ndarray:
    """Return the log probability of each of the `rows` of `scored`, under a fit to the others."""
    law = built.model.law
    assert isinstance(law, Predictive)
    x = built.model.fixed_matrices(built.designs)[""]
    (best,) = posterior.best().predictors(built.designs).mean
    mean, rest = links.mean_and_rest("logit", best)
    free = 1 - leverage
    # One step of Newton's method takes a row's own pull out of its predictor.
    centre = best - leverage / free * (scored.y.to_numpy() - mean) / (mean * rest)
    centre = centre.clip(best - _LONGEST_STEP, best + _LONGEST_STEP)
    weights = free * built.response.weights / built.response.weights[rows].mean()
    weights /= math.ceil(len(rows) / MOST_FITTED_ROWS)
    drawn = posterior.sample[COEFFICIENTS]
    near_mode = drawn.mean(axis=0) + _SHRINKING * (drawn - drawn.mean(axis=0))

    def of_rows(places: np.ndarray, predictors: Predictors) -> np.ndarray:
        likelihood = Likelihood.of(law, scored.take(places))
        moved = centre[places] + (predictors.mean - best[places]) / np.sqrt(free[places])
        without, near_best = (
            likelihood.log_prob(law.predictors(predictor, x[places], coefficients))
            for predictor, coefficients in ((moved, drawn), (best[None, places], near_mode))
        )
        # The other parameters do have a posterior, so WAIC's penalty serves for them.
        penalty = weights[places] * near_best.var(axis=0) / _SHRINKING**2
        return logsumexp(without, axis=0, b=1 / len(without)) - penalty

    return posterior.over_rows(built.designs, rows, of_rows)
