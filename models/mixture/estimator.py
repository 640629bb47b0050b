"""`CBMixture`, the scikit-learn estimator."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cb_ppl import core
from cb_ppl.core.numerics import sigmoid

from ..data.checks import cbeta_prior
from ..inference.engines import FitOptions, choose_backend
from ..support.choices import MIXTURE_METHODS, check_held
from ..support.files import read_versioned, write_json
from ..support.messages import (
    as_trials,
    in_columns,
    listing,
    one_of,
    progress_bar,
    warn_of_data,
    warn_of_fit,
)
from ..support.state import in_turn
from . import em
from .families import FAMILIES, Bernoulli, Family, select_components
from .rows import MappedRows, Rows, Work, is_dask_array, is_dask_frame, row_weights
from .survey import Survey

COMPARISONS = ("bernoulli", "bernoulli-corrected")
_FORMAT = "cb-ppl mixture"
_VERSION = 4
_MAX_DRAWN_VALUES = 2**28
"""The most numbers in the posterior draws of the logits."""
_SUM_TOLERANCE = 1e-4
"""Stored weights may miss a sum of 1 by rounding."""


class CBMixture(DensityMixin, BaseEstimator):
    """A mixture of continuous Bernoullis or betas, used like `GaussianMixture`.

    NaN counts as missing, and is summed out. Components are ordered by weight.

    Exact 0s and 1s:

    - With inflation, EM adds 0.03% of the rows to each component as pseudo-observations of each
      kind that a column has: 0s, 1s and values inside. One stray pixel then cannot decide a row's
      component. A kind that the column lacks gets a probability near 10⁻¹³.
    - New rows may have a 0 or a 1 in a column that had none. Unless it chose `cb`, `auto` scores
      such a value halfway between that boundary and the nearest fitted value, and warns.
    - `beta` and `cobin` refuse to fit them, and `beta` refuses to score them. `MinMaxScaler` makes
      them, unless its `feature_range` lies inside (0, 1). It may also leave a maximum at 1 − 10⁻¹⁶,
      which is a far outlier for a beta, so round its output to 12 digits.

    Beta components:

    - One that sat on a rounded or repeated value would have an infinite density. So its sd is at
      least half the step between the column's values there, or a CB's sd if that is less. The steps
      come from a sample of up to 4,096 rows.
    - EM adds 0.0001 pseudo-observations, spread like the whole column, to each. That lowers a
      precision φ from n rows by a proportion of the order of 0.0001·φ / n.
    - EM computes in float64, and warns if a precision reaches its limit of 10¹⁰.

    SVI and NUTS leave some parameters at EM's values: cobin's orders, a logit at its cap, a
    precision that the data's step limits, a beta on a constant column, and the probability of a
    boundary that a column never reaches.

    Args:
        n_components: K.
        method: `em`; or `svi` or `nuts`, which start from EM's fit and also set `idata_`.
        backend: `numpyro` or `pyro`, for `svi` and `nuts`; the first installed by default.
        max_logit: a cap on the logits. By default it lies between 1,000 and 10¹², where only a
            column that is all 0 or all 1 within a component reaches it, with a warning. On sparse
            data such as MNIST, `cb` clusters better with 1,000, and inflation does better still.
        n_init: starts from k-means, of which the best fit is kept. From the sixth on, k-means sees
            standardised columns.
        max_iter, tol: EM stops when the mean log likelihood gains less than `tol`.
        likelihood: `auto` takes `cb` or `beta` by BIC; or, if the data has exact 0s or 1s,
            `cb-inflated` or `beta-inflated`. Or name one of those; `cobin`; or for the paper's
            comparison `bernoulli` or `bernoulli-corrected`.
        prior: (α, β, ν) of each logit's C-Beta, for `svi` and `nuts`. The default is weak at any
            scale. For other priors, use the `Mixture` of `.pyro` or `.numpyro`.
        batch_size, steps: SVI's rows in a step, and its steps.
        chains, warmup, draws: for NUTS. SVI returns `chains` × `draws` independent draws.
        warm_start: continue from the last fit, in place of `n_init` new starts. `auto` then keeps
            its CB or its beta, and adds inflation if the new data needs it.

    Attributes:
        likelihood_: the likelihood that was fitted.
        weights_, logits_, means_: the fit; after `svi` or `nuts`, from the posterior mean.
            `means_` includes any inflation.
        zero_logits_, one_logits_: with inflation, the log odds of 0 and of 1 against the inside.
        orders_: for `cobin`, each column's order.
        log_precisions_: for a beta, log(a + b). Its `logits_` are the logits of a / (a + b).
        n_parameters_: the count for `aic` and `bic`. It leaves out constant columns, and the
            probability of a boundary that a column never reaches.
        converged_: whether EM converged or, after `svi` or `nuts`, the diagnostics are good.
        objectives_: EM's mean log likelihood at each iteration, with any pseudo-observations.
        backend_: what ran the fit.
        idata_: ArviZ data with relabelled draws.

    >>> x = np.array([[0.0, 0.1], [0.1, 0.1], [0.2, 0.0], [0.9, 0.8], [0.9, 1.0]])
    >>> CBMixture(2, random_state=0).fit(x).predict([[0.05, np.nan], [1.0, 0.7]])
    array([0, 1])
    """

    def __init__(
        self,
        n_components: int = 1,
        method: str = "em",
        backend: str | None = None,
        max_logit: float | None = None,
        n_init: int = 10,
        random_state: Any = None,
        *,
        max_iter: int = 500,
        tol: float = 1e-4,
        likelihood: str = "auto",
        prior: tuple[float, float, float] | None = None,
        batch_size: int = 1024,
        steps: int = 1500,
        chains: int = 4,
        warmup: int = 500,
        draws: int = 500,
        progress: bool = True,
        warm_start: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.backend = backend
        self.max_logit = max_logit
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol
        self.likelihood = likelihood
        self.prior = prior
        self.batch_size = batch_size
        self.steps = steps
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.progress = progress
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _more_tags(self) -> dict[str, bool]:  # the same, for scikit-learn 1.5
        return {"allow_nan": True}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to values in [0, 1] of shape (rows, columns). A row of weight 2 counts twice.

        For EM, X may also be a memory-mapped array, or a Dask array or data frame.

        Returns:
            The estimator itself.

        Raises:
            ValueError: if a value lies outside [0, 1], or an option is bad.
        """
        earlier = self._state() if self.warm_start and hasattr(self, "weights_") else None
        self._forget()
        try:
            if self.method != "em" and is_dask_frame(X):
                X = X.compute()  # the posterior holds the data
            data = self._rows(X, sample_weight, reset=True)
            self._check_options(*data.shape)
            if self.method != "em" and (is_dask_array(X) or isinstance(X, Rows)):
                raise ValueError("A Dask array is fitted by EM alone. Compute it for SVI or NUTS.")
            survey = Survey(data, self.max_logit)
            if (empty := survey.columns.counts.sum(axis=0) == 0).any():
                warn_of_data(
                    f"The columns {listing(self._columns[empty])} have no value in any row that "
                    "counts, so their means of about 0.5 say nothing of the data. Remove them."
                )
            self.backend_ = "numpy" if self.method == "em" else choose_backend(self.backend)
            rng = self._rng()
            self._fit_em(data, survey, earlier, rng)
            if self.method != "em":
                self._fit_posterior(X, data, survey, rng)
            self._warn_of_fit(data, survey)
        except BaseException:
            self._forget()
            raise
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each component's probability for each row, of shape (rows, components)."""
        return self._each_row(X, "responsibilities")

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable component."""
        return self._each_row(X, "labels")

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return each row's most probable component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log density. With inflation, a 0 or a 1 adds its log probability."""
        return self._each_row(X, "log_probs")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log density of the rows."""
        total, rows = self._log_likelihood(X, sample_weight)
        return total / rows

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion; lower is better. Compare it as `bic` says."""
        total, _ = self._log_likelihood(X, sample_weight)
        return -2 * total + 2 * self.n_parameters_

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better.

        Compare it only between fits to the same data, with the same scaling and rounding. If the
        data has exact 0s or 1s, do not compare `cb` with an inflated likelihood: one gives them a
        density, and the other a probability.
        """
        return em.bic(*self._log_likelihood(X, sample_weight), self.n_parameters_)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return new rows, and the component of each."""
        if n_samples < 1:
            raise ValueError(f"n_samples must be at least 1, not {n_samples}.")
        state = self._state()
        check_held("The sample", int(n_samples) * (self.n_features_in_ + 1), "Draw it in parts.")
        return em.sample_rows(self._family, state, n_samples, self._rng())

    def save(self, path: str | Path) -> None:
        """Write the options and the fitted parameters as versioned JSON; `idata_` is left out."""
        weights, parameters = self._state()
        options = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        content = {
            "options": options,
            "columns": getattr(self, "feature_names_in_", np.array([])).tolist(),
            "likelihood": self.likelihood_,
            "n_parameters": self.n_parameters_,
            "stand_ins": self._stand_ins_,
            "backend": self.backend_,
            "converged": self.converged_,
            "objectives": self.objectives_.tolist(),
            "weights": weights.tolist(),
            **parameters,
        }
        write_json(Path(path), {"format": _FORMAT, "version": _VERSION, **content})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote. No stored code is run."""
        content = read_versioned(Path(path), _FORMAT, _VERSION)
        try:
            options = content["options"]
            mixture = cls(**options | {"prior": options["prior"] and tuple(options["prior"])})
            mixture.likelihood_ = content.get("likelihood", options["likelihood"])
            one_of("likelihood", mixture.likelihood_, [*FAMILIES, *COMPARISONS])
            parameters = {name: np.array(content[name], float) for name in mixture._family.names}
            weights = np.array(content["weights"], float)
            mixture._family.check_parameters(parameters)
            _check_stored(mixture._family, em.State(weights, parameters), content["columns"])
            mixture._set(weights, parameters)
            mixture.backend_ = content["backend"]
            mixture.converged_ = content["converged"]
            mixture.objectives_ = np.array(content["objectives"])
            mixture.n_iter_ = len(mixture.objectives_)
            _, mixture.n_features_in_ = mixture.logits_.shape
            every = len(mixture.weights_) - 1 + sum(value.size for value in parameters.values())
            mixture.n_parameters_ = int(content.get("n_parameters", every))
            mixture._stand_ins_ = None
            if stand_ins := content.get("stand_ins"):
                mixture._stand_ins_ = np.array(stand_ins, float).reshape(2, mixture.n_features_in_)
            if content["columns"]:
                mixture.feature_names_in_ = np.array(content["columns"], dtype=object)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}.") from error
        return mixture

    def _forget(self) -> None:
        """scikit-learn takes any attribute that ends in an underscore as the sign of a fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    @property
    def _family(self) -> Family:
        """The family that scores. The paper's comparisons are scored as CBs."""
        return FAMILIES.get(self.likelihood_, FAMILIES["cb"])

    @property
    def _columns(self) -> np.ndarray:
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))

    def _candidates(self, survey: Survey, earlier: em.State | None) -> list[str]:
        """Name the likelihoods to fit. A warm start keeps its own, but may gain inflation."""
        if self.likelihood != "auto":
            return [self.likelihood]
        known = earlier.parameters if earlier else {}
        suffix = "-inflated" if survey.columns.has_boundary_values or "zero_logits" in known else ""
        if earlier:
            return [("beta" if "log_precisions" in known else "cb") + suffix]
        has_spread = (survey.columns.smallest < survey.columns.largest).any()  # for a beta to learn
        return ["cb" + suffix, "beta" + suffix] if has_spread else ["cb" + suffix]

    def _warm_state(self, earlier: em.State, family: Family) -> em.State:
        has_shape = earlier.parameters["logits"].shape == (self.n_components, self.n_features_in_)
        if has_shape and set(earlier.parameters) <= set(family.names):
            parameters = family.warm_start(earlier.parameters)
            if set(parameters) == set(family.names):
                return em.State(earlier.weights, parameters)
        raise ValueError("warm_start needs the last fit's components, columns and likelihood.")

    def _problem(self, likelihood: str, data: Rows, survey: Survey) -> em.Problem:
        family = FAMILIES.get(likelihood, Bernoulli())
        family.check_values(data, self._columns)
        problem = em.Problem(family, data, survey)
        family.check_summary(problem.summary, self._columns)
        return problem

    def _starts(
        self,
        problems: list[em.Problem],
        data: Rows,
        earlier: em.State | None,
        rng: np.random.RandomState,
    ) -> Iterator[list[em.State]]:
        """Yield a start for each problem. They share each run of k-means."""
        if earlier:
            yield [self._warm_state(earlier, problem.family) for problem in problems]
            return
        attempts = range(self.n_init if self.n_components > 1 else 1)
        for attempt in progress_bar(attempts, "EM starts", self.progress):
            clusters = em.Clusters.of(data, self.n_components, attempt, rng)
            starts = [problem.start(self.n_components, clusters) for problem in problems]
            del clusters  # or two samples would be in memory at once
            yield starts

    def _fit_em(
        self, data: Rows, survey: Survey, earlier: em.State | None, rng: np.random.RandomState
    ) -> None:
        problems = {
            name: self._problem(name, data, survey) for name in self._candidates(survey, earlier)
        }
        fits: dict[str, em.Fit] = {}
        for starts in self._starts(list(problems.values()), data, earlier, rng):
            for name, start in zip(problems, starts, strict=True):
                fit = problems[name].run(start, self.max_iter, self.tol)
                fits[name] = max(fits.get(name, fit), fit, key=lambda fit: fit.objectives[-1])
        self.likelihood_ = self.likelihood
        self._stand_ins_ = None
        if self.likelihood == "auto":
            self.likelihood_ = min(fits, key=lambda name: problems[name].bic(fits[name].state))
            if self.likelihood_ != "cb":  # which has a density at 0 and 1
                self._stand_ins_ = survey.columns.stand_ins()
        best = fits[self.likelihood_]
        self.n_parameters_ = problems[self.likelihood_].count_parameters(best.state)
        weights, parameters = best.state
        if self.likelihood == "bernoulli-corrected":
            of_means = parameters["logits"]
            logits = core.inverse_mean(sigmoid(of_means), sigmoid(-of_means))
            parameters = {"logits": logits.clip(-survey.max_logit, survey.max_logit)}
        order = np.argsort(-weights, kind="stable")
        self._set(weights[order], select_components(parameters, order))
        self.objectives_ = np.array(best.objectives)
        self.n_iter_ = len(best.objectives)
        self.converged_ = best.converged
        if not best.converged:
            warn_of_fit(f"EM had not converged after {self.max_iter} iterations: raise max_iter.")

    @in_turn()
    def _fit_posterior(
        self, X: Any, data: Rows, survey: Survey, rng: np.random.RandomState
    ) -> None:
        from .posterior import infer

        seed = int(rng.randint(2**31))
        start = self._state()
        fitting = FitOptions(self.chains, self.warmup, self.draws, self.steps, seed, self.progress)
        labels = X.axes if hasattr(X, "axes") else map(np.arange, data.shape)
        in_batches = self.method == "svi" and self.batch_size < len(data)
        self.idata_, self.converged_ = infer(
            data,
            start,
            self.method,
            self.backend_,
            fitting,
            dict(zip(("row", "column"), labels, strict=True)),
            prior=None if self.prior is None else cbeta_prior(self.prior),
            fixed=self._family.fixed(start.parameters, survey),
            batch_size=self.batch_size if in_batches else None,
            max_logit=self.max_logit,
            likelihood=self.likelihood_,
        )
        means = self.idata_.posterior.mean(("chain", "draw"))
        latent = {name: means[name].values for name in self._family.latent}
        self._set(means["weights"].values, start.parameters | latent)

    def _set(self, weights: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        self.weights_ = weights
        self.means_ = self._family.distribution(parameters).mean
        self.logits_ = parameters["logits"]
        self._names_ = tuple(parameters)
        for name, value in parameters.items():
            setattr(self, f"{name}_", value)

    def _state(self) -> em.State:
        check_is_fitted(self, "weights_")
        return em.State(self.weights_, {name: getattr(self, f"{name}_") for name in self._names_})

    def _rng(self) -> np.random.RandomState:
        # None would otherwise mean NumPy's global generator, and advance it.
        fresh = self.random_state is None
        return np.random.RandomState() if fresh else check_random_state(self.random_state)

    def _rows(self, X: Any, sample_weight: Any = None, reset: bool = False) -> Rows:
        """Check the data. Note its columns for a fit (`reset`), or compare them with the fit's."""
        data = _as_rows(X, sample_weight)
        names = list(getattr(X, "columns", ()))
        names = names if all(isinstance(name, str) for name in names) else []
        if reset:
            self.n_features_in_ = data.shape[1]
            if names:
                self.feature_names_in_ = np.array(names, dtype=object)
        elif names and names != list(getattr(self, "feature_names_in_", names)):
            raise ValueError(
                f"The feature names must be the fit's, in order: {listing(self._columns)}."
            )
        elif data.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {data.shape[1]} features, but CBMixture is expecting "
                f"{self.n_features_in_} features as input."
            )
        return data

    def _check_options(self, rows: int, columns: int) -> None:
        one_of("method", self.method, MIXTURE_METHODS)
        comparisons = COMPARISONS if self.method == "em" else ()
        one_of("likelihood", self.likelihood, ["auto", *FAMILIES, *comparisons])
        for name in ("n_components", "n_init", "max_iter", "batch_size"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        cap = self.max_logit
        if cap is not None and not (isinstance(cap, Real) and 0 < cap < math.inf):
            raise ValueError(f"max_logit must be finite and above 0, not {self.max_logit!r}.")
        _check_components(self.n_components, rows)
        drawn = self.chains * self.draws * self.n_components * columns
        if self.method != "em":
            FitOptions(self.chains, self.warmup, self.draws, self.steps)  # it checks them
            if self.prior is not None:
                cbeta_prior(self.prior)
            check_held("The posterior", drawn, "Ask for fewer draws, or use EM.", _MAX_DRAWN_VALUES)

    def _warn_of_fit(self, data: Rows, survey: Survey) -> None:
        # A flat Dirichlet gives even an empty component the weight of one row.
        rows = self.weights_ * len(data) if self.method == "em" else self.weights_ * data.count - 1
        if len(empty := np.flatnonzero(rows < 0.5)):
            warn_of_fit(f"The components {listing(empty)} are empty: try fewer.")
        sizes = np.abs(self.logits_)
        capped = sizes >= survey.max_logit * (1 - 1e-9)  # a mean of draws at the cap is rounded
        if capped.any():
            warn_of_fit(
                f"{capped.sum()} of {sizes.size} logits sit at the cap of "
                f"{sizes[capped].min():g}, so scores depend on it."
            )
        self._family.warn_of_limits(self._state().parameters, self._columns)

    def _each_row(self, X: Any, method: str) -> np.ndarray:
        """Apply the method of `Expectation` that has this name to all rows."""
        state = self._state()
        data = self._rows(X)
        work = getattr(em.Expectation(self._family, state, data.has_missing), method)
        if self._stand_ins_ is None:
            self._family.check_values(data, self._columns)
        elif (unseen := data.total(partial(_count_replaced, self._stand_ins_)) > 0).any():
            warn_of_data(
                f"The fit saw no such exact 0s or 1s{in_columns(unseen, self._columns)}, so they "
                "are scored halfway between that boundary and the nearest value that it saw."
            )
            work = partial(_on_replaced, work, self._stand_ins_)
        return data.each(work)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Return its weighted sum over the rows, and the sum of the weights."""
        scores = self.score_samples(X)
        weights = row_weights(sample_weight, len(scores))
        return float(scores[weights > 0] @ weights[weights > 0]), float(weights.sum())


def choose_components(mixture: CBMixture, x: Any, counts: range) -> pd.Series:
    """Return the BIC of a fit by EM for each number of components; the lowest is the best."""
    _check_components(counts[-1], len(x))
    # Too many components are tried on purpose. The chosen fit gives its own warnings.
    with as_trials():
        bic = {
            count: clone(mixture).set_params(n_components=count, method="em").fit(x).bic(x)
            for count in progress_bar(counts, "components")
        }
    return pd.Series(bic, name="bic").rename_axis("components")


def _check_components(components: int, rows: int) -> None:
    if components > rows:
        raise ValueError(f"There are more components ({components}) than rows ({rows}).")


def _as_rows(x: Any, weights: Any) -> Rows:
    if isinstance(x, Rows):
        return x
    if is_dask_array(x) or is_dask_frame(x):
        from .dask import DaskRows  # only now is Dask needed

        return DaskRows(x, weights)
    if isinstance(x, np.memmap) and x.ndim == 2 and x.size and x.dtype.kind in "fiub":
        return MappedRows(x, weights)
    return Rows(x, weights)


def _replaced(stand_ins: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Put each column's stand-ins in place of its 0s and its 1s."""
    return np.select([x == 0, x == 1], list(stand_ins), x)


def _count_replaced(stand_ins: np.ndarray, x: np.ndarray, _: np.ndarray) -> np.ndarray:
    return (np.abs(_replaced(stand_ins, x) - x) > 0).sum(axis=0)


def _on_replaced(work: Work, stand_ins: np.ndarray, x: np.ndarray, weights: np.ndarray) -> Any:
    return work(_replaced(stand_ins, x), weights)


def _check_stored(family: Family, state: em.State, names: list[str]) -> None:
    weights, parameters = state
    if weights.ndim != 1 or not (weights.min() >= 0 and abs(weights.sum() - 1) < _SUM_TOLERANCE):
        raise ValueError(f"The weights must be at least 0 and add up to 1, not {weights}.")
    components, columns = shape = parameters["logits"].shape
    if components != len(weights):
        raise ValueError("The logits must have one row for each weight.")
    if names and len(names) != columns:
        raise ValueError(f"There are {columns} columns, but {len(names)} names.")
    for name, value in parameters.items():
        expected = shape if name in family.latent else (columns,)
        if value.shape != expected:
            raise ValueError(f"The {name} must have the shape {expected}, not {value.shape}.")
        if not np.isfinite(value).all():
            raise ValueError(f"The {name} must be finite.")
