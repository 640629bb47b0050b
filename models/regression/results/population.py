"""Integrals over the population of groups. A row's random effects add up to one normal number."""

import math
from collections.abc import Iterator

import numpy as np

from ..model.likelihood import ResponseLaw
from ..model.predictors import Predictors

_MOST_NODES = 48
"""Up to an sd of 5 logits, so many keep three digits."""


def variance_of_rows(x: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the variance that one term adds to each row's predictor, as (draws, rows).

    `x` holds the effects' covariates for each row, and `covariance` a matrix for each draw.
    """
    products = x[:, :, None] * x[:, None, :]
    return np.tensordot(covariance, products, axes=((1, 2), (1, 2))).clip(min=0)


def at_nodes(
    predictors: Predictors, variance: np.ndarray | float
) -> Iterator[tuple[float, Predictors]]:
    """Yield the weight of each Gauss–Hermite node, and the predictors with the effects there."""
    sd = np.sqrt(variance)
    # A wider normal needs more nodes to keep four digits of a logistic curve's average.
    count = min(math.ceil(4 + 3 * sd.max() + 2 * sd.max() ** 2), _MOST_NODES) if sd.any() else 1
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        yield weight, predictors.with_mean(predictors.mean + node * sd)


def mean(law: ResponseLaw, predictors: Predictors, variance: np.ndarray | float) -> np.ndarray:
    """Average the mean response over random effects of this variance."""
    if not np.any(variance):
        return law.mean(predictors)
    return np.asarray(sum(w * law.mean(at_node) for w, at_node in at_nodes(predictors, variance)))
