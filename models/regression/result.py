"""A fitted regression, and the comparison of several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..inference import arviz
from ..messages import listing, progress_bar, warn_of_fit
from . import links, pictures
from .design import Design, as_table
from .families import Response, Sample


def linear_predictor(x: np.ndarray, codes: np.ndarray | None, sample: Sample) -> np.ndarray:
    fixed = sample["coefficients"] @ x.T
    return fixed if codes is None else fixed + sample["group_effects"][:, codes]


@dataclass(frozen=True)
class Regression:
    """What `regress` returns.

    Attributes:
        idata: ArviZ data. Its posterior holds `coefficients`, the family's `dispersion`,
            `order` or `precision`, and any `group_sd` and `group_effects`.

    >>> from cb_models.regression import regress
    >>> data = {"y": [0.0, 0.2, 0.3, 0.6, 0.7, 1.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> fit = regress("y ~ x", data, family="cb", chains=2, draws=200, progress=False)
    >>> list(fit.predict({"x": [2.5]}).columns)
    ['mean', 'mean_lower', 'mean_upper', 'lower', 'upper']
    """

    idata: Any
    _design: Design
    _response: Response

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each coefficient, the dispersion and the groups' sd, with a central interval."""
        others = sorted(set(self.idata.posterior.data_vars) - {"coefficients", "group_effects"})
        table = arviz.summary(self.idata, ["coefficients", *others], prob)
        return table.set_axis([*self._design.terms, *map(self._design.label, others)])

    def predict(
        self, new_data: Any, prob: float = 0.9, *, new_groups: bool = False, seed: int = 0
    ) -> pd.DataFrame:
        """For each row: the mean with its interval, and `lower` and `upper` for a new value.

        With `new_groups`, each row belongs to a new group, and needs no group column.
        """
        if not 0 < prob < 1:
            raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
        table, grouped = as_table(new_data), self._design.group is not None
        x = self._design.encoding.matrix(table)
        codes = self._design.group_codes(table) if grouped and not new_groups else None
        posterior = self.idata.posterior.data_vars
        sample = {k: v.values.reshape(-1, *v.shape[2:]) for k, v in posterior.items()}
        ends, parts = [0.5 - prob / 2, 0.5 + prob / 2], []
        new_effects = np.random.default_rng([seed, 1]).normal(size=len(sample["coefficients"]))
        for rows in progress_bar(np.array_split(np.arange(len(x)), len(x) // 32 + 1), "predicting"):
            predictor = linear_predictor(x[rows], None if codes is None else codes[rows], sample)
            if grouped and new_groups:
                predictor += (sample["group_sd"] * new_effects)[:, None]
            mean = links.mean(self._response.link, predictor)
            value = self._response.draw_alike(predictor, sample, seed)
            parts.append(
                [mean.mean(axis=0), *np.quantile(mean, ends, 0), *np.quantile(value, ends, 0)]
            )
        names = ["mean", "mean_lower", "mean_upper", "lower", "upper"]
        return pd.DataFrame(np.hstack(parts).T, table.index, names)

    def plot_effect(self, covariate: str, prob: float = 0.9) -> Figure:
        """The response along one covariate, with the others at their median or commonest level."""
        design = self._design
        if covariate not in design.covariates:
            raise ValueError(
                f"{covariate!r} is not among the covariates {listing(design.covariates)}."
            )
        column, levels = design.covariates[covariate], design.encoding.levels
        factor = covariate in levels
        grid = (
            levels[covariate]
            if factor
            else pd.Series([column.min(), column.max()]).quantile(np.linspace(0, 1, 50)).to_numpy()
        )
        typical = {
            name: values.mode().iloc[0] if name in levels else values.median()
            for name, values in design.covariates.drop(columns=covariate).items()
        }
        predicted = self.predict(typical | {covariate: grid}, prob, new_groups=True)
        return pictures.effect(predicted.set_axis(grid), column, design.y, factor, prob, typical)

    def plot_check(self) -> Figure:
        """The data beside data sets drawn from the fit."""
        return pictures.check(self._design.y, self.idata.posterior_predictive["y"].values)


def compare(fits: Iterable[Regression] | Mapping[str, Regression]) -> pd.DataFrame:
    """Rank fits of one response by leave-one-out elpd, best first.

    `difference` is from the best fit. `high_k` counts rows whose Pareto k is above 0.7.

    >>> from cb_models.regression import regress
    >>> data = {"y": [0.0, 0.2, 0.3, 0.6, 0.7, 1.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> fits = {f: regress(f, data, "cb", chains=2, draws=200) for f in ("y ~ 1", "y ~ x")}
    >>> compare(fits).index[0]
    'y ~ x'
    """
    if not isinstance(fits, Mapping):
        listed = list(fits)
        facts = pd.DataFrame(
            [fit.idata.attrs for fit in listed], columns=["family", "link", "formula"]
        )
        telling = facts.loc[:, (facts.nunique() > 1) | (facts.columns == "family")]
        fits = dict(zip(telling.apply(", ".join, axis=1), listed, strict=True))
        if len(fits) < len(listed):
            raise ValueError("Some fits share family, link and formula: name them, in a dict.")
    responses = [fit._design.y.to_numpy() for fit in fits.values()]
    if not responses or not all(np.array_equal(y, responses[0]) for y in responses):
        raise ValueError("LOO compares fits of the same response, row for row.")

    results = {name: arviz.loo(fit.idata) for name, fit in fits.items()}
    pointwise = pd.DataFrame({name: elpd for name, (elpd, _) in results.items()})
    gaps = pointwise.sub(pointwise[pointwise.sum().idxmax()], axis=0)
    root = len(pointwise) ** 0.5
    table = pd.DataFrame(
        {
            "elpd": pointwise.sum(),
            "se": root * pointwise.std(ddof=0),
            "difference": gaps.sum(),
            "difference_se": root * gaps.std(ddof=0),
            "high_k": {name: int((k > 0.7).sum()) for name, (_, k) in results.items()},
        }
    )
    if table.high_k.any():
        warn_of_fit("Some rows have a Pareto k above 0.7 (see high_k), so their elpd is uncertain.")
    return table.sort_values("elpd", ascending=False)
