"""R²: the shares of the response's variance that the terms explain. The manual defines them."""

import numpy as np
import pandas as pd

from ..model.specification import Built
from ..model.terms.group import Group
from .posterior import Posterior, take_rows
from .subsets import spread_evenly

_MOST_ROWS = 20_000
_NODES = 48
"""Of the quadrature over the groups' effects. Up to an sd of 5 logits, it keeps three digits."""


def r2(built: Built, posterior: Posterior) -> pd.Series:
    best = posterior.best()
    rows, weights = _weighted_rows(built, best)
    designs = take_rows(built.designs, rows)
    predictor, *others = best.predictors(designs)
    of_groups = np.zeros(len(rows))
    for term, design in zip(built.model.predictors[0], designs[0], strict=True):
        if isinstance(term, Group):
            predictor = predictor - term.value(best.sample, design)
            # Far from the origin, averages of the sds and correlations would give another law.
            draws = posterior if posterior.estimates is None else best
            covariance = term.covariance.matrices(draws.sample).mean(axis=0)
            of_groups += np.einsum("ri,ij,rj->r", design[0], covariance, design[0])

    # A row's effects add up to one normal number, over which each row is integrated.
    nodes, chances = np.polynomial.hermite_e.hermegauss(_NODES if of_groups.any() else 1)
    chances = chances / chances.sum()
    predictors = [predictor + nodes[:, None] * np.sqrt(of_groups.clip(0)), *others]
    means, variances = built.model.law.mean(predictors), built.model.law.variance(predictors)

    of_rows = chances @ means
    overall = of_rows @ weights
    fixed = (of_rows - overall) ** 2 @ weights
    explained = chances @ (means - overall) ** 2 @ weights
    total = explained + chances @ variances @ weights
    return pd.Series({"marginal": fixed / total, "conditional": explained / total})


def _weighted_rows(built: Built, best: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Places, with weights that add up to 1."""
    weights = built.response.weights
    if len(weights) <= _MOST_ROWS:
        return np.arange(len(weights)), weights / weights.sum()
    order = np.argsort(best.central_predictor(built.designs))
    return spread_evenly(order, weights, _MOST_ROWS), np.full(_MOST_ROWS, 1 / _MOST_ROWS)
