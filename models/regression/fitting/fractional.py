"""Fitting the fractional logit: estimates by quasi-likelihood, and errors by a sandwich.

`docs/laplace.md` derives the sandwich, with the names that are used here.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from ...support.messages import warn_of_fit
from ..model import checks, links
from ..model.ends import Ends
from ..model.families.fractional import Fractional
from ..model.likelihood import Likelihood, ResponseLaw
from ..model.model import Model
from ..model.predictive import Predictive
from ..model.response import Response
from ..model.specification import Built
from .curvature import Curvature
from .laplace import Laplace
from .marginal import Marginal, Point
from .predictive import fit_coefficients
from .search import climb, find_mode

_SETTLED = 0.01
"""The dispersion has settled when a round changes its logarithm by less."""
_MOST_ROUNDS = 30
_MOST_LEVERAGE = 0.99
"""A row with more decides its own mean, so its residual says nothing of its variance."""
_MOST_LEVERAGE_OF_EFFECT = 0.5
"""That of one group in two. An effect with more is confounded with a fixed term."""
_MOST_RELATIVE_VARIANCE = 2.5
"""The CB has 1 to 2. With more, a few extreme rows would decide a fit at a power of 2."""
_ROWS_FOR_A_TERM = 5
"""With fewer rows off an end, the sandwich alone rejects a true hypothesis far too often."""
_LEAST_NOISE = 1e-8
"""The least residual on the logit scale. It keeps the dispersion of an exact fit above 0."""


class Rows(NamedTuple):
    """The weighted least squares problem that stands for the fit near its estimates."""

    predictor: np.ndarray
    variance: np.ndarray
    """μ(1 − μ)."""
    residual: np.ndarray
    weights: np.ndarray
    """What each residual is multiplied by in the score."""
    drift: np.ndarray
    """D: how far the effects give way to each coefficient, as (effects, coefficients)."""
    x: np.ndarray
    """The coefficients' design, less what the effects take over of it."""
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
        mean, rest = links.mean_and_rest("logit", predictor)
        variance = mean * rest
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
        fixed = (information * _quadratic(x, bread)).clip(max=_MOST_LEVERAGE)
        leverage = (fixed + of_effects).clip(max=_MOST_LEVERAGE)
        residual = np.copysign(np.maximum(np.abs(y - mean), _LEAST_NOISE * variance), y - mean)
        return cls(predictor, variance, residual, weights, drift, x, bread, fixed, leverage)


class _Estimates(NamedTuple):
    marginal: Marginal
    point: Point
    rows: Rows


def _quadratic(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows @ matrix, rows)


def _precision(marginal: Marginal, point: Point) -> np.ndarray:
    """Return the precision matrix of the coefficients' priors."""
    return -np.diag(marginal.prior(point.vector).second[marginal.linear_places])


def fit(
    built: Built, count: int, rng: np.random.Generator, progress: bool
) -> tuple[Laplace, np.ndarray, np.ndarray]:
    """Return the estimates with their sandwich, draws of `Predictive`'s part, and the leverages."""
    model, response = built.model, built.response
    law = model.law
    assert isinstance(law, Predictive)
    x = model.fixed_matrices(built.designs)[""]
    separated = checks.separated_rows(x, response)
    if separated[response.weights > 0].all() and response.y[separated].nunique() > 1:
        raise ValueError(
            f"The terms tell without fail whether {response.y.name!r} is 0 or 1, "
            "so no coefficient has a bound. Remove the term that does, or give priors=."
        )
    model = _without_priors(model, x)
    found = _estimate(built, model, separated, 1, progress)
    if model.random_terms and _has_relative_noise(found.rows, response):
        relative = _estimate(built, model, separated, 2, progress)
        if _relative_variance(relative.rows, response) < _MOST_RELATIVE_VARIANCE:
            found = relative
    marginal, point, rows = found

    coefficients = fit_coefficients(law, response, rows.predictor, x, rows.leverage, count, rng)
    typical = coefficients.mean(axis=0, keepdims=True)
    (variance,) = law.variance(law.predictors(rows.predictor[None], x, typical))

    laplace = Laplace.fit(marginal, progress, mode=point)
    sandwich = _sandwich(marginal, point, rows, variance, separated)
    bounded = replace(response, weights=response.weights * ~separated)
    sandwich = _with_floor(sandwich, rows, _sparseness(bounded, x.shape[1]) * variance)
    return replace(laplace, root=_root_with(laplace, sandwich)), coefficients, rows.leverage


def _without_priors(model: Model, x: np.ndarray) -> Model:
    """Drop the coefficients' priors, unless the estimator has let in columns that need them."""
    fixed, *others = model.predictors.mean
    if np.linalg.matrix_rank(x @ model.fixed_terms[""].matrix) < x.shape[1]:
        return model
    (site,) = fixed.sites
    means, sds = site.prior
    flat = replace(fixed, sites=(replace(site, prior=(means, np.inf * sds)),))
    return replace(model, predictors=model.predictors.with_mean((flat, *others)))


def _has_relative_noise(rows: Rows, response: Response) -> bool:
    """Tell whether the squared residuals follow the square of μ(1 − μ) better than μ(1 − μ) itself.

    A group's effect is shrunk by as much as its rows are noisy. Where the noise of small values is
    proportional to their mean, a power of 1 would shrink the small groups far too much.
    """
    counted = response.weights > 0
    squares = (response.weights * rows.residual**2 / (1 - rows.leverage))[counted]
    variance = rows.variance[counted]

    def misfit(power: int) -> float:
        return np.log(np.mean(squares / variance**power)) + power * np.log(variance).mean()

    # At a power of 2 the quasi-likelihood of an exact 0 has no bound.
    return not np.any(np.array(response.at_ends())[:, counted]) and misfit(2) < misfit(1)


def _relative_variance(rows: Rows, response: Response) -> float:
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
    score = ResponseLaw(Fractional("logit", max_order=1, power=power), Ends())
    # The spread about the overall mean includes the groups'. At a power of 2 that can be so large
    # that no group would get an effect, so the start is at most an exponential distribution's.
    squares = np.mean((weights * (y - mean) ** 2)[weights > 0])
    dispersion = min(squares / (mean * (1 - mean)) ** power, weights.mean())
    counted = (weights > 0) & ~separated
    leverage = np.full(len(y), model.fixed_terms[""].matrix.shape[1] / len(y))
    point = None
    for _ in range(_MOST_ROUNDS):
        # Firth's remedy: the separated rows get half of one binomial trial between them.
        pull = leverage * dispersion / np.where(separated, weights, 1)
        inside = np.where(separated, (y + pull / 2) / (1 + pull), y)
        working = replace(response, y=response.y * 0 + inside, weights=weights / dispersion)
        likelihood = Likelihood.of(score, working)
        marginal = Marginal(model, built.designs, likelihood, flat=False, unit=1.0)
        if point is None:
            point = find_mode(marginal, progress)
        else:
            every = np.arange(marginal.layout.size)
            point = climb(marginal, marginal.at(point.vector, point.effects), every, progress)
        rows = Rows.at(marginal, point, y, power)

        is_free = counted & (rows.leverage < _MOST_LEVERAGE)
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
    marginal: Marginal, point: Point, rows: Rows, variance: np.ndarray, separated: np.ndarray
) -> np.ndarray:
    """Return the coefficients' covariance, given the random terms' sds. Without any it is HC3."""
    weights = rows.weights
    squares = rows.residual**2 / ((1 - rows.leverage) * (1 - rows.fixed_leverage))
    # A few rows that decide their own mean may agree by chance. Elsewhere this floor is next to 0.
    floor = rows.fixed_leverage**2 * variance
    squares = np.where(rows.leverage < _MOST_LEVERAGE, np.maximum(squares, floor), variance)
    of_rows = np.where(separated, weights * rows.variance, weights**2 * squares)
    # Each random effect counts as one more row, so HC3 also allows for the groups being few.
    of_effects = (1 - _quadratic(rows.drift, rows.bread).clip(max=_MOST_LEVERAGE_OF_EFFECT)) ** -2
    meat = (rows.x.T * of_rows) @ rows.x + (rows.drift.T * of_effects) @ rows.drift
    return rows.bread @ (meat + _precision(marginal, point)) @ rows.bread


def _sparseness(response: Response, terms: int) -> float:
    """Return nearly 1 where few rows for each term lie off the commoner end, and else nearly 0."""
    counted = response.weights > 0
    at_end = np.array(response.at_ends())[:, counted].sum(axis=1).max()
    others = max(counted.sum() - at_end, 1)
    return (at_end / counted.sum()) ** 2 * min(1, _ROWS_FOR_A_TERM * terms / others)


def _with_floor(sandwich: np.ndarray, rows: Rows, variance: np.ndarray) -> np.ndarray:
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
    linear, scales = laplace.marginal.linear_places, laplace.marginal.scale_places
    covariance = laplace.covariance.copy()
    cross = covariance[np.ix_(scales, linear)]
    through_scales = cross.T @ np.linalg.solve(covariance[np.ix_(scales, scales)], cross)
    covariance[np.ix_(linear, linear)] = sandwich + through_scales
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(min=0))) @ axes.T
