"""`CBMixture`, the scikit-learn estimator."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cb_ppl import core
from cb_ppl.core.logits import sigmoid

from ..data.checks import cbeta_prior
from ..inference.engines import FitOptions, choose_backend
from ..support.choices import MIXTURE_METHODS
from ..support.files import read_versioned, write_json
from ..support.messages import listing, one_of, progress_bar, warn_of_fit
from ..support.threads import ignoring, in_turn, keeping_filters
from . import criticism, em
from .families import BERNOULLI, FAMILIES
from .families.base import Family, Total, of_components
from .rows import Rows, is_dask_array, is_dask_frame, row_weights
from .sources import rows_of

COMPARISONS = ("bernoulli", "bernoulli-corrected")
FORMAT = "cb-ppl mixture"
VERSION = max(family.format_version for family in FAMILIES.values())
"""The newest that can be read. A file is written in its own family's version."""
MAX_DRAWN_VALUES = 2**28
"""The most numbers in the posterior draws of the logits."""


@keeping_filters
class CBMixture(DensityMixin, BaseEstimator):
    """A mixture of continuous Bernoullis or their relatives, used like `GaussianMixture`.

    NaN cells count as missing. Components are ordered by weight.

    Args:
        n_components: K.
        method: `em`; or `svi` or `nuts`, which start from EM's fit and also set `idata_`.
        backend: `numpyro` or `pyro`, for `svi` and `nuts`; the first installed by default.
        max_logit: a cap on the logits. The default only keeps columns of all 0 or all 1 finite.
        n_init: starts from k-means; the best fit is kept.
        max_iter, tol: EM stops when the mean log likelihood gains less than `tol`.
        likelihood: `cb`; `cb-inflated`, with masses at 0 and 1; `cobin`, for tight clusters
            inside (0, 1); `beta`, with a precision for each component and column; or for the
            paper's comparison `bernoulli` or `bernoulli-corrected`.
        prior: (α, β, ν) of each logit's C-Beta, for `svi` and `nuts`.
        batch_size, steps: SVI's rows in a step, and its steps.
        chains, warmup, draws: NUTS's effort. SVI gives as many independent draws.
        warm_start: go on from the last fit, in place of `n_init` new starts.

    Attributes:
        weights_, logits_, means_: the fit; after `svi` or `nuts`, from the posterior mean.
        zero_logits_, one_logits_: for `cb-inflated`, each end's log odds against the inside.
        orders_: for `cobin`, each column's order.
        log_precisions_: for `beta`, log(a + b). Its `logits_` are the logits of the means.
        converged_: whether EM converged or, after `svi` or `nuts`, the diagnostics are good.
        objectives_: EM's mean log likelihood at each iteration.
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
        max_logit: float = 1000.0,
        n_init: int = 10,
        random_state: Any = None,
        *,
        max_iter: int = 500,
        tol: float = 1e-4,
        likelihood: str = "cb",
        prior: tuple[float, float, float] = (0.01, 0.01, 0.0),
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
            self._family.check_values(data, self._columns)
            criticism.warn_of_columns_without_values(data, self._columns)
            self.backend_ = "numpy" if self.method == "em" else choose_backend(self.backend)
            rng = self._rng()
            summary = data.total(self._family.summarise)
            self._fit_em(data, summary, earlier, rng)
            if self.method != "em":
                self._fit_posterior(X, data, rng)
            self._criticise(data, summary)
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        """scikit-learn takes any attribute that ends in an underscore as the sign of a fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    @property
    def _family(self) -> Family:
        """The family that scores. The paper's comparisons are scored as CBs."""
        return FAMILIES.get(self.likelihood, FAMILIES["cb"])

    @property
    def _columns(self) -> np.ndarray:
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))

    def _warm_state(self, earlier: em.State, family: Family) -> em.State:
        has_shape = earlier.parameters["logits"].shape == (self.n_components, self.n_features_in_)
        if not has_shape or set(earlier.parameters) != set(family.names):
            raise ValueError("warm_start needs the last fit's components, columns and likelihood.")
        return em.State(earlier.weights, family.start_near(earlier.parameters))

    def _fit_em(
        self, data: Rows, summary: Total, earlier: em.State | None, rng: np.random.RandomState
    ) -> None:
        family = FAMILIES.get(self.likelihood, BERNOULLI)
        problem = em.Problem(family, data, summary, self.max_logit)
        family.check(problem.summary, self._columns)
        if earlier is not None:
            earlier = self._warm_state(earlier, family)

        def attempt() -> em.Fit:
            # k-means warns of too few distinct rows; we report the empty components instead.
            with ignoring(ConvergenceWarning):
                start = earlier or problem.start(self.n_components, rng)
            return problem.run(start, self.max_iter, self.tol)

        starts = range(self.n_init if self.n_components > 1 and not earlier else 1)
        fits = (attempt() for _ in progress_bar(starts, "EM starts", self.progress))
        best = max(fits, key=lambda fit: fit.objectives[-1])
        weights, parameters = best.state
        if self.likelihood == "bernoulli-corrected":
            of_means = parameters["logits"]
            logits = core.inverse_mean(sigmoid(of_means), sigmoid(-of_means))
            parameters = {"logits": logits.clip(-self.max_logit, self.max_logit)}
        order = np.argsort(-weights, kind="stable")
        self._set(weights[order], of_components(parameters, order))
        self.objectives_ = np.array(best.objectives)
        self.n_iter_ = len(best.objectives)
        self.converged_ = best.converged
        if not best.converged:
            warn_of_fit(f"EM had not converged after {self.max_iter} iterations: raise max_iter.")

    @in_turn()
    def _fit_posterior(self, X: Any, data: Rows, rng: np.random.RandomState) -> None:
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
            prior=cbeta_prior(self.prior),
            batch_size=self.batch_size if in_batches else None,
            max_logit=self.max_logit,
            likelihood=self.likelihood,
        )
        means = self.idata_.posterior.mean(("chain", "draw"))
        latent = {name: means[name].values for name in self._family.latent}
        self._set(means["weights"].values, start.parameters | latent)

    def _set(self, weights: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        self.weights_ = weights
        self.means_ = self._family.means(parameters)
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
        data = rows_of(X, sample_weight)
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
        one_of("likelihood", self.likelihood, [*FAMILIES, *comparisons])
        for name in ("n_components", "n_init", "max_iter", "batch_size"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if not isinstance(self.max_logit, Real) or not 0 < self.max_logit < math.inf:
            raise ValueError(f"max_logit must be finite and above 0, not {self.max_logit!r}.")
        if self.n_components > rows:
            raise ValueError(f"There are more components ({self.n_components}) than rows ({rows}).")
        drawn = self.chains * self.draws * self.n_components * columns
        if self.method != "em" and drawn > MAX_DRAWN_VALUES:
            raise ValueError(
                f"The posterior would hold {drawn:,} numbers, over the limit of "
                f"{MAX_DRAWN_VALUES:,}. Ask for fewer draws, or use EM."
            )

    def _criticise(self, data: Rows, summary: Total) -> None:
        if self.method == "em":
            criticism.warn_of_empty(self.weights_ * len(data))
        else:  # a flat Dirichlet gives even an empty component the weight of one row
            criticism.warn_of_empty(self.weights_ * data.count - 1)
        criticism.warn_of_cap(self.logits_, self.max_logit, self._family.cap_advice)
        if self.likelihood in FAMILIES:
            criticism.warn_of_misfit(self._family, self._state(), data, summary, self._columns)

    def _each_row(self, X: Any, work: str) -> np.ndarray:
        """Apply the method of `Expectation` that has this name to all rows."""
        state = self._state()
        data = self._rows(X)
        self._family.check_values(data, self._columns)
        step = em.Expectation(self._family, state, data.has_missing)
        return data.each(getattr(step, work))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each component's probability for each row, of shape (rows, components)."""
        return self._each_row(X, "responsibilities")

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's most probable component."""
        return self._each_row(X, "labels")

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and give each row's most probable component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Give each row's log density. With `cb-inflated`, a 0 or a 1 adds its log probability."""
        return self._each_row(X, "log_probs")

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Give its sum over the rows, and their number."""
        scores = self.score_samples(X)
        weights = row_weights(sample_weight, len(scores))
        return float(scores[weights > 0] @ weights[weights > 0]), float(weights.sum())

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the mean log density of the rows."""
        total, rows = self._log_likelihood(X, sample_weight)
        return total / rows

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Give Akaike's information criterion; lower is better."""
        total, _ = self._log_likelihood(X, sample_weight)
        return -2 * total + 2 * self._free_parameters()

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Give the Bayesian information criterion; lower is better."""
        total, rows = self._log_likelihood(X, sample_weight)
        return -2 * total + math.log(rows) * self._free_parameters()

    def _free_parameters(self) -> int:
        weights, parameters = self._state()
        return len(weights) - 1 + sum(value.size for value in parameters.values())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw new rows, and give the component of each."""
        if n_samples < 1:
            raise ValueError(f"n_samples must be at least 1, not {n_samples}.")
        return em.sample_rows(self._family, self._state(), n_samples, self._rng())

    def save(self, path: str | Path) -> None:
        """Write the options and the fitted parameters as versioned JSON; `idata_` is left out."""
        weights, parameters = self._state()
        options = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        content = {
            "options": options,
            "columns": getattr(self, "feature_names_in_", np.array([])).tolist(),
            "backend": self.backend_,
            "converged": self.converged_,
            "objectives": self.objectives_.tolist(),
            "weights": weights.tolist(),
            **parameters,
        }
        version = self._family.format_version
        write_json(Path(path), {"format": FORMAT, "version": version, **content})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote. No stored code is run."""
        content = read_versioned(Path(path), FORMAT, VERSION)
        try:
            mixture = cls(**{**content["options"], "prior": tuple(content["options"]["prior"])})
            one_of("likelihood", mixture.likelihood, [*FAMILIES, *COMPARISONS])
            parameters = {name: np.array(content[name], float) for name in mixture._family.names}
            mixture._family.check_parameters(parameters)
            mixture._set(np.array(content["weights"], float), parameters)
            mixture.backend_ = content["backend"]
            mixture.converged_ = content["converged"]
            mixture.objectives_ = np.array(content["objectives"])
            mixture.n_iter_ = len(mixture.objectives_)
            _, mixture.n_features_in_ = mixture.logits_.shape
            if content["columns"]:
                mixture.feature_names_in_ = np.array(content["columns"], dtype=object)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}.") from error
        return mixture
