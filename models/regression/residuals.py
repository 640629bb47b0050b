"""Randomised quantile residuals, and the warnings about a poor fit that they give."""

import numpy as np
from scipy.special import betainc

from cb_ppl.core.noise import NumPyNoise

from ..support.messages import warn_of_fit
from .families import Beta
from .likelihood import Predictive, Predictors, Response, ResponseDistribution
from .posterior import Posterior, typical_rows
from .specification import Built

_SIMULATED_DRAWS = 1000
"""A rank among this many draws resolves tails of 0.001, or residuals of about ±3."""
_CDF_VALUES, _MIN_CDF_DRAWS = 2**21, 20
"""A cdf has no noise of its own, so where there are many rows a few draws do as well."""
_SMALLEST_TAIL = 1e-15
"""A rank nearer to 1 cannot be told from it, so residuals end at ±7.9."""

_CHECKED_ROWS, _CHECKED_DRAWS = 1000, 100
"""Every fit runs this check. This many rows measure a coverage of 90% to about 1%."""
_ROWS_FOR_DISPERSION = 100
"""The dispersion is only averaged over the rows, for which fewer will do."""
_MIN_CHECKED_DRAWS = 40
"""Fewer draws cannot estimate the limits of a 90% interval."""
_COVERAGE = 0.9
_HARMLESS_GAP = 0.08
"""A coverage that is off by less gets no warning, however many rows show it."""
_STANDARD_ERRORS = 3.3
"""A right model's coverage is further off only once in 1,000 fits."""


def predictive_ranks(
    built: Built, posterior: Posterior, rows: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Return each response's rank in (0, 1) under the fit, random within a mass or a bin."""
    distribution = built.model.distribution
    rng = np.random.default_rng(seed)
    if isinstance(distribution.family, Beta):
        draws = min(max(_CDF_VALUES // len(rows), _MIN_CDF_DRAWS), _SIMULATED_DRAWS)
        rank = _rank_by_cdf
    else:
        draws = _SIMULATED_DRAWS
        rank = _rank_among_draws

    def of_rows(indices: np.ndarray, predictors: Predictors) -> np.ndarray:
        return rank(distribution, predictors, built.response.take(indices), rng)

    return posterior.at_most(draws).over_rows(built.designs, rows, of_rows)


def _rank_among_draws(
    distribution: ResponseDistribution,
    predictors: Predictors,
    response: Response,
    rng: np.random.Generator,
) -> np.ndarray:
    drawn = distribution.draw(predictors, NumPyNoise(rng))
    low, high = response.edges()
    has_zero, has_one = response.at_boundaries()
    # A class such as (0, 0.05) leaves out the mass at 0, which is a class of its own.
    below = np.where((low == 0) & ~has_zero, drawn == 0, drawn < low).sum(axis=0)
    at_most = np.where((high == 1) & ~has_one, drawn < 1, drawn <= high).sum(axis=0)
    # The response itself counts as one more draw, and takes a random rank among its ties.
    ties = at_most - below + 1
    return (below + rng.random(len(low)) * ties) / (len(drawn) + 1)


def _rank_by_cdf(
    distribution: ResponseDistribution,
    predictors: Predictors,
    response: Response,
    rng: np.random.Generator,
) -> np.ndarray:
    a, b = distribution.family.distribution(
        distribution.inside(predictors), predictors.dispersion
    ).parameters
    zero, inside, _ = distribution.inflation(predictors).probabilities()

    def cdf(x: np.ndarray) -> np.ndarray:
        """Compute the cdf with the mass at 0, and without that at 1."""
        return np.mean(zero + inside * betainc(a, b, x), axis=0)

    low, high = response.edges()
    has_zero, has_one = response.at_boundaries()
    at_low = cdf(low)
    at_high = cdf(high) if response.is_binned else at_low
    below = np.where(has_zero, 0, at_low)
    at_most = np.where(has_one, 1, at_high)
    rank = below + rng.random(len(low)) * (at_most - below)
    return rank.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)


def warn_of_misfit(built: Built, posterior: Posterior) -> None:
    """Warn if the dispersion is at its limit, or the intervals for new values cover badly."""
    distribution = built.model.distribution
    some = posterior.at_most(_CHECKED_DRAWS)
    few_rows = typical_rows(built, posterior, _ROWS_FOR_DISPERSION)
    dispersion = some.over_rows(
        built.designs, few_rows, lambda _, predictors: predictors.dispersion
    )
    distribution.family.warn_of_dispersion(dispersion)
    if len(some) >= _MIN_CHECKED_DRAWS:
        # Copies of a row say no more of the fit than the row does, so the test counts rows.
        rows = typical_rows(built, posterior, _CHECKED_ROWS)
        found = predictive_ranks(built, some, rows)
        _warn_of_coverage(found, len(set(rows)), distribution)


def _warn_of_coverage(
    predictive_ranks: np.ndarray, count: int, distribution: ResponseDistribution
) -> None:
    covered = np.mean(np.abs(predictive_ranks - 0.5) < _COVERAGE / 2)
    standard_error = (_COVERAGE * (1 - _COVERAGE) / count) ** 0.5
    if abs(covered - _COVERAGE) > max(_HARMLESS_GAP, _STANDARD_ERRORS * standard_error):
        advice = "The default family, fractional, assumes nothing of them."
        if isinstance(distribution, Predictive):
            advice = "Its estimates and their errors do not rest on them."
        warn_of_fit(
            f"The model does not fit the response's spread or shape: its 90% intervals for new "
            f"values cover {covered:.0%} of the data. See plot_check(). {advice}"
        )
