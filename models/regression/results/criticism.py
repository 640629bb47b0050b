"""Misfits, found by comparing the data with what the fit expects."""

import numpy as np
from scipy.special import betainc

from cb_ppl import laws

from ...support.messages import warn_of_fit
from ..model.families.beta import Beta
from ..model.likelihood import ResponseLaw
from ..model.response import Response
from ..model.specification import Built
from .posterior import Posterior
from .subsets import typical_rows

_SIMULATED_DRAWS = 1000
_CDF_VALUES, _FEWEST_CDF_DRAWS = 2**21, 20
"""A cdf has no noise of its own, so where there are many rows a few draws do as well."""
_SMALLEST_TAIL = 1e-15
"""A rank nearer to 1 cannot be told from it, so residuals end at ±7.9."""

_CHECKED_ROWS, _CHECKED_DRAWS = 1000, 100
_FEWEST_CHECKED_DRAWS = 40
"""Fewer cannot place the ends of a 90% interval."""


def ranks(built: Built, posterior: Posterior, rows: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each response's place in (0, 1) under the fit. Within a mass or a cell it is random."""
    law, rng = built.model.law, np.random.default_rng(seed)
    if isinstance(law.family, Beta):
        draws = min(max(_CDF_VALUES // len(rows), _FEWEST_CDF_DRAWS), _SIMULATED_DRAWS)
        rank = _rank_by_cdf
    else:
        draws, rank = _SIMULATED_DRAWS, _rank_among_draws

    def of_rows(places: np.ndarray, predictors: list[np.ndarray]) -> np.ndarray:
        return rank(law, predictors, built.response.take(places), rng)

    return posterior.at_most(draws).over_rows(built.designs, rows, of_rows)


def _rank_among_draws(
    law: ResponseLaw, predictors: list[np.ndarray], response: Response, rng: np.random.Generator
) -> np.ndarray:
    drawn = law.draw(predictors, laws.Noise(rng))
    (low, high), (has_zero, has_one) = response.edges(), response.at_ends()
    # A class such as (0, 0.05) leaves out the mass at its end, which is a class of its own.
    below = np.where((low == 0) & ~has_zero, drawn == 0, drawn < low).sum(axis=0)
    at_most = np.where((high == 1) & ~has_one, drawn < 1, drawn <= high).sum(axis=0)
    return (below + rng.random(len(low)) * (at_most - below + 1)) / (len(drawn) + 1)


def _rank_by_cdf(
    law: ResponseLaw, predictors: list[np.ndarray], response: Response, rng: np.random.Generator
) -> np.ndarray:
    a, b = law.family.law(predictors[0], predictors[1]).parameters
    zero, inside, _ = law.shares(predictors).probabilities()

    def cdf(x: np.ndarray) -> np.ndarray:
        """With the mass at 0, and without that at 1."""
        return np.mean(zero + inside * betainc(a, b, x), axis=0)

    (low, high), (has_zero, has_one) = response.edges(), response.at_ends()
    at_low = cdf(low)
    at_high = at_low if response.low is None else cdf(high)
    below, at_most = np.where(has_zero, 0, at_low), np.where(has_one, 1, at_high)
    rank = below + rng.random(len(low)) * (at_most - below)
    return rank.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)


def criticise(built: Built, posterior: Posterior) -> None:
    """Warn of what a quick look at the new fit shows."""
    law, some = built.model.law, posterior.at_most(_CHECKED_DRAWS)
    few_rows = typical_rows(built, posterior, _CHECKED_ROWS // 10)
    law.family.criticise(some.over_rows(built.designs, few_rows, lambda _, x: x[1]))
    if len(some) >= _FEWEST_CHECKED_DRAWS:
        # Copies of a row say no more of the fit than the row does, so the test counts rows.
        rows = typical_rows(built, posterior, _CHECKED_ROWS)
        found = ranks(built, some, rows)
        _warn_of_coverage(built.response.take(rows), found, len(set(rows)), bool(law.ends.labels))


def _warn_of_coverage(response: Response, ranks: np.ndarray, count: int, has_masses: bool) -> None:
    covered = np.mean(np.abs(ranks - 0.5) < 0.45)
    # A right model passes 3.3 standard errors once in 1,000 fits, and a gap of 0.08 does no harm.
    standard_error = (0.9 * 0.1 / count) ** 0.5
    if abs(covered - 0.9) > max(0.08, 3.3 * standard_error):
        ends = np.mean(np.any(response.at_ends(), axis=0))
        cause, advice = "the spread", "another family, or a formula for the dispersion"
        if ends > 0.05 and not has_masses:
            cause = f"the ends: {ends:.0%} of responses are exactly 0 or 1"
            advice = 'ends="ordered"'
        warn_of_fit(
            f"The model does not fit {cause}. Its 90% intervals cover {covered:.0%} of the data, "
            f"so do not trust them. See plot_check(), and try {advice}."
        )
