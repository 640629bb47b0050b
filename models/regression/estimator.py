"""`ProportionRegressor`, the scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..inference.engines import FitOptions
from .fit import fit
from .specification import Specification

_RESPONSE, _WEIGHTS = "(response)", "(weights)"


class ProportionRegressor(RegressorMixin, BaseEstimator):
    """`regress` by Laplace's method, for pipelines and cross-validation. It needs no back end.

    Args:
        family, link, dispersion, ends, resolution, priors: as for `regress`.
        formula: the right side of one. An array's columns are named x0, x1 and so on.
        random_state: the seed of the draws that predictions average over.

    Attributes:
        fit_: the `Regression`, with its summary, effects and intervals.
        coef_, intercept_: the coefficients' posterior means.

    >>> model = ProportionRegressor("beta").fit([[1], [2], [3], [4]], [0.2, 0.3, 0.6, 0.7])
    >>> model.predict([[2.5]]).round(1)
    array([0.4])
    """

    def __init__(
        self,
        family: str = "micobin",
        link: str = "logit",
        *,
        formula: str = ".",
        dispersion: str | None = None,
        ends: str | None = None,
        resolution: float | None = None,
        priors: Any = None,
        random_state: int = 0,
    ) -> None:
        self.family = family
        self.link = link
        self.formula = formula
        self.dispersion = dispersion
        self.ends = ends
        self.resolution = resolution
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to covariates of shape (rows, columns), and a response in [0, 1] of shape (rows,)."""
        self.__dict__.pop("fit_", None)
        table, y = _table(X), np.ravel(y)
        if len(y) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(y)} values.")
        given = {
            _RESPONSE: y,
            _WEIGHTS: 1.0 if sample_weight is None else np.asarray(sample_weight),
        }
        options = {
            k: v for k, v in self.get_params().items() if k not in ("formula", "random_state")
        }
        specification = Specification(
            f"`{_RESPONSE}` ~ {self.formula.lstrip('~ ')}",
            weights=_WEIGHTS,
            allow_collinear=self.priors != "flat",  # as one-hot columns are; the priors settle it
            **options,
        )
        fitting = FitOptions(chains=1, seed=self.random_state, progress=False)
        self.fit_ = fit(specification, table.assign(**given), "laplace", None, fitting)
        means = self.fit_._draws.posterior["coefficients"].mean(("chain", "draw")).to_series()
        self.intercept_ = float(means.get("Intercept", 0.0))
        self.coef_ = means.drop("Intercept", errors="ignore").to_numpy()
        self.n_features_in_ = table.shape[1]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean response, of shape (rows,)."""
        check_is_fitted(self, "fit_")
        if (table := _table(X)).shape[1] != self.n_features_in_:
            raise ValueError(f"X has {table.shape[1]} features, not {self.n_features_in_}.")
        law = self.fit_._built.model.law
        return self.fit_._posterior.over_rows(table, lambda _, x: law.mean(x).mean(axis=0))


def _table(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X):
        return X
    return pd.DataFrame(X.toarray() if hasattr(X, "toarray") else np.asarray(X)).add_prefix("x")
