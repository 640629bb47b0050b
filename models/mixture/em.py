"""Expectation–maximisation in NumPy. One pass over the data makes both steps."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.cluster import KMeans

from .families.base import Family, Generator, Parameters, Statistics, Terms, Total, fill_missing
from .rows import Rows, add

_KMEANS_VALUES = 2**23
"""k-means gets a sample of at most so many values, which takes 32 MiB."""
_KMEANS_ROWS = 10_000
"""It only has to give a start, so it gets a quarter of the rows, but no fewer than these."""
_ROWS_PER_CLUSTER = 20
"""Whatever those limits say, it gets so many for each cluster."""
_VALUES_AT_ONCE = 2**17
_LEAST_LOG_SHARE = {4: -60, 8: -300}
"""By the bytes of a float. These keep clear of denormal numbers, which are slow and add nothing."""
_SINGLE_FROM = 2**22
"""From this many float32 values on, the products are float32 too. Their sums stay float64."""


class State(NamedTuple):
    """A mixture's weights and parameters."""

    weights: np.ndarray
    parameters: Parameters


class Fit(NamedTuple):
    """Where a run of EM ended, and its objective at each iteration."""

    state: State
    objectives: list[float]
    converged: bool


class Expectation:
    """The E-step at one state. Its methods are the work on a block, wherever that lies."""

    def __init__(
        self, family: Family, state: State, missing: bool, dtype: DTypeLike = float
    ) -> None:
        self.family = family
        self.parameters = state.parameters
        self.missing = missing
        slopes, self.constant = family.coefficients(state.parameters)
        self.slopes = [np.ascontiguousarray(slope.T, dtype) for slope in slopes]
        with np.errstate(divide="ignore"):
            self.offset = np.log(state.weights)
        if not missing:  # every row then adds the constants of all columns
            self.offset = self.offset + self.constant.sum(axis=1)

    def _features(self, x: np.ndarray) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Give a block's features, which are 0 in its gaps, and where its values are present."""
        x = x.astype(self.slopes[0].dtype, copy=False)
        if not self.missing:
            return self.family.features(x), None
        x, present = fill_missing(x)
        return [present * feature for feature in self.family.features(x)], present

    def _posterior(
        self, features: list[np.ndarray], present: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the responsibilities, as components × rows, and each row's log probability."""
        joint = self.offset + sum(map(np.matmul, features, self.slopes))
        if present is not None:
            joint = joint + present @ self.constant.T
        joint = np.ascontiguousarray(joint.T)  # sums over few components are fastest this way
        top = joint.max(axis=0)
        shares = np.exp(np.maximum(joint - top, _LEAST_LOG_SHARE[features[0].itemsize]))
        total = shares.sum(axis=0)
        return shares / total, top + np.log(total)

    def responsibilities(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        shares, _ = self._posterior(*self._features(x))
        return shares.T

    def labels(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        shares, _ = self._posterior(*self._features(x))
        return shares.argmax(axis=0)

    def log_probs(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        _, log_probs = self._posterior(*self._features(x))
        base = self.family.log_base(np.nan_to_num(x.astype(float), nan=0.5), self.parameters)
        return log_probs if base is None else log_probs + base.sum(axis=1, where=~np.isnan(x))

    def statistics(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give the fields of `Statistics`, and the sum of the rows' log probabilities."""
        features, present = self._features(x)
        shares, log_probs = self._posterior(features, present)
        return *_sums(shares * weights, features, present), log_probs @ weights

    def sums(self, terms: Terms, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Sum each term over the values that are present, for each component and column."""
        shares = self.responsibilities(x, weights).T * weights
        x, present = fill_missing(x.astype(float))
        return np.array([shares @ (present * term) for term in terms(x)])


def _sums(
    shares: np.ndarray, features: list[np.ndarray], present: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """Compute the fields of `Statistics` for a block."""
    shares = shares.astype(features[0].dtype, copy=False)
    rows = shares.sum(axis=1, dtype=float)
    cells = rows[:, None] if present is None else (shares @ present).astype(float)
    return rows, cells, np.stack([shares @ feature for feature in features], axis=1, dtype=float)


class Problem(NamedTuple):
    """What stays the same through all starts and iterations of a fit."""

    family: Family
    data: Rows
    summary: Total
    max_logit: float

    def maximise(self, statistics: Statistics) -> State:
        parameters = self.family.maximise(statistics, self.summary, self.max_logit)
        return State(statistics.rows / statistics.rows.sum(), parameters)

    def _sample_rows(self, components: int, rng: np.random.RandomState) -> np.ndarray:
        """Choose the rows that k-means gets, among those that have weight."""
        count, columns = self.data.shape
        affordable = min(_KMEANS_VALUES // columns, max(count // 4, _KMEANS_ROWS))
        most = max(affordable, _ROWS_PER_CLUSTER * components)
        size = min(int(np.count_nonzero(self.data.weights)), most)
        candidates = count if self.data.weights.all() else np.flatnonzero(self.data.weights)
        return np.sort(rng.choice(candidates, size, replace=False))

    def start(self, components: int, rng: np.random.RandomState) -> State:
        """Start from k-means, on a subsample where the data is large."""
        rows = self._sample_rows(components, rng)
        sample = self.data.take(rows)
        weights = self.data.weights[rows]
        labels = _kmeans(sample, weights, min(components, len(rows)), rng)

        def sums_of(part: np.ndarray) -> tuple[np.ndarray, ...]:
            x, present = fill_missing(sample[part].astype(float))
            # One average row in each cluster keeps it from starting empty.
            shares = (np.arange(components)[:, None] == labels[part]) + 1 / len(rows)
            features = [present * feature for feature in self.family.features(x)]
            return _sums(shares * weights[part], features, present)

        parts = np.array_split(np.arange(len(rows)), sample.size // _VALUES_AT_ONCE + 1)
        sums = Statistics(*functools.reduce(add, map(sums_of, parts)))
        scale = self.data.count / sums.rows.sum()
        return self.maximise(Statistics(*(scale * total for total in sums)))

    def run(self, state: State, max_iter: int, tol: float) -> Fit:
        """Iterate from a state, until the objective for each row gains less than `tol`."""
        data = self.data
        objectives = []
        is_large = math.prod(data.shape) >= _SINGLE_FROM
        single = data.dtype == np.float32 and is_large and not self.family.terms_cancel
        dtype = np.float32 if single else float
        for _ in range(max_iter):
            step = Expectation(self.family, state, data.has_missing, dtype)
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
    """Label rows by k-means, with each column's mean in its gaps."""
    sample = x.astype(np.float32)
    missing = np.isnan(x)
    present = len(sample) - missing.sum(axis=0)
    overall = (sample.sum(axis=0, where=~missing) + 0.5) / (present + 1)  # 1/2 for an empty column
    np.copyto(sample, overall, where=missing)
    kmeans = KMeans(count, n_init=1, copy_x=False, random_state=rng)
    return kmeans.fit(sample, sample_weight=np.array(weights)).labels_


def sample_rows(
    family: Family, state: State, count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw so many rows, and give the component of each."""
    labels = rng.choice(len(state.weights), count, p=state.weights / state.weights.sum())
    return family.draw(state.parameters, labels, rng), labels
