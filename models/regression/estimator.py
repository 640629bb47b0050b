"""`ProportionRegressor`, the scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..inference.engines import FitOptions
from ..support.messages import warn_of_data
from .fit import fit, plan
from .predict import choose_groups, new_designs, predict_means
from .specification import as_table, foreign_columns

_RESPONSE, _WEIGHTS = "(response)", "(weights)"
"""The names under which y and the weights join X. The brackets set them apart from its own."""


class ProportionRegressor(RegressorMixin, BaseEstimator):
    """`regress` by Laplace's method, for pipelines and cross-validation. It needs no back end.

    Its pickle opens only in the version that wrote it; `fit_.save(folder)` lasts.

    Args:
        family, link, dispersion, ends, zeros, ones, resolution, priors: as for `regress`.
        formula: the right side of one. An array's columns are named x0, x1 and so on.
        random_state: the seed of the draws that predictions average over, a `RandomState` to take
            it from, or None for a new one in each fit.
        unseen: as for `Regression.predict`. Give `draw` where a fold holds whole groups out.

    Attributes:
        fit_: the `Regression`, with its summary, effects and intervals.
        coef_, intercept_: the estimates, or with priors the posterior means.
        feature_names_in_: the columns of a pandas, polars or pyarrow table, if all are strings.

    >>> model = ProportionRegressor().fit([[1], [2], [3], [4]], [0.2, 0.3, 0.5, 0.7])
    >>> model.predict([[2.5]]).round(1)
    array([0.4])
    """

    def __init__(
        self,
        family: str | None = None,
        link: str = "logit",
        *,
        formula: str = ".",
        dispersion: str | None = None,
        ends: str | None = None,
        resolution: float | None = None,
        priors: Any = None,
        random_state: int | np.random.RandomState | None = 0,
        unseen: str = "error",
        zeros: str | None = None,
        ones: str | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.formula = formula
        self.dispersion = dispersion
        self.ends = ends
        self.resolution = resolution
        self.priors = priors
        self.random_state = random_state
        self.unseen = unseen
        self.zeros = zeros
        self.ones = ones

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to covariates of shape (rows, columns), and a response in [0, 1] of shape (rows,)."""
        for name in ("fit_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        table = _table(X)
        y = np.ravel(y)
        if len(y) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(y)} values.")
        given = {
            _RESPONSE: y,
            _WEIGHTS: 1.0 if sample_weight is None else np.asarray(sample_weight),
        }
        own = "formula", "random_state", "unseen"
        options = {name: value for name, value in self.get_params().items() if name not in own}
        planned = plan(
            f"`{_RESPONSE}` ~ {self.formula.lstrip('~ ')}",
            table.assign(**given),
            method="laplace",
            backend=None,
            drop=False,
            weights=_WEIGHTS,
            allow_collinear=self.priors != "flat",  # as one-hot columns are; the priors settle it
            **options,
        )
        fitting = FitOptions(chains=1, seed=self._seed(), progress=False)
        self.fit_ = fit(planned, None, fitting)
        (best,) = self.fit_._posterior.best().sample["coefficients"]
        means = pd.Series(best, planned.built.model.fixed_terms[""].encoding.names)
        self.intercept_ = float(means.get("Intercept", 0.0))
        self.coef_ = means.drop("Intercept", errors="ignore").to_numpy()
        self.n_features_in_ = table.shape[1]
        if _has_names(X):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        if self.random_state is None:  # scikit-learn would advance NumPy's global generator
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's mean response, in the shape (rows,)."""
        check_is_fitted(self, "fit_")
        table = self._named_as_in_the_fit(X)
        posterior = self.fit_._posterior
        groups = choose_groups(groups=True, new_groups=False, unseen=self.unseen)
        return predict_means(posterior, new_designs(posterior.model, table, groups))

    def _named_as_in_the_fit(self, X: Any) -> pd.DataFrame:
        """Match columns by name where X and the fit both have names, and otherwise by position."""
        table = _table(X)
        count = self.n_features_in_
        if table.shape[1] != count:
            raise ValueError(
                f"X has {table.shape[1]} features, but ProportionRegressor is expecting {count} "
                "features as input."
            )
        was_named = hasattr(self, "feature_names_in_")
        names = self.feature_names_in_ if was_named else [f"x{i}" for i in range(count)]
        if was_named == _has_names(X) or set(table.columns) == set(names):
            return table
        # These are scikit-learn's words, which users' filters of warnings match.
        found = "does not have valid feature names" if was_named else "has feature names"
        fitted = "with" if was_named else "without"
        warn_of_data(
            f"X {found}, but ProportionRegressor was fitted {fitted} feature names. "
            "Its columns are taken in the fit's order."
        )
        return table.set_axis(names, axis=1).infer_objects()


def _has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return all(isinstance(name, str) for name in X)
    return bool(foreign_columns(X))


def _table(X: Any) -> pd.DataFrame:
    if _has_names(X):
        return as_table(X)
    dense = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    return pd.DataFrame(dense).add_prefix("x")
