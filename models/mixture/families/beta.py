"""Beta components, each with a mean and a precision of its own in every column.

`logits` is the logit of the mean, and `log_precisions` is log(a + b).
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import digamma, zeta

from cb_ppl import core
from cb_ppl.core import beta
from cb_ppl.core.arrays import Array, into_open_interval, namespace
from cb_ppl.core.beta import Logs
from cb_ppl.core.numerics import clamp, sigmoid

from ...support.messages import in_columns, listing, warn_of_fit
from ..rows import Rows
from ..survey import Survey
from .base import Family, Generator, Parameters, Statistics, Total, fill_missing

IMAGINED_ROWS = 1e-4
"""EM adds so many values to each column of each component, with the whole column's mean logs. A
component that holds one value would otherwise have an infinite precision."""
MAX_PRECISION = 1e10
"""The log density's terms grow with the precision and cancel. Here they lose about 1e-4."""

_UNIFORM_LOG = -1.0
"""The mean of log x and of log(1 − x) for a uniform x. It serves a column that has no value."""
_LEAST_GAP = 1 / (2 * MAX_PRECISION)
"""The `_gap` of the tightest beta."""
_FAR = 40.0
"""A sampler's wild logits must not make a shape exactly 0. No fit by EM lies so far out."""
_PRECISION_PRIOR = 3.0, 3.0
"""The mean and sd of a log precision, as in the regression: from 0.05 to 8,000 within two sds."""

_LONGEST_STEP = 2.0
"""The slopes are exponential in a logit and a log precision, so Newton can overshoot."""
_LAST_STEP = 1e-8
"""Newton's method squares the error, so a step this short leaves only rounding."""
_MOST_STEPS = 100
"""That crosses the whole range in the longest steps, and then halves one down to the last."""


def _imagined_rows(survey: Survey) -> float:
    """Weights that are shares, and not counts, must not let the imagined values take over."""
    return IMAGINED_ROWS * (survey.rows / survey.effective_rows)


def _mean_logs(cells: np.ndarray, of_value: np.ndarray, of_rest: np.ndarray) -> Logs:
    def mean(total: np.ndarray) -> np.ndarray:
        return np.divide(total, cells, out=np.full_like(total, _UNIFORM_LOG), where=cells > 0)

    return Logs(mean(of_value), mean(of_rest))


def _gap(logs: Logs) -> np.ndarray:
    """Compute 1 less the geometric means of x and of 1 − x.

    It is 0 where all values are the same, and about 1 / (2 · precision) for a tight beta.
    """
    return -np.expm1(np.maximum(*logs)) - np.exp(np.minimum(*logs))


def _trigamma(x: np.ndarray) -> np.ndarray:
    return zeta(2, x)


def _count_ends(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    return ((x == 0) | (x == 1)).sum(axis=0)


def _summit(
    newton_step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, limit: Array
) -> np.ndarray:
    """Find where each of many functions with one peak is highest, from −limit to limit.

    A step's sign tells on which side the peak lies. A step that would leave what is known of
    that is replaced by bisection, so no heights are compared, and their rounding does no harm.
    """
    x = start.clip(-limit, limit)
    low = np.full_like(x, -np.inf)
    high = np.full_like(x, np.inf)
    moving = np.ones(x.shape, bool)
    for _ in range(_MOST_STEPS):
        step = newton_step(x).clip(-_LONGEST_STEP, _LONGEST_STEP)
        low = np.where(step > 0, x, low)
        high = np.where(step < 0, x, high)
        proposal = (x + step).clip(-limit, limit)
        overshot = (proposal != x) & ((proposal <= low) | (proposal >= high))
        proposal[overshot] = (low[overshot] + high[overshot]) / 2
        previous = x
        x = np.where(moving, proposal, x)
        moving &= np.abs(x - previous) > _LAST_STEP
        if not moving.any():
            break
    return x


def _best_logits(logs: Logs, precision: np.ndarray, start: np.ndarray, cap: Array) -> np.ndarray:
    """Find the most likely logits at a given precision."""

    def newton_step(logits: np.ndarray) -> np.ndarray:
        a, b = precision * sigmoid(logits), precision * sigmoid(-logits)
        slope = (logs.of_value - digamma(a)) - (logs.of_rest - digamma(b))
        bend = (_trigamma(a) + _trigamma(b)) * a * b / precision
        return slope / bend

    return _summit(newton_step, start, cap)


def _most_likely(logs: Logs, max_logit: np.ndarray) -> Parameters:
    """Find the beta that gives values with these mean logs the highest likelihood.

    That is concave in (a, b), where the cap on the logit marks out a cone. So with the best
    capped logit for each precision it is still concave, and its peak is the capped optimum.
    """
    cap = np.minimum(max_logit, _FAR)
    # The start solves the equations with log(x − 1/2) in place of the digamma function.
    gap = _gap(logs).clip(min=_LEAST_GAP)
    first_a, first_b = (0.5 + np.exp(mean_log) / (2 * gap) for mean_log in logs)
    logits = np.log(first_a / first_b)

    def newton_step(log_precision: np.ndarray) -> np.ndarray:
        nonlocal logits
        precision = np.exp(log_precision)
        logits = _best_logits(logs, precision, logits, cap)
        mean, rest = sigmoid(logits), sigmoid(-logits)
        a, b = precision * mean, precision * rest
        slope = mean * (logs.of_value - digamma(a)) + rest * (logs.of_rest - digamma(b))
        slope += digamma(precision)
        bend_a, bend_b = _trigamma(a), _trigamma(b)
        # A logit that is free to follow the precision flattens the curve.
        if_free = 1 / (1 / bend_a + 1 / bend_b)
        if_capped = mean**2 * bend_a + rest**2 * bend_b
        bend = np.where(np.abs(logits) < cap, if_free, if_capped)
        return slope / ((bend - _trigamma(precision)) * precision)

    log_precisions = _summit(newton_step, np.log(first_a + first_b), math.log(MAX_PRECISION))
    logits = _best_logits(logs, np.exp(log_precisions), logits, cap)
    return {"logits": logits, "log_precisions": log_precisions}


def _most_log_precisions(logits: np.ndarray, survey: Survey) -> np.ndarray:
    """Find where the sd is half a step of the data, or the CB's if that is less.

    So a constant column, which shows no step, has the CB's spread and favours neither family.
    """
    mean, rest = sigmoid(logits), sigmoid(-logits)
    of_cb = core.variance(core.inverse_mean(mean, rest))
    variance = np.minimum(survey.resolution.at(mean) ** 2 / 4, of_cb)
    return np.log(mean * rest / variance.clip(min=np.finfo(float).tiny) - 1)


def _trigamma_excess(x: Array) -> Array:
    """Give x²·ψ′(x) − x within 4%, which is enough for a scale and runs in any array library."""
    return (x + 1) / (2 * x + 1)


class Beta(Family):
    names = latent = ("logits", "log_precisions")
    terms_cancel = True

    def law(self, parameters: Parameters) -> beta.Beta:
        logits = clamp(parameters["logits"], -_FAR, _FAR)
        precision = namespace(logits).exp(parameters["log_precisions"])
        return beta.Beta(precision * sigmoid(logits), precision * sigmoid(-logits))

    def features(self, x: Array) -> list[Array]:
        return list(beta.Beta.prepare(x))

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        law = self.law(parameters)
        return [law.a - 1, law.b - 1], -law.log_normalizer

    def check_values(self, data: Rows, columns: np.ndarray) -> None:
        if (at_ends := data.total(_count_ends) > 0).any():
            raise ValueError(
                f"The columns {listing(columns[at_ends], 5)} hold exact 0s or 1s, where the beta "
                'has no density. Use likelihood="beta-inflated".'
            )

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each column's number of values, and its sums of log x and of log(1 − x)."""
        x, present = fill_missing(x.astype(float))
        return weights @ present, *(weights @ (present * log) for log in self.features(x))

    def maximise(self, statistics: Statistics, summary: Total, survey: Survey) -> Parameters:
        """A component that is too narrow for the data's resolution widens about its mean."""
        imagined = _imagined_rows(survey)
        totals = statistics.features + imagined * np.array(_mean_logs(*summary))
        logs = _mean_logs(statistics.cells + imagined, *totals.swapaxes(0, 1))
        best = _most_likely(logs, survey.max_logit)
        most = _most_log_precisions(best["logits"], survey)
        return best | {"log_precisions": np.minimum(best["log_precisions"], most)}

    def extra_objective(self, parameters: Parameters, summary: Total, survey: Survey) -> float:
        """Return the log likelihood of the imagined values."""
        log_probs = self.law(parameters).log_prob(_mean_logs(*summary))
        return _imagined_rows(survey) * float(log_probs.sum())

    def held(self, parameters: Parameters, survey: Survey) -> Parameters:
        most = _most_log_precisions(parameters["logits"], survey)
        at_most = np.isclose(parameters["log_precisions"], most)
        # Under the wide beta of one repeated value, the likeliest mean is not that value.
        is_repeated = (survey.census.least == survey.census.greatest) & (survey.census.inside > 1)
        at_cap = super().held(parameters, survey)["logits"]
        return {"logits": at_cap | is_repeated, "log_precisions": at_most}

    def criticise(self, parameters: Parameters, columns: np.ndarray) -> None:
        pressed = np.isclose(parameters["log_precisions"], math.log(MAX_PRECISION)).any(axis=0)
        if pressed.any():
            warn_of_fit(
                f"The precision is at its limit of {MAX_PRECISION:g}{in_columns(pressed, columns)}"
                ", so scores depend on it, and means very near 0 or 1 are off. Rescale the values."
            )

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """Take squared Hellinger distances, since components may differ in precision alone."""
        first, second = self.law(one), self.law(other)
        between = beta.Beta((first.a[:, None] + second.a) / 2, (first.b[:, None] + second.b) / 2)
        apart = (first.log_normalizer[:, None] + second.log_normalizer) / 2
        return -np.expm1(between.log_normalizer - apart)

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        """Small shapes give draws that round to 0 or 1, which could not be scored."""
        return into_open_interval(super().draw(parameters, labels, rng))

    def information(self, parameters: Parameters) -> Parameters:
        law = self.law(parameters)
        a, b = law.a, law.b
        precision = a + b
        excess_a, excess_b = _trigamma_excess(a), _trigamma_excess(b)
        return {
            "logits": (b / precision) ** 2 * (a + excess_a) + law.mean**2 * (b + excess_b),
            "log_precisions": excess_a + excess_b - _trigamma_excess(precision),
        }

    def prior(self, name: str, cbeta: Any, theirs: ModuleType, like: Array) -> Any:
        mean, sd = _PRECISION_PRIOR
        return cbeta if name == "logits" else theirs.Normal(0 * like + mean, sd)
