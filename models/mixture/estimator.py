"""`CBMixture`, the scikit-learn estimator."""

import math
import warnings
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cb_ppl import core
from cb_ppl.core.logits import sigmoid

from ..data.checks import cbeta_prior, unit_values
from ..files import read_versioned, write_json
from ..inference import spread
from ..inference.engines import Effort, choose_backend
from ..messages import listing, one_of, progress_bar, warn_of_fit
from ..threads import in_turn
from . import em

METHODS = ("em", "svi", "nuts")
LIKELIHOODS = ("cb", "bernoulli", "bernoulli-corrected")
FORMAT, VERSION = "cb-ppl mixture", 1
MAX_DRAWN_VALUES = 2**28
"""The most numbers in the posterior draws of the logits."""


class CBMixture(DensityMixin, BaseEstimator):
    """A mixture of products of continuous Bernoullis, used like `GaussianMixture`.

    NaN cells count as missing. Components are ordered by weight.

    Args:
        n_components: K.
        method: `em`; or `svi` or `nuts`, which start from EM's fit and also set `idata_`.
        backend: `numpyro` or `pyro`, for `svi` and `nuts`; the first installed by default.
        max_logit: a cap on |logit|. The default only keeps columns of all 0 or all 1 finite.
            To cluster sparse images, try 9.21.
        n_init: starts from k-means; the best fit is kept.
        max_iter, tol: EM stops when the mean log likelihood gains less than `tol`.
        likelihood: `cb`; or for the paper's comparison `bernoulli` or `bernoulli-corrected`.
        prior: (α, β, ν) of each logit's C-Beta, for `svi` and `nuts`.
        batch_size, steps: SVI's rows in a step, and its steps.
        chains, warmup, draws: NUTS's effort. SVI gives as many independent draws.

    Attributes:
        weights_, logits_, means_: the fit; after `svi` or `nuts`, from the posterior mean.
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to rows of values in [0, 1]."""
        self._forget()
        try:
            x = self._rows(X, reset=True)
            self._check_options(*x.shape)
            self.backend_ = "numpy" if self.method == "em" else choose_backend(self.backend)
            rng = self._rng()
            self._fit_em(x, rng)
            if self.method != "em":
                self._fit_posterior(X, x, rng)
            self._report(x)
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        """scikit-learn takes any attribute that ends in an underscore as the sign of a fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _fit_em(self, x: np.ndarray, rng: np.random.RandomState) -> None:
        family = em.CB if self.likelihood == "cb" else em.BERNOULLI

        def attempt() -> em.Fit:
            # k-means warns of too few distinct rows; we report the empty components instead.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                start = em.start(x, self.n_components, family, self.max_logit, rng)
            return em.run(x, start, family, self.max_logit, self.max_iter, self.tol)

        starts = range(self.n_init if self.n_components > 1 else 1)
        fits = (attempt() for _ in progress_bar(starts, "EM starts", self.progress))
        (weights, logits), objectives, converged = max(fits, key=lambda fit: fit.objectives[-1])
        if self.likelihood == "bernoulli-corrected":
            logits = core.inverse_mean(sigmoid(logits), sigmoid(-logits))
        order = np.argsort(-weights, kind="stable")
        self._set(weights[order], logits[order].clip(-self.max_logit, self.max_logit))
        self.objectives_, self.n_iter_ = np.array(objectives), len(objectives)
        self.converged_ = converged
        if not converged:
            warn_of_fit(f"EM had not converged after {self.max_iter} iterations: raise max_iter.")

    @in_turn()
    def _fit_posterior(self, X: Any, x: np.ndarray, rng: np.random.RandomState) -> None:
        from .posterior import infer

        seed = int(rng.randint(2**31))
        effort = Effort(self.chains, self.warmup, self.draws, self.steps, seed, self.progress)
        labels = X.axes if hasattr(X, "columns") else map(np.arange, x.shape)
        self.idata_, self.converged_ = infer(
            x,
            self._state(),
            self.method,
            self.backend_,
            effort,
            dict(zip(("row", "column"), labels, strict=True)),
            prior=cbeta_prior(self.prior),
            batch_size=self.batch_size
            if self.method == "svi" and self.batch_size < len(x)
            else None,
            max_logit=self.max_logit,
        )
        posterior = self.idata_.posterior
        self._set(*(posterior[name].values.mean(axis=(0, 1)) for name in ("weights", "logits")))

    def _set(self, weights: np.ndarray, logits: np.ndarray) -> None:
        self.weights_, self.logits_, self.means_ = weights, logits, core.mean(logits)

    def _state(self) -> em.State:
        check_is_fitted(self, "weights_")
        return em.State(self.weights_, self.logits_)

    def _rng(self) -> np.random.RandomState:
        # None would otherwise mean NumPy's global generator, and advance it.
        fresh = self.random_state is None
        return np.random.RandomState() if fresh else check_random_state(self.random_state)

    def _rows(self, X: Any, reset: bool) -> np.ndarray:
        x = unit_values(X, allow_missing=True)
        if x.ndim != 2:
            raise ValueError(f"Expected an array of shape (rows, columns), not {x.shape}.")
        validate_data(self, X if hasattr(X, "columns") else x, reset=reset, skip_check_array=True)
        return x

    def _check_options(self, rows: int, columns: int) -> None:
        one_of("method", self.method, METHODS)
        one_of("likelihood", self.likelihood, LIKELIHOODS if self.method == "em" else ["cb"])
        for name in ("n_components", "n_init", "max_iter", "batch_size"):
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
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

    def _report(self, x: np.ndarray) -> None:
        # A flat Dirichlet gives an empty component the weight of one row.
        least = 0.5 if self.method == "em" else 1.5
        if len(empty := np.flatnonzero(self.weights_ * len(x) < least)):
            warn_of_fit(f"The components {listing(empty)} are empty: try fewer.")
        if capped := np.count_nonzero(np.abs(self.logits_) >= self.max_logit * (1 - 1e-9)):
            advice = (
                " On sparse data a lower max_logit, such as 9.21, gives a worse density but often "
                "better clusters."
            )
            warn_of_fit(
                f"{capped} of {self.logits_.size} logits sit at the cap of {self.max_logit:g}, so "
                f"scores depend on it.{advice if self.max_logit > 20 else ''}"
            )
        if self.likelihood == "cb":
            columns = getattr(self, "feature_names_in_", np.arange(x.shape[1]))
            advice = "so the components may be merged or split wrongly"
            spread.warn(self.logits_, *em.deviations(x, self._state()), columns, advice)

    def _each_row(self, X: Any, field: str) -> np.ndarray:
        state, x = self._state(), self._rows(X, reset=False)
        return np.concatenate([getattr(b, field) for b in em.blocks(x, state, em.has_missing(x))])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each component's probability for each row."""
        return self._each_row(X, "responsibilities")

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable component."""
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give each row's most probable component."""
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density."""
        return self._each_row(X, "log_probs")

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._free_parameters())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        return float(-2 * self.score_samples(X).sum() + math.log(len(X)) * self._free_parameters())

    def _free_parameters(self) -> int:
        return self.logits_.size + len(self.weights_) - 1

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """New rows, and the component of each."""
        if n_samples < 1:
            raise ValueError(f"n_samples must be at least 1, not {n_samples}.")
        return em.sample_rows(self._state(), n_samples, self._rng())

    def save(self, path: str | Path) -> None:
        """Write the options and the fitted parameters as versioned JSON; `idata_` is left out."""
        weights, logits = self._state()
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
            "logits": logits.tolist(),
        }
        write_json(Path(path), {"format": FORMAT, "version": VERSION, **content})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote. No stored code is run."""
        content = read_versioned(Path(path), FORMAT, VERSION)
        try:
            mixture = cls(**{**content["options"], "prior": tuple(content["options"]["prior"])})
            mixture._set(np.array(content["weights"], float), np.array(content["logits"], float))
            mixture.backend_, mixture.converged_ = content["backend"], content["converged"]
            mixture.objectives_ = np.array(content["objectives"])
            mixture.n_iter_ = len(mixture.objectives_)
            _, mixture.n_features_in_ = mixture.logits_.shape
            if content["columns"]:
                mixture.feature_names_in_ = np.array(content["columns"], dtype=object)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}.") from error
        return mixture
