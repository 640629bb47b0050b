"""R²: the shares of the response's variance that the terms explain. The manual defines them."""

import numpy as np
import pandas as pd

from ..model.specification import Built
from .posterior import Posterior, take_rows
from .subsets import spread_evenly

_MOST_ROWS = 20_000
"""A larger table is thinned evenly along its predictor, since each row takes all the nodes."""
_NODES = 48
"""The nodes for the groups' effects. Up to an sd of 5 logits, they keep three digits."""


def r2(built: Built, posterior: Posterior) -> pd.Series:
    """Compute the marginal and the conditional R², at the best estimates."""
    best = posterior.best()
    rows, weights = _weighted_rows(built, best)
    designs = take_rows(built.designs, rows)
    predictors = best.predictors(designs)
    # Far from the origin, averages of the sds and correlations would give another law.
    draws = best if posterior.is_maximum_likelihood else posterior
    without_groups = predictors.mean
    variance_of_groups = np.zeros(len(rows))
    for term, design in built.model.group_designs(designs):
        without_groups = without_groups - term.value(best.sample, design)
        covariance = term.covariance.matrices(draws.sample).mean(axis=0)
        variance_of_groups += np.einsum("ri,ij,rj->r", design.x, covariance, design.x)

    # A row's effects add up to one normal number, over which each row is integrated.
    count = _NODES if variance_of_groups.any() else 1
    nodes, chances = np.polynomial.hermite_e.hermegauss(count)
    chances = chances / chances.sum()
    effects = nodes[:, None] * np.sqrt(variance_of_groups.clip(0))
    at_nodes = predictors.with_mean(without_groups + effects)
    means = built.model.law.mean(at_nodes)
    variances = built.model.law.variance(at_nodes)

    of_rows = chances @ means
    overall = of_rows @ weights
    fixed = (of_rows - overall) ** 2 @ weights
    explained = chances @ (means - overall) ** 2 @ weights
    total = explained + chances @ variances @ weights
    return pd.Series({"marginal": fixed / total, "conditional": explained / total})


def _weighted_rows(built: Built, best: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Choose the places of rows, with weights that add up to 1."""
    weights = built.response.weights
    if len(weights) <= _MOST_ROWS:
        return np.arange(len(weights)), weights / weights.sum()
    order = np.argsort(best.central_predictor(built.designs))
    return spread_evenly(order, weights, _MOST_ROWS), np.full(_MOST_ROWS, 1 / _MOST_ROWS)
