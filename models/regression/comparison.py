"""Ranking fits of one response by leave-one-out cross-validation."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..inference import arviz
from ..support.messages import warn_of_fit
from .boundaries import Boundary
from .families import mean_and_complement
from .likelihood import (
    MAX_PREDICTIVE_ROWS,
    PREDICTIVE_COEFFICIENTS,
    Likelihood,
    Predictive,
    Predictors,
    Response,
)
from .posterior import Posterior
from .regression import Regression
from .specification import Built

_RECOMPUTED_DRAWS = 1000
"""The most draws for which log probabilities are computed again, since bins take long."""
_MIN_DRAWS = 100
"""The fewest draws that the limit on memory may leave."""
_HIGH_K = 0.7
"""Above this Pareto k, smoothed importance weights are unreliable (Vehtari et al., 2024)."""

_SHRINKING = 0.01
"""Draws shrunk by this factor see only the gradient at the mode. Far draws could be wild."""
_LONGEST_STEP = 5.0
"""In logits. A row that alone keeps its mean off 0 or 1 would otherwise move it without bound."""


class _Intervals(NamedTuple):
    """The edges of a fit's intervals, in a form that can be hashed."""

    low: bytes
    high: bytes


def _describe(fit: Regression, option: str) -> str:
    """Return an option's value as text. A formula of zeros or ones gets that option's name."""
    value = getattr(fit._specification, option)
    if not value or (
        value == "regressed" and not fit._built.model.distribution.boundaries.has_masses
    ):
        return ""
    return (
        f"{option} {value}" if option in (boundary.option for boundary in Boundary) else str(value)
    )


def _named(fits: Iterable[Regression]) -> dict[str, Regression]:
    """Name each fit by its family, and by the options in which the fits differ."""
    listed = list(fits)
    options = ["family", "link", "formula", "dispersion", "ends", "zeros", "ones", "resolution"]
    table = pd.DataFrame({name: [_describe(fit, name) for fit in listed] for name in options})
    telling = table.loc[:, (table.nunique() > 1) | (table.columns == "family")]
    names = [", ".join(filter(None, row)) for row in telling.to_numpy()]
    if len(set(names)) < len(names):
        raise ValueError("Some fits share family, link and formula: name them, in a dict.")
    return dict(zip(names, listed, strict=True))


def _measure(fit: Regression) -> str | _Intervals:
    """Return what a fit's likelihood measures: a density, bins, or intervals."""
    response = fit._built.response
    if response.low is None or response.high is None:
        has_masses = fit._built.model.distribution.boundaries.has_masses
        return "a density with masses at 0 and 1" if has_masses else "a density"
    if response.resolution is not None:
        return f"bins of {response.resolution:g}"
    return _Intervals(response.low.tobytes(), response.high.tobytes())


def _pointwise(fit: Regression, resolution: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the elpd and the Pareto k of each row with a positive weight.

    A row is left out as it was fitted, and then evaluated at the `resolution`. If a row counts as
    several copies, one copy is left out.
    """
    built = fit._built
    posterior = fit._posterior
    weights = built.response.weights
    as_fitted = resolution in (None, built.response.resolution)
    most = max(_MIN_DRAWS, arviz.MAX_POINTWISE // len(built.table))
    rows = np.flatnonzero(weights)
    one_copy = replace(built.response, weights=np.ones(len(weights)))
    if fit._specification.is_fractional:
        leverage = np.array(fit._facts["leverage"])
        observed = one_copy if resolution is None else one_copy.rounded(resolution)
        elpd = _fractional_elpd(
            built, posterior.at_most(_RECOMPUTED_DRAWS), leverage, observed, rows
        )
        return elpd, leverage[rows]  # in a linear model, the Pareto k is the leverage
    if not as_fitted or len(posterior) > most:
        posterior = posterior.at_most(min(most, _RECOMPUTED_DRAWS))
    elif (weights == 1).all():
        return arviz.loo(fit.idata)
    log_probs = fitted = posterior.log_likelihood(built.designs, one_copy, rows)
    if resolution is not None and not as_fitted:
        log_probs = posterior.log_likelihood(built.designs, one_copy.rounded(resolution), rows)
    log_weights, k = arviz.smoothed_weights(-np.minimum(weights[rows], 1) * fitted)
    return np.asarray(logsumexp(log_weights + log_probs, axis=0)), k


def _total(values: pd.DataFrame, weights: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Compute each column's sum over the rows' copies, and the standard error of that sum."""
    total = values.mul(weights, axis=0).sum()
    squares = (values - total / weights.sum()) ** 2
    return total, squares.mul(weights, axis=0).sum() ** 0.5


def compare(
    fits: Iterable[Regression] | Mapping[str, Regression], *, resolution: float | None = None
) -> pd.DataFrame:
    """Rank fits of one response by leave-one-out elpd, best first.

    Args:
        fits: a list, or a mapping from names.
        resolution: judge every fit by the probability of y ± resolution / 2, on the scale of 0 to
            1. A mass and a density cannot be ranked, so fits that differ in `ends` need it.

    Returns:
        For each fit: `elpd` and its `se`, the `difference` from the best fit and its se, and in
        `high_k` the number of rows whose Pareto k is above 0.7. A weight of 2 counts as two rows,
        unless all fits are fractional.

    Raises:
        ValueError: if the fits are of different responses, or measure them in different ways.

    >>> from cb_models.regression import regress
    >>> data = {"y": [0.1, 0.2, 0.4, 0.5, 0.7, 0.8], "x": [1, 2, 3, 4, 5, 6]}
    >>> fits = {f: regress(f, data, "beta", method="laplace") for f in ("y ~ 1", "y ~ x")}
    >>> compare(fits).index[0]
    'y ~ x'
    """
    fits = fits if isinstance(fits, Mapping) else _named(fits)
    responses = [fit._built.response for fit in fits.values()]
    rows = [np.c_[response.y, response.weights] for response in responses]
    if not rows or not all(np.array_equal(one, rows[0]) for one in rows):
        raise ValueError("LOO compares fits of the same response and weights, row for row.")
    measures = set(map(_measure, fits.values()))
    has_intervals = any(isinstance(measure, _Intervals) for measure in measures)
    if has_intervals and (len(measures) > 1 or resolution):
        raise ValueError("A fit of intervals can be ranked only among fits of the same intervals.")
    if len(measures) > 1 and resolution is None:
        kinds = " and ".join(sorted(map(str, measures)))
        raise ValueError(
            f"These fits' likelihoods are of {kinds}, which cannot be ranked together. "
            "Give the resolution that the data was recorded to, such as resolution=0.01, and all "
            "are ranked by the probability of each row's bin."
        )

    results = {name: _pointwise(fit, resolution) for name, fit in fits.items()}
    pointwise = pd.DataFrame({name: elpd for name, (elpd, _) in results.items()})
    weights = responses[0].weights[responses[0].weights > 0]
    if all(fit._specification.is_fractional for fit in fits.values()):  # only ratios count
        pointwise, weights = pointwise.mul(weights / weights.mean(), axis=0), np.ones(len(weights))
    elpd, se = _total(pointwise, weights)
    of_best = pointwise[elpd.idxmax()]
    difference, difference_se = _total(pointwise.sub(of_best, axis=0), weights)
    copies = np.ceil(weights)
    table = pd.DataFrame(
        {
            "elpd": elpd,
            "se": se,
            "difference": difference,
            "difference_se": difference_se,
            "high_k": {name: int(copies[k > _HIGH_K].sum()) for name, (_, k) in results.items()},
        }
    )
    if table.high_k.any():
        warn_of_fit("Some rows have a Pareto k above 0.7 (see high_k), so their elpd is uncertain.")
    return table.sort_values("elpd", ascending=False)


def _fractional_elpd(
    built: Built, posterior: Posterior, leverage: np.ndarray, observed: Response, rows: np.ndarray
) -> np.ndarray:
    """Return the log probability of each of the `rows` of `observed`, under a fit to the others.

    A fractional logit's draws come from a sandwich and are no posterior, so importance weights do
    not apply. Each row is left out by its leverage instead.
    """
    distribution = built.model.distribution
    assert isinstance(distribution, Predictive)
    x = built.model.fixed_matrices(built.designs)[""]
    (best,) = posterior.best().predictors(built.designs).mean
    mean, complement = mean_and_complement("logit", best)
    free = 1 - leverage
    # One step of Newton's method takes a row's own pull out of its predictor.
    centre = best - leverage / free * (observed.y.to_numpy() - mean) / (mean * complement)
    centre = centre.clip(best - _LONGEST_STEP, best + _LONGEST_STEP)
    weights = free * built.response.weights / built.response.weights[rows].mean()
    weights /= math.ceil(len(rows) / MAX_PREDICTIVE_ROWS)
    drawn = posterior.sample[PREDICTIVE_COEFFICIENTS]
    near_mode = drawn.mean(axis=0) + _SHRINKING * (drawn - drawn.mean(axis=0))

    def of_rows(indices: np.ndarray, predictors: Predictors) -> np.ndarray:
        likelihood = Likelihood.of(distribution, observed.take(indices))
        moved = centre[indices] + (predictors.mean - best[indices]) / np.sqrt(free[indices])
        without, near_best = (
            likelihood.log_prob(distribution.predictors(predictor, x[indices], coefficients))
            for predictor, coefficients in ((moved, drawn), (best[None, indices], near_mode))
        )
        # The other parameters do have a posterior, so WAIC's penalty serves for them.
        penalty = weights[indices] * near_best.var(axis=0) / _SHRINKING**2
        return logsumexp(without, axis=0, b=1 / len(without)) - penalty

    return posterior.over_rows(built.designs, rows, of_rows)
