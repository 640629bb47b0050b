"""Choosing rows so that a weight of k counts as k copies of its row."""

import numpy as np

from ..model.specification import Built
from .posterior import Posterior


def spread_evenly(order: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Choose rows at even steps of the weight, along an order. A heavy row may come often."""
    reached = np.cumsum(weights[order])
    marks = (np.arange(count) + 0.5) * reached[-1] / count
    return np.sort(order[np.searchsorted(reached, marks)])


def typical_rows(built: Built, posterior: Posterior, most: int) -> np.ndarray:
    """Choose the places of rows that stand for the data with equal weights.

    Where `most` allows, each row comes as often as its weight says. Otherwise the rows are
    spread evenly over the fitted values, so their average has almost no error of sampling.
    """
    response = built.response
    # Weights that add up to 1 still describe as many rows as there are.
    count = max(round(response.weights.sum()), int(np.count_nonzero(response.weights)))
    predictor = posterior.central_predictor(built.designs)
    order = np.lexsort([response.y.to_numpy(), predictor])
    return spread_evenly(order, response.weights, min(count, most))
