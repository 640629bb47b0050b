"""Expectation–maximisation in NumPy. One pass over the data makes both steps."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from .families.base import Family, Parameters, Statistics, Terms, fill_missing
from .rows import Rows

_KMEANS_VALUES = 2**23
_SINGLE_FROM = 2**22
"""From this many float32 values on, the products are float32 too. Their sums stay float64."""


class State(NamedTuple):
    weights: np.ndarray
    parameters: Parameters


class Fit(NamedTuple):
    state: State
    objectives: list[float]
    converged: bool


class Expectation:
    """The E-step at one state. Its methods are the work on a block, wherever that lies."""

    def __init__(self, family: Family, state: State, missing: bool, dtype: Any = float) -> None:
        self.family, self.parameters, self.missing = family, state.parameters, missing
        slopes, self.constant = family.coefficients(state.parameters)
        self.slopes = [np.ascontiguousarray(slope.T, dtype) for slope in slopes]
        with np.errstate(divide="ignore"):
            self.offset = np.log(state.weights) + (0 if missing else self.constant.sum(axis=1))

    def _features(self, x: np.ndarray) -> tuple[list[np.ndarray], np.ndarray | None]:
        x = x.astype(self.slopes[0].dtype, copy=False)
        if not self.missing:
            return self.family.features(x), None
        x, present = fill_missing(x)
        return [present * feature for feature in self.family.features(x)], present

    def _posterior(self, features: list[np.ndarray], present: Any) -> tuple[np.ndarray, np.ndarray]:
        """The responsibilities, as components × rows, and each row's log probability."""
        joint = self.offset + sum(map(np.matmul, features, self.slopes))
        joint = np.ascontiguousarray(
            (joint if present is None else joint + present @ self.constant.T).T
        )
        top = joint.max(axis=0)
        # The floor keeps clear of denormal numbers, which are slow and add nothing.
        shares = np.exp(np.maximum(joint - top, -300 if features[0].itemsize == 8 else -60))
        total = shares.sum(axis=0)
        return shares / total, top + np.log(total)

    def responsibilities(self, x: np.ndarray, _: Any) -> np.ndarray:
        return self._posterior(*self._features(x))[0].T

    def labels(self, x: np.ndarray, _: Any) -> np.ndarray:
        return self._posterior(*self._features(x))[0].argmax(axis=0)

    def log_probs(self, x: np.ndarray, _: Any) -> np.ndarray:
        log_probs = self._posterior(*self._features(x))[1]
        base = self.family.log_base(np.nan_to_num(x.astype(float), nan=0.5), self.parameters)
        return log_probs if base is None else log_probs + base.sum(axis=1, where=~np.isnan(x))

    def statistics(self, x: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
        """The fields of `Statistics`, and the sum of the rows' log probabilities."""
        features, present = self._features(x)
        shares, log_probs = self._posterior(features, present)
        return *_sums(shares * weights, features, present), log_probs @ weights

    def sums(self, terms: Terms, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each term's sum over the values that are present, for each component and column."""
        shares = self.responsibilities(x, weights).T * weights
        x, present = fill_missing(x.astype(float))
        return np.array([shares @ (present * term) for term in terms(x)])


def _sums(shares: np.ndarray, features: list[np.ndarray], present: Any) -> tuple[Any, ...]:
    shares = shares.astype(features[0].dtype, copy=False)
    rows = shares.sum(axis=1, dtype=float)
    cells = rows[:, None] if present is None else (shares @ present).astype(float)
    return rows, cells, np.stack([shares @ feature for feature in features], axis=1, dtype=float)


class Problem(NamedTuple):
    family: Family
    data: Rows
    summary: Any
    max_logit: float

    def maximise(self, statistics: Statistics) -> State:
        parameters = self.family.maximise(statistics, self.summary, self.max_logit)
        return State(statistics.rows / statistics.rows.sum(), parameters)

    def start(self, components: int, rng: np.random.RandomState) -> State:
        """From k-means, on a subsample where the data is large."""
        count, columns = self.data.shape
        most = max(_KMEANS_VALUES // columns, 20 * components)
        most = min(most, max(count // 4, 10_000, 20 * components))
        candidates = count if self.data.weights.all() else np.flatnonzero(self.data.weights)
        size = min(int(np.count_nonzero(self.data.weights)), most)
        rows = np.sort(rng.choice(candidates, size, replace=False))
        sample, weights = self.data.take(rows), self.data.weights[rows]
        labels = _kmeans(sample, weights, min(components, size), rng)

        sums: Any = 0, 0, 0
        for part in np.array_split(np.arange(size), sample.size // 2**17 + 1):
            x, present = fill_missing(sample[part].astype(float))
            # One average row in each cluster keeps it from starting empty.
            shares = (np.arange(components)[:, None] == labels[part]) + 1 / size
            features = [present * feature for feature in self.family.features(x)]
            sums = tuple(map(np.add, sums, _sums(shares * weights[part], features, present)))
        scale = self.data.count / sums[0].sum()
        return self.maximise(Statistics(*(scale * part for part in sums)))

    def run(self, state: State, max_iter: int, tol: float) -> Fit:
        data, objectives = self.data, []
        is_large = math.prod(data.shape) >= _SINGLE_FROM
        single = data.dtype == np.float32 and is_large and not self.family.terms_cancel
        for _ in range(max_iter):
            step = Expectation(
                self.family, state, data.has_missing, np.float32 if single else float
            )
            *sums, objective = data.total(step.statistics)
            objective += self.family.extra_objective(state.parameters, self.summary)
            objectives.append(objective / data.count)
            state = self.maximise(Statistics(*sums))
            if len(objectives) > 1 and objectives[-1] - objectives[-2] < tol:
                return Fit(state, objectives, converged=True)
        return Fit(state, objectives, converged=False)


def _kmeans(
    x: np.ndarray, weights: np.ndarray, count: int, rng: np.random.RandomState
) -> np.ndarray:
    sample, missing = x.astype(np.float32), np.isnan(x)
    overall = (sample.sum(axis=0, where=~missing) + 0.5) / (len(sample) - missing.sum(axis=0) + 1)
    np.copyto(sample, overall, where=missing)
    kmeans = KMeans(count, n_init=1, copy_x=False, random_state=rng)
    return kmeans.fit(sample, sample_weight=np.array(weights)).labels_


def sample_rows(
    family: Family, state: State, count: int, rng: Any
) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.choice(len(state.weights), count, p=state.weights / state.weights.sum())
    return family.draw(state.parameters, labels, rng), labels
