"""Ranking fits of one response by how well they predict each row when it is left out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..inference import arviz
from ..support.messages import warn_of_fit
from .model.ends import End
from .regression import Regression
from .results import left_out

_RESCORED_DRAWS = 1000
"""Rows are scored anew with at most so many draws, which bounds the time that cells take."""
_FEWEST_DRAWS = 100
"""However many rows there are, the limit on memory leaves so many draws."""
_HIGH_K = 0.7
"""Above this Pareto k, smoothed importance weights are unreliable (Vehtari et al., 2024)."""


class _Intervals(NamedTuple):
    """The edges of a fit's intervals, in a form that can be hashed."""

    low: bytes
    high: bytes


def _describe(fit: Regression, option: str) -> str:
    """Give an option's value, and for the formula of an end also which end."""
    value = getattr(fit._specification, option)
    if not value or (value == "regressed" and not fit._built.model.law.ends.has_masses):
        return ""
    return f"{option} {value}" if option in (end.option for end in End) else str(value)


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
    """Tell what a fit's scores are probabilities or densities of."""
    response = fit._built.response
    if response.low is None or response.high is None:
        has_masses = fit._built.model.law.ends.has_masses
        return "a density with masses at the ends" if has_masses else "a density"
    if response.resolution is not None:
        return f"cells of {response.resolution:g}"
    return _Intervals(response.low.tobytes(), response.high.tobytes())


def _pointwise(fit: Regression, resolution: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Compute the elpd and the Pareto k of each row that has a weight.

    A row is left out as it was fitted, and scored by its cell. Of a row that counts as several
    copies, one copy is left out.
    """
    built = fit._built
    posterior = fit._posterior
    weights = built.response.weights
    as_fitted = resolution in (None, built.response.resolution)
    most = max(_FEWEST_DRAWS, arviz.MAX_POINTWISE // len(built.table))
    rows = np.flatnonzero(weights)
    one_copy = replace(built.response, weights=np.ones(len(weights)))
    if fit._specification.is_fractional:
        leverage = np.array(fit._facts["leverage"])
        scored = one_copy if resolution is None else one_copy.rounded(resolution)
        elpd = left_out.elpd(built, posterior.at_most(_RESCORED_DRAWS), leverage, scored, rows)
        return elpd, leverage[rows]  # in a linear model, the Pareto k is the leverage
    if not as_fitted or len(posterior) > most:
        posterior = posterior.at_most(min(most, _RESCORED_DRAWS))
    elif (weights == 1).all():
        return arviz.loo(fit.idata)
    scores = fitted = posterior.log_likelihood(built.designs, one_copy, rows)
    if resolution is not None and not as_fitted:
        scores = posterior.log_likelihood(built.designs, one_copy.rounded(resolution), rows)
    log_weights, k = arviz.smoothed_weights(-np.minimum(weights[rows], 1) * fitted)
    return np.asarray(logsumexp(log_weights + scores, axis=0)), k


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
        resolution: score every fit by the probability of y ± resolution / 2, on the scale of 0 to
            1. A mass and a density cannot be ranked, so fits that differ in `ends` need it.

    Returns:
        For each fit: `elpd` and its `se`, the `difference` from the best fit and its se, and in
        `high_k` the number of rows whose Pareto k is above 0.7. A weight of 2 counts as two rows,
        unless all fits are fractional.

    Raises:
        ValueError: if the fits are of different responses, or score them in different ways.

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
        scored = " and ".join(sorted(map(str, measures)))
        raise ValueError(
            f"These fits score {scored}, which cannot be ranked together. "
            "Give the resolution that the data was recorded to, such as resolution=0.01, and all "
            "are scored by the probability of each row's cell."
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
