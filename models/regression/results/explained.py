"""R²: the shares of the response's variance that the terms explain. The manual defines them."""

import numpy as np
import pandas as pd

from ..model.specification import Built
from . import population
from .posterior import Posterior, take_rows
from .subsets import spread_evenly

_MOST_ROWS = 20_000
"""A larger table is thinned evenly along its predictor, since each row takes all the nodes."""


def r2(built: Built, posterior: Posterior) -> pd.Series:
    """Compute the marginal and the conditional R², at the best estimates."""
    best = posterior.best()
    rows, weights = _weighted_rows(built, best)
    designs = take_rows(built.designs, rows)
    variance_of_groups = sum(
        population.variance_of_rows(design.x, posterior.best_covariance(term))
        for term, design in built.model.group_designs(designs)
    )
    nodes = list(population.at_nodes(best.without_groups().predictors(designs), variance_of_groups))
    chances = np.array([chance for chance, _ in nodes])
    means = np.vstack([built.model.law.mean(at_node) for _, at_node in nodes])
    variances = np.vstack([built.model.law.variance(at_node) for _, at_node in nodes])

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
