"""Expectation–maximisation in NumPy. One pass over the data makes both steps."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.cluster import KMeans

from cb_ppl import core
from cb_ppl.core.logits import softplus
from cb_ppl.core.quantiles import draw

from .density import component_log_probs, fill_missing

_BLOCK = 2**16
"""Values at once: few enough to stay in the cache between the two matrix products."""
_KMEANS_VALUES = 2**23


class Family(NamedTuple):
    log_partition: Callable[[np.ndarray], np.ndarray]
    inverse_mean: Callable[[np.ndarray], np.ndarray]


CB = Family(core.log_partition, core.inverse_mean)
BERNOULLI = Family(softplus, logit)


class State(NamedTuple):
    weights: np.ndarray
    logits: np.ndarray


class Statistics(NamedTuple):
    """Sums under the responsibilities: of rows, of present cells, and of values."""

    rows: np.ndarray
    cells: np.ndarray
    values: np.ndarray


class Fit(NamedTuple):
    state: State
    objectives: list[float]
    converged: bool


class Block(NamedTuple):
    x: np.ndarray
    present: np.ndarray | None
    responsibilities: np.ndarray
    log_probs: np.ndarray


def has_missing(x: np.ndarray) -> bool:
    return bool(np.isnan(x.sum()))


def blocks(x: np.ndarray, state: State, missing: bool, family: Family = CB) -> Iterator[Block]:
    """The E-step, in float64 whatever the data's type, so that the objective has its digits."""
    partition = family.log_partition(state.logits)
    with np.errstate(divide="ignore"):
        log_weights = np.log(state.weights)
    size = max(128, _BLOCK // max(state.logits.shape))
    for start in range(0, len(x), size):
        rows, present = x[start : start + size].astype(float, copy=False), None
        if missing:
            rows, present = fill_missing(rows)
        joint = component_log_probs(rows, present, state.logits, partition) + log_weights
        top = joint.max(axis=1, keepdims=True)
        # The floor keeps clear of denormal numbers, which are slow and add nothing.
        shares = np.exp(np.maximum(joint - top, -300))
        total = shares.sum(axis=1, keepdims=True)
        yield Block(rows, present, shares / total, (top + np.log(total))[:, 0])


def expect(x: np.ndarray, state: State, missing: bool, family: Family) -> tuple[Statistics, float]:
    """The sufficient statistics, and the mean log likelihood of the state."""
    statistics = Statistics(*map(np.zeros_like, (state.weights, state.logits, state.logits)))
    rows, cells, values, objective = *statistics, 0.0
    for block in blocks(x, state, missing, family):
        shares = block.responsibilities.T
        rows += shares.sum(axis=1)
        values += shares @ block.x
        if missing:
            cells += shares @ block.present
        objective += block.log_probs.sum()
    if not missing:
        cells += rows[:, None]
    return statistics, objective / len(x)


def deviations(x: np.ndarray, state: State) -> tuple[np.ndarray, np.ndarray]:
    """For each component and column: its cells, and their squared distances from its mean."""
    sums, means = np.zeros((3, *state.logits.shape)), core.mean(state.logits)
    for block in blocks(x, state, missing=True):
        sums += [block.responsibilities.T @ part for part in (block.present, block.x, block.x**2)]
    cells, values, squares = sums
    return cells, (squares - 2 * means * values + cells * means**2).clip(min=0)


def maximise(statistics: Statistics, family: Family, max_logit: float) -> State:
    """The objective is concave in each logit, so the capped optimum is the clipped one."""
    rows, cells, values = statistics
    means = np.divide(values, cells, out=np.full_like(values, 0.5), where=cells > 0)
    logits = family.inverse_mean(means.clip(0, 1))  # a ratio of sums can round past 1
    return State(rows / rows.sum(), logits.clip(-max_logit, max_logit))


def start(
    x: np.ndarray, components: int, family: Family, max_logit: float, rng: np.random.RandomState
) -> State:
    """From k-means, on a subsample where the data is large."""
    most = max(_KMEANS_VALUES // x.shape[1], 20 * components)
    most = min(most, max(len(x) // 4, 10_000, 20 * components))
    rows = np.sort(rng.choice(len(x), min(len(x), most), replace=False))
    sample = x[rows].astype(np.float32, copy=False)
    missing = np.isnan(sample)
    overall = (sample.sum(axis=0, where=~missing) + 0.5) / (len(sample) - missing.sum(axis=0) + 1)
    np.copyto(sample, overall, where=missing)
    kmeans = KMeans(components, n_init=1, copy_x=False, random_state=rng).fit(sample)
    # One average row in each cluster keeps it from starting empty, or at an infinite logit.
    counts = np.bincount(kmeans.labels_, minlength=components).astype(float)[:, None]
    values = counts * kmeans.cluster_centers_ + overall
    cells = np.broadcast_to(counts + 1, values.shape)
    return maximise(Statistics(counts[:, 0] + 1, cells, values), family, max_logit)


def run(
    x: np.ndarray, state: State, family: Family, max_logit: float, max_iter: int, tol: float
) -> Fit:
    missing, objectives = has_missing(x), []
    for _ in range(max_iter):
        statistics, objective = expect(x, state, missing, family)
        objectives.append(objective)
        state = maximise(statistics, family, max_logit)
        if len(objectives) > 1 and objective - objectives[-2] < tol:
            return Fit(state, objectives, converged=True)
    return Fit(state, objectives, converged=False)


def sample_rows(state: State, count: int, rng: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = rng.choice(len(state.weights), count, p=state.weights / state.weights.sum())
    return draw(state.logits[labels], rng.random((count, state.logits.shape[1]))), labels
