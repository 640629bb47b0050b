"""Effects on the response's scale, averaged over the data's rows."""

from typing import Any

import numpy as np
import pandas as pd

from ...data.tables import column_name, find_column
from ...messages import listing
from ..formula.encoding import Encoding
from ..model.model import Model
from ..model.specification import Built
from ..model.terms.gaussian_process import GaussianProcess
from ..model.terms.offset import Offset
from .posterior import Posterior


def interval_ends(prob: float) -> list[float]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    return [0.5 - prob / 2, 0.5 + prob / 2]


def summarise(draws: dict[Any, np.ndarray], prob: float) -> pd.DataFrame:
    ends = interval_ends(prob)
    rows = {name: [x.mean(), x.std(ddof=1), *np.quantile(x, ends)] for name, x in draws.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper"])


def _encodings(model: Model) -> list[Encoding]:
    return [term.encoding for term in model.terms if term.encoding and not isinstance(term, Offset)]


def covariates_of(model: Model) -> list[str]:
    return list(dict.fromkeys(name for encoding in _encodings(model) for name in encoding.columns))


def spatial_terms(model: Model) -> list[GaussianProcess]:
    return [t for t in model.terms if isinstance(t, GaussianProcess) and t.box.shape[1] == 2]


class Averager:
    """The mean response over some of the fit's rows, with covariates set to other values."""

    def __init__(self, built: Built, posterior: Posterior, most_rows: int) -> None:
        self.posterior, self.whole = posterior, built.table
        rows = np.sort(np.random.default_rng(0).permutation(len(built.table))[:most_rows])
        self.table, self.weights = built.table.iloc[rows], built.response.weights[rows]
        self.y = built.response.y.iloc[rows]
        self.covariates, encodings = covariates_of(built.model), _encodings(built.model)
        self.levels = {name: levels for e in encodings for name, levels in e.levels.items()}

    def known(self, covariate: str) -> str:
        """The covariate as the formula spells it."""
        if (found := column_name(pd.DataFrame(columns=self.covariates), covariate)) is None:
            raise ValueError(
                f"{covariate!r} is not among the covariates {listing(self.covariates)}."
            )
        return found

    def mean_at(self, changes: dict[str, Any]) -> np.ndarray:
        """One average for each draw."""
        return self.means_at([changes])[0]

    def means_at(self, settings: list[dict[str, Any]]) -> np.ndarray:
        tables = [
            self.table.assign(**{column_name(self.table, k): v for k, v in s.items()})
            for s in settings
        ]
        means = self.posterior.means(pd.concat(tables)).reshape(
            len(self.posterior), len(tables), -1
        )
        return np.average(means, axis=-1, weights=self.weights).T

    def marginal_effects(self, covariate: str) -> dict[str, np.ndarray]:
        """The slope, or for a factor each level less the first."""
        if covariate in self.levels:
            first, *others = self.levels[covariate]
            base = self.mean_at({covariate: first})
            return {f"{covariate}[T.{x}]": self.mean_at({covariate: x}) - base for x in others}
        whole, column = (find_column(table, covariate) for table in (self.whole, self.table))
        if whole.dtype.kind not in "iuf":
            return {}
        # The steps stay within the data, beyond which a spline or a logarithm may have no value.
        step, x = 1e-5 * (float(whole.max()) - float(whole.min())), column.to_numpy(float)
        below, above = (np.clip(x + side * step, whole.min(), whole.max()) for side in (-1, 1))
        name = column_name(self.table, covariate)
        low, high = (self.posterior.means(self.table.assign(**{name: at})) for at in (below, above))
        return {covariate: np.average((high - low) / (above - below), axis=1, weights=self.weights)}

    def grid(self, covariate: str, count: int) -> Any:
        column = find_column(self.whole, covariate)
        if covariate in self.levels:
            return self.levels[covariate]
        return pd.Index(pd.Series([column.min(), column.max()]).quantile(np.linspace(0, 1, count)))
