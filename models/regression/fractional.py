"""Fitting the fractional logit: quasi-likelihood estimates, sandwich errors, and new values.

`docs/laplace.md` derives the sandwich, with the names that are used here.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

from ..support.messages import warn_of_fit
from .boundaries import Boundaries
from .checks import separated_rows
from .families import Fractional, mean_and_complement
from .laplace import Laplace, climb, find_mode
from .likelihood import (
    MAX_PREDICTIVE_ROWS,
    ByPredictor,
    Likelihood,
    Predictive,
    Response,
    ResponseDistribution,
    followed_terms,
    log_means,
)
from .marginal import Marginal, Point
from .matrices import Curvature
from .model import Model
from .priors import Site
from .specification import Built
from .terms import Fixed, Offset, weighted_moments

_SETTLED = 0.01
"""The dispersion has settled when a round changes its logarithm by less."""
_MAX_ROUNDS = 30
_MAX_LEVERAGE = 0.99
"""A row with more leverage determines its own mean, so its residual says nothing of its
variance."""
_MAX_LEVERAGE_OF_EFFECT = 0.5
"""That of one group in two. An effect with more is confounded with a fixed term."""
_MAX_RELATIVE_VARIANCE = 2.5
"""The CB has 1 to 2. With more, a few extreme rows would decide a fit at a power of 2."""
_ROWS_FOR_A_TERM = 5
"""With fewer rows for each term away from 0 or 1, the sandwich alone rejects far too often."""
_MIN_NOISE = 1e-8
"""The least residual on the logit scale. It keeps the dispersion of an exact fit above 0."""

_PRECISION_SD, _BOUNDARY_SD = 10.0, 3.0
"""The priors' sds for the constants, around the values that the data's moments give."""


class _Rows(NamedTuple):
    """The weighted least squares problem that stands for the fit near its estimates."""

    predictor: np.ndarray
    variance: np.ndarray
    """μ(1 − μ)."""
    residual: np.ndarray
    weights: np.ndarray
    """What each residual is multiplied by in the score."""
    drift: np.ndarray
    """D: how much the effects offset each coefficient, as (effects, coefficients)."""
    x: np.ndarray
    """The coefficients' design, minus the part that the effects absorb."""
    bread: np.ndarray
    """The inverse of the coefficients' information."""
    fixed_leverage: np.ndarray
    """The part of `leverage` that comes through the coefficients."""
    leverage: np.ndarray

    @classmethod
    def at(cls, marginal: Marginal, point: Point, y: np.ndarray, power: int) -> Self:
        part = marginal.parts.mean
        predictor, x = part.at(point.vector), part.matrix.T
        if point.curvature is not None:
            predictor = predictor + point.curvature.loadings.times(point.effects)
        mean, complement = mean_and_complement("logit", predictor)
        variance = mean * complement
        weights = marginal.likelihood.weights * variance ** (1 - power)
        information = weights * variance
        drift, of_effects = np.zeros((0, x.shape[1])), np.zeros(len(y))
        if point.curvature is not None:
            loadings = point.curvature.loadings
            curvature = Curvature.of(loadings, information)
            drifts = [curvature.solve(loadings.transposed_times(information * one)) for one in x.T]
            drift = np.column_stack(drifts)
            x = x - np.column_stack([loadings.times(one) for one in drifts])
            of_effects = information * curvature.solve_rows().row_products(loadings)
        of_priors = drift.T @ drift + _precision(marginal, point)
        bread = np.linalg.inv((x.T * information) @ x + of_priors)
        fixed = (information * _quadratic(x, bread)).clip(max=_MAX_LEVERAGE)
        leverage = (fixed + of_effects).clip(max=_MAX_LEVERAGE)
        residual = np.copysign(np.maximum(np.abs(y - mean), _MIN_NOISE * variance), y - mean)
        return cls(predictor, variance, residual, weights, drift, x, bread, fixed, leverage)


class _Estimates(NamedTuple):
    marginal: Marginal
    point: Point
    rows: _Rows


def _quadratic(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows @ matrix, rows)


def _precision(marginal: Marginal, point: Point) -> np.ndarray:
    """Return the precision matrix of the coefficients' priors."""
    return -np.diag(marginal.prior(point.vector).second[marginal.linear_indices])


def fit_fractional(
    built: Built, count: int, rng: np.random.Generator, progress: bool
) -> tuple[Laplace, np.ndarray, np.ndarray]:
    """Return the estimates with their sandwich, draws of `Predictive`'s part, and the leverages."""
    model, response = built.model, built.response
    distribution = model.distribution
    assert isinstance(distribution, Predictive)
    x = model.fixed_matrices(built.designs)[""]
    separated = separated_rows(x, response)
    if separated[response.weights > 0].all() and response.y[separated].nunique() > 1:
        raise ValueError(
            f"The terms perfectly predict whether {response.y.name!r} is 0 or 1, "
            "so no coefficient has a bound. Remove the term that does, or give priors=."
        )
    model = _without_priors(model, x)
    found = _estimate(built, model, separated, 1, progress)
    if model.random_terms and _has_relative_noise(found.rows, response):
        relative = _estimate(built, model, separated, 2, progress)
        if _relative_variance(relative.rows, response) < _MAX_RELATIVE_VARIANCE:
            found = relative
    marginal, point, rows = found

    coefficients = _fit_predictive(
        distribution, response, rows.predictor, x, rows.leverage, count, rng
    )
    typical = coefficients.mean(axis=0, keepdims=True)
    (variance,) = distribution.variance(distribution.predictors(rows.predictor[None], x, typical))

    laplace = Laplace.fit(marginal, progress, mode=point)
    sandwich = _sandwich(marginal, point, rows, variance, separated)
    bounded = replace(response, weights=response.weights * ~separated)
    sandwich = _with_floor(sandwich, rows, _sparseness(bounded, x.shape[1]) * variance)
    return replace(laplace, root=_root_with(laplace, sandwich)), coefficients, rows.leverage


def _without_priors(model: Model, x: np.ndarray) -> Model:
    """Drop the coefficients' priors, unless the estimator passed collinear columns."""
    fixed, *others = model.predictors.mean
    if np.linalg.matrix_rank(x @ model.fixed_terms[""].matrix) < x.shape[1]:
        return model
    (site,) = fixed.sites
    means, sds = site.prior
    flat = replace(fixed, sites=(replace(site, prior=(means, np.inf * sds)),))
    return replace(model, predictors=model.predictors.with_mean((flat, *others)))


def _has_relative_noise(rows: _Rows, response: Response) -> bool:
    """True if the squared residuals follow the square of μ(1 − μ) better than μ(1 − μ) itself.

    A group's effect is shrunk by as much as its rows are noisy. Where the noise of small values is
    proportional to their mean, a power of 1 would shrink the small groups far too much.
    """
    counted = response.weights > 0
    squares = (response.weights * rows.residual**2 / (1 - rows.leverage))[counted]
    variance = rows.variance[counted]

    def misfit(power: int) -> float:
        return np.log(np.mean(squares / variance**power)) + power * np.log(variance).mean()

    # At a power of 2 the quasi-likelihood of an exact 0 has no bound.
    return not np.any(np.array(response.at_boundaries())[:, counted]) and misfit(2) < misfit(1)


def _relative_variance(rows: _Rows, response: Response) -> float:
    """Estimate the dispersion at a power of 2, as the larger of Pearson's and the deviance's.

    The first notices rows that are many times their mean, and the second those far below it.
    """
    counted = response.weights > 0
    y, unused = response.y.to_numpy()[counted], np.empty(0)
    exact, fitted = (
        Fractional("logit", max_order=1, power=2).log_prob(predictor, unused, y)
        for predictor in (logit(y), rows.predictor[counted])
    )
    pearson = np.sum((rows.residual / rows.variance)[counted] ** 2)
    return max(pearson, 2 * np.sum(exact - fitted)) / np.sum(1 - rows.leverage[counted])


@np.errstate(all="ignore")  # a trial step may overflow, and is then refused
def _estimate(
    built: Built, model: Model, separated: np.ndarray, power: int, progress: bool
) -> _Estimates:
    """Alternate between the mode at a given dispersion, and the dispersion of its residuals.

    The dispersion weighs the rows against the random effects. Without any it changes no estimate.
    """
    response = built.response
    y, weights = response.y.to_numpy(), response.weights
    mean = np.average(y, weights=weights)
    if np.ptp(y[weights > 0]) == 0:
        raise ValueError(
            f"{response.y.name!r} is {mean:g} in every row, so no term can explain it."
        )
    quasi_likelihood = ResponseDistribution(
        Fractional("logit", max_order=1, power=power), Boundaries()
    )
    # The spread about the overall mean includes the groups'. At a power of 2 that can be so large
    # that no group would get an effect, so the start is at most an exponential distribution's.
    squares = np.mean((weights * (y - mean) ** 2)[weights > 0])
    dispersion = min(squares / (mean * (1 - mean)) ** power, weights.mean())
    counted = (weights > 0) & ~separated
    leverage = np.full(len(y), model.fixed_terms[""].matrix.shape[1] / len(y))
    point = None
    for _ in range(_MAX_ROUNDS):
        # Firth's remedy: the separated rows get half of one binomial trial between them.
        pull = leverage * dispersion / np.where(separated, weights, 1)
        inside = np.where(separated, (y + pull / 2) / (1 + pull), y)
        working = replace(response, y=response.y * 0 + inside, weights=weights / dispersion)
        likelihood = Likelihood.of(quasi_likelihood, working)
        marginal = Marginal(model, built.designs, likelihood, flat=False, unit=1.0)
        if point is None:
            point = find_mode(marginal, progress)
        else:
            every = np.arange(marginal.layout.size)
            point = climb(marginal, marginal.at(point.vector, point.effects), every, progress)
        rows = _Rows.at(marginal, point, y, power)

        is_free = counted & (rows.leverage < _MAX_LEVERAGE)
        if not is_free.any():
            raise ValueError(
                f"The terms give {response.y.name!r} exactly, so no residuals are left to estimate "
                "the errors from. Remove a term."
            )
        # This is Pearson's estimate, in which each row counts by its information.
        unit = rows.variance ** (1 - power)
        expected = (1 - rows.leverage) * unit * rows.variance
        found = (weights * (unit * rows.residual) ** 2)[is_free].sum() / expected[is_free].sum()
        changes = [found / dispersion, *(rows.leverage[separated] / leverage[separated])]
        if np.abs(np.log(changes)).max() < _SETTLED:
            break
        dispersion, leverage = found, rows.leverage
    else:
        warn_of_fit(
            "The data cannot tell the random effects from the noise of single rows. The fixed "
            "terms stand, but not the sds. Remove any grouping that has one row in each group."
        )
    assert point is not None
    return _Estimates(marginal, point, rows)


def _sandwich(
    marginal: Marginal, point: Point, rows: _Rows, variance: np.ndarray, separated: np.ndarray
) -> np.ndarray:
    """Return the coefficients' covariance, given the random terms' sds. Without any it is HC3."""
    weights = rows.weights
    squares = rows.residual**2 / ((1 - rows.leverage) * (1 - rows.fixed_leverage))
    # A few rows that decide their own mean may agree by chance. Elsewhere this floor is next to 0.
    floor = rows.fixed_leverage**2 * variance
    squares = np.where(rows.leverage < _MAX_LEVERAGE, np.maximum(squares, floor), variance)
    of_rows = np.where(separated, weights * rows.variance, weights**2 * squares)
    # Each random effect counts as one more row, so HC3 also allows for the groups being few.
    of_effects = (1 - _quadratic(rows.drift, rows.bread).clip(max=_MAX_LEVERAGE_OF_EFFECT)) ** -2
    meat = (rows.x.T * of_rows) @ rows.x + (rows.drift.T * of_effects) @ rows.drift
    return rows.bread @ (meat + _precision(marginal, point)) @ rows.bread


def _sparseness(response: Response, terms: int) -> float:
    """Return nearly 1 if nearly all rows lie at one boundary, with few others for each term."""
    counted = response.weights > 0
    at_boundary = np.array(response.at_boundaries())[:, counted].sum(axis=1).max()
    others = max(counted.sum() - at_boundary, 1)
    return (at_boundary / counted.sum()) ** 2 * min(1, _ROWS_FOR_A_TERM * terms / others)


def _with_floor(sandwich: np.ndarray, rows: _Rows, variance: np.ndarray) -> np.ndarray:
    """Raise the covariance, in each direction, to that which rows of this variance would give.

    The fit passes close to a few rows among many 0s, so their residuals hide its error.
    """
    floor = rows.bread @ (rows.x.T * rows.weights**2 * variance) @ rows.x @ rows.bread
    root = np.linalg.cholesky(rows.bread)  # its units do not depend on how the terms are coded
    gaps, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, floor - sandwich).T))
    directions = root @ axes
    return sandwich + (directions * gaps.clip(min=0)) @ directions.T


def _root_with(laplace: Laplace, sandwich: np.ndarray) -> np.ndarray:
    """Return the root of a covariance in which the sandwich takes the coefficients' own part."""
    linear, scales = laplace.marginal.linear_indices, laplace.marginal.scale_indices
    covariance = laplace.covariance.copy()
    cross = covariance[np.ix_(scales, linear)]
    through_scales = cross.T @ np.linalg.solve(covariance[np.ix_(scales, scales)], cross)
    covariance[np.ix_(linear, linear)] = sandwich + through_scales
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(min=0))) @ axes.T


def _fit_predictive(
    distribution: Predictive,
    response: Response,
    predictor: np.ndarray,
    x: np.ndarray,
    leverage: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the coefficients of `distribution`, given each row's predictor, terms and leverage."""
    counted = np.flatnonzero(response.weights)
    in_order = counted[np.lexsort([response.y.to_numpy()[counted], predictor[counted]])]
    rows = in_order[:: math.ceil(len(in_order) / MAX_PREDICTIVE_ROWS)]
    response, predictor, free = response.take(rows), predictor[rows], 1 - leverage[rows]
    # A row pulls its own mean towards it, so it counts for less, and lies closer than a new one.
    response = replace(response, weights=free * response.weights / response.weights.mean())
    is_nearer = (Offset((), None), -np.log(free)[:, None])

    features, to_raw = _standardised(predictor, followed_terms(x)[rows], response.weights)
    names = ["log_precision", *distribution.boundaries.labels]
    precision, *boundaries = (
        (_coefficients(name, prior, len(to_raw)), features)
        for name, prior in zip(names, _constants(distribution, response, predictor), strict=True)
    )
    fixed_mean = (Offset((), None), predictor[:, None])
    paired: ByPredictor[Any] = ByPredictor(
        [fixed_mean], [precision, is_nearer], tuple([boundary] for boundary in boundaries)
    )
    model, designs = Model.of(distribution, paired)
    marginal = Marginal(model, designs, Likelihood.of(distribution, response), flat=False, unit=1.0)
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
    distribution: Predictive, response: Response, predictor: np.ndarray
) -> list[tuple[float, float]]:
    """Return the mean and the sd of each constant's prior."""
    weights = response.weights
    mean, complement = np.exp(log_means(predictor))
    squares = (response.y.to_numpy() - mean) ** 2 + np.spacing(mean) ** 2  # never 0
    precision = (weights @ (mean * complement)) / (weights @ squares)
    priors = [(np.log(precision), _PRECISION_SD)]
    for boundary in distribution.boundaries.with_mass:
        fraction = (weights @ response.at_boundaries()[boundary] + 0.5) / (
            weights @ (complement, mean)[boundary] + 1
        )
        priors.append((logit(min(fraction, 0.95)), _BOUNDARY_SD))
    return priors


def _coefficients(name: str, of_constant: tuple[float, float], size: int) -> Fixed:
    means, sds = np.zeros(size), np.ones(size)
    means[0], sds[0] = of_constant
    site = Site.of(name, "Normal", (means, sds), start=means)
    return Fixed((site,), None, np.eye(size), np.zeros(size), name)  # type: ignore[arg-type]
