"""Fitting the distribution of new values around a fractional logit, whose mean stays fixed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from ..model.likelihood import Likelihood
from ..model.model import Model
from ..model.predictive import MOST_FITTED_ROWS, Predictive, followed_terms, log_means
from ..model.predictors import ByPredictor
from ..model.response import Response
from ..model.sites import Site
from ..model.terms.fixed import Fixed, weighted_moments
from ..model.terms.offset import Offset
from .laplace import Laplace
from .marginal import Marginal

_PRECISION_SD, _END_SD = 10.0, 3.0
"""The priors' sds for the constants, around the values that the data's moments give."""


def fit_coefficients(
    law: Predictive,
    response: Response,
    predictor: np.ndarray,
    x: np.ndarray,
    leverage: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the coefficients of `law`, given each row's predictor, terms and leverage."""
    counted = np.flatnonzero(response.weights)
    in_order = counted[np.lexsort([response.y.to_numpy()[counted], predictor[counted]])]
    rows = in_order[:: math.ceil(len(in_order) / MOST_FITTED_ROWS)]
    response, predictor, free = response.take(rows), predictor[rows], 1 - leverage[rows]
    # A row pulls its own mean towards it, so it counts for less, and lies nearer than a new one.
    response = replace(response, weights=free * response.weights / response.weights.mean())
    is_nearer = (Offset((), None), -np.log(free)[:, None])

    features, to_raw = _standardised(predictor, followed_terms(x)[rows], response.weights)
    names = ["log_precision", *law.ends.labels]
    precision, *ends = (
        (_coefficients(name, prior, len(to_raw)), features)
        for name, prior in zip(names, _constants(law, response, predictor), strict=True)
    )
    fixed_mean = (Offset((), None), predictor[:, None])
    paired: ByPredictor[Any] = ByPredictor(
        [fixed_mean], [precision, is_nearer], tuple([end] for end in ends)
    )
    model, designs = Model.of(law, paired)
    marginal = Marginal(model, designs, Likelihood.of(law, response), flat=False, unit=1.0)
    draws = Laplace.fit(marginal, progress=False).draw(dict, count, rng)
    return np.stack([draws[name] for name in names], axis=1) @ to_raw.T


def _standardised(
    predictor: np.ndarray, terms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return features whose coefficients are about 1, and the matrix that undoes that scaling.

    The variance of real data goes with a power of the mean from 0 to 2, so the log means keep their
    unit. All terms together may change a log precision by about 1, however many there are.
    """
    raw = np.column_stack([*log_means(predictor), terms])
    centres, sds = weighted_moments(raw, weights)
    sizes = sds * np.count_nonzero(sds[2:]) ** 0.5
    scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    scales[:2] = 1
    to_raw = np.diag([1, *scales])
    to_raw[0, 1:] = -centres * scales
    return np.column_stack([np.ones(len(raw)), (raw - centres) * scales]), to_raw


def _constants(
    law: Predictive, response: Response, predictor: np.ndarray
) -> list[tuple[float, float]]:
    """Return the mean and the sd of each constant's prior."""
    weights = response.weights
    mean, rest = np.exp(log_means(predictor))
    squares = (response.y.to_numpy() - mean) ** 2 + np.spacing(mean) ** 2  # never 0
    precision = (weights @ (mean * rest)) / (weights @ squares)
    priors = [(np.log(precision), _PRECISION_SD)]
    for end in law.ends.with_mass:
        fraction = (weights @ response.at_ends()[end] + 0.5) / (weights @ (rest, mean)[end] + 1)
        priors.append((logit(min(fraction, 0.95)), _END_SD))
    return priors


def _coefficients(name: str, of_constant: tuple[float, float], size: int) -> Fixed:
    means, sds = np.zeros(size), np.ones(size)
    means[0], sds[0] = of_constant
    site = Site.of(name, "Normal", (means, sds), start=means)
    return Fixed((site,), None, np.eye(size), np.zeros(size), name)  # type: ignore[arg-type]
