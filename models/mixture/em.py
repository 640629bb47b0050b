"""Expectation–maximisation in NumPy. One pass over the data makes both steps."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ..support.state import ignoring
from .families import Family, Generator, Parameters, Statistics, Summary, fill_missing
from .rows import Rows, add
from .survey import Survey

_KMEANS_VALUES = 2**23
"""k-means gets a sample of at most this many values, which takes 32 MiB."""
_KMEANS_ROWS = 10_000
"""It only has to give a start, so it gets a quarter of the rows, but no fewer than these."""
_ROWS_PER_CLUSTER = 20
"""Whatever those limits say, it gets this many for each cluster."""
_VALUES_AT_ONCE = 2**17
_MIN_LOG_RATIO = {4: -60, 8: -300}
"""For float32 and float64, by their bytes. These floors avoid denormal numbers, which are slow."""
_FLOAT32_MIN_VALUES = 2**22
"""From this many float32 values on, the products are float32 too. Their sums stay float64."""
_FLOAT32_MAX_LOGIT = 1000
"""Past this logit the products cancel by more than float32 can hold."""
_PLAIN_STARTS = 5
"""Later starts standardise the columns, since k-means overlooks those with small proportions."""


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
    """The E-step at one state. Its public methods are `Work` for `Rows` to run on each block."""

    def __init__(
        self, family: Family, state: State, missing: bool, dtype: DTypeLike = float
    ) -> None:
        self.family = family
        self.parameters = state.parameters
        self.missing = missing
        coefficients, self.constant = family.coefficients(state.parameters)
        self.coefficients = [np.ascontiguousarray(each.T, dtype) for each in coefficients]
        with np.errstate(divide="ignore"):
            self.offset = np.log(state.weights)
        if not missing:  # every row then adds the constants of all columns
            self.offset = self.offset + self.constant.sum(axis=1)

    def _features(self, x: np.ndarray) -> tuple[list[np.ndarray], np.ndarray | None]:
        """Return a block's features, with 0 for missing values, and the mask of the others."""
        x = x.astype(self.coefficients[0].dtype, copy=False)
        if not self.missing:
            return self.family.features(x), None
        x, present = fill_missing(x)
        return [present * feature for feature in self.family.features(x)], present

    def _posterior(
        self, features: list[np.ndarray], present: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the responsibilities, as components × rows, and each row's log probability."""
        joint = self.offset + sum(map(np.matmul, features, self.coefficients))
        if present is not None:
            joint = joint + present @ self.constant.T
        joint = np.ascontiguousarray(joint.T)  # sums over few components are fastest this way
        top = joint.max(axis=0)
        ratios = np.exp(np.maximum(joint - top, _MIN_LOG_RATIO[features[0].itemsize]))
        total = ratios.sum(axis=0)
        return ratios / total, top + np.log(total)

    def responsibilities(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        responsibilities, _ = self._posterior(*self._features(x))
        return responsibilities.T

    def labels(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        responsibilities, _ = self._posterior(*self._features(x))
        return responsibilities.argmax(axis=0)

    def log_probs(self, x: np.ndarray, _: np.ndarray) -> np.ndarray:
        _, log_probs = self._posterior(*self._features(x))
        base = self.family.log_base(np.nan_to_num(x.astype(float), nan=0.5), self.parameters)
        return log_probs if base is None else log_probs + base.sum(axis=1, where=~np.isnan(x))

    def log_likelihood(self, x: np.ndarray, weights: np.ndarray) -> float:
        return float(self.log_probs(x, weights)[weights > 0] @ weights[weights > 0])

    def statistics(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the fields of `Statistics`, and the sum of the rows' log probabilities."""
        features, present = self._features(x)
        responsibilities, log_probs = self._posterior(features, present)
        return *_sums(responsibilities * weights, features, present), log_probs @ weights


def _sums(
    responsibilities: np.ndarray, features: list[np.ndarray], present: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """Compute the fields of `Statistics` for a block."""
    responsibilities = responsibilities.astype(features[0].dtype, copy=False)
    rows = responsibilities.sum(axis=1, dtype=float)
    counts = rows[:, None] if present is None else (responsibilities @ present).astype(float)
    sums = [responsibilities @ feature for feature in features]
    return rows, counts, np.stack(sums, axis=1, dtype=float)


class Clusters(NamedTuple):
    """Some rows with their weights, and the clusters that k-means found among them."""

    x: np.ndarray
    weights: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, data: Rows, count: int, attempt: int, rng: np.random.RandomState) -> "Clusters":
        """Run k-means, on a subsample where the data is large."""
        affordable = min(_KMEANS_VALUES // data.shape[1], max(len(data) // 4, _KMEANS_ROWS))
        rows = data.choose(max(affordable, _ROWS_PER_CLUSTER * count), rng)
        x, weights = data.take(rows), data.weights[rows]
        kmeans = KMeans(min(count, len(rows)), n_init=1, copy_x=False, random_state=rng)
        points = _points(x, standardise=attempt >= _PLAIN_STARTS)
        # k-means warns of too few distinct rows; we report the empty components instead.
        with ignoring(ConvergenceWarning):
            return cls(x, weights, kmeans.fit(points, sample_weight=np.array(weights)).labels_)


def _points(x: np.ndarray, standardise: bool) -> np.ndarray:
    """Centre the columns for k-means, which then sees a missing value as its column's mean."""
    present = ~np.isnan(x)
    means = x.sum(axis=0, where=present, dtype=float) / present.sum(axis=0).clip(min=1)
    points = np.zeros(x.shape, np.float32)
    np.subtract(x, means, out=points, where=present)  # before float32 rounds values near 1
    if standardise:
        lengths = np.sqrt(np.einsum("ij,ij->j", points, points))
        points /= np.where(lengths > 0, lengths, 1)
    return points


class Problem:
    """What stays the same through all starts and iterations of one family's fit."""

    def __init__(self, family: Family, data: Rows, survey: Survey) -> None:
        self.family = family
        self.data = data
        self.survey = survey
        self.summary: Summary = data.total(family.summarise)

    def maximise(self, statistics: Statistics) -> State:
        parameters = self.family.maximise(statistics, self.summary, self.survey)
        return State(statistics.rows / statistics.rows.sum(), parameters)

    def start(self, components: int, clusters: Clusters) -> State:
        """Fit a component to each cluster."""
        sample, weights, labels = clusters

        def sums_of(part: np.ndarray) -> tuple[np.ndarray, ...]:
            x, present = fill_missing(sample[part].astype(float))
            # One average row in each cluster keeps it from starting empty.
            responsibilities = (np.arange(components)[:, None] == labels[part]) + 1 / len(sample)
            features = [present * feature for feature in self.family.features(x)]
            return _sums(responsibilities * weights[part], features, present)

        parts = np.array_split(np.arange(len(sample)), sample.size // _VALUES_AT_ONCE + 1)
        sums = Statistics(*functools.reduce(add, map(sums_of, parts)))
        scale = self.data.count / sums.rows.sum()
        return self.maximise(Statistics(*(scale * total for total in sums)))

    def run(self, state: State, max_iter: int, tol: float) -> Fit:
        """Iterate from a state, until the objective per row gains less than `tol`."""
        data = self.data
        objectives = []
        is_large = math.prod(data.shape) >= _FLOAT32_MIN_VALUES
        allows_float32 = data.dtype == np.float32 and is_large and not self.family.needs_float64
        for _ in range(max_iter):
            is_moderate = state.parameters["logits"].max() <= _FLOAT32_MAX_LOGIT
            dtype = np.float32 if allows_float32 and is_moderate else float
            step = Expectation(self.family, state, data.has_missing, dtype)
            *sums, objective = data.total(step.statistics)
            objective += self.family.extra_objective(state.parameters, self.summary, self.survey)
            objectives.append(objective / data.count)
            state = self.maximise(Statistics(*sums))
            if len(objectives) > 1 and objectives[-1] - objectives[-2] < tol:
                return Fit(state, objectives, converged=True)
        return Fit(state, objectives, converged=False)

    def count_parameters(self, state: State) -> int:
        components = len(state.weights)
        columns = self.survey.columns.scaled(self.survey.effective_rows / self.survey.rows)
        return components - 1 + self.family.count_parameters(components, columns)

    def bic(self, state: State) -> float:
        """Compute the BIC of the fitted rows."""
        step = Expectation(self.family, state, self.data.has_missing)
        mean = self.data.total(step.log_likelihood) / self.data.count
        rows = self.survey.effective_rows
        return bic(rows * mean, rows, self.count_parameters(state))


def bic(log_likelihood: float, rows: float, parameters: int) -> float:
    return -2 * log_likelihood + math.log(rows) * parameters


def sample_rows(
    family: Family, state: State, count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return new rows, and the component of each."""
    labels = rng.choice(len(state.weights), count, p=state.weights / state.weights.sum())
    return family.draw(state.parameters, labels, rng), labels
