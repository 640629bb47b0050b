"""The beta's maximum likelihood estimate by Newton's method, for many columns at once."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import digamma, zeta

from cb_ppl.core.beta import Logs
from cb_ppl.core.numerics import sigmoid

MAX_PRECISION = 1e10
"""The log density's terms grow with the precision and cancel. Here they lose about 1e-4."""
MAX_LOGIT = 40.0
"""A sampler's extreme logits must not make a shape exactly 0. No fit by EM lies so far out."""

_MAX_STEP = 2.0
"""The gradients are exponential in a logit and a log precision, so Newton can overshoot."""
_TOLERANCE = 1e-8
"""Newton's method squares the error, so a step this short leaves only rounding."""
_MAX_ITERATIONS = 100
"""Enough to cross the whole range in the longest steps, and then bisect to the tolerance."""


def beta_mle(logs: Logs, max_logit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit of the mean and the log precision, given the mean log x and log(1 − x).

    The likelihood is log-concave in (a, b), where the cap on the logit marks out a cone. So its
    profile over the precision has one peak, which is the capped optimum.
    """
    cap = np.minimum(max_logit, MAX_LOGIT)
    log_x, log_complement = logs
    # This is 1 less the geometric means of x and 1 − x: about 1 / (2·precision) for a tight beta.
    gap = -np.expm1(np.maximum(*logs)) - np.exp(np.minimum(*logs))
    gap = gap.clip(min=1 / (2 * MAX_PRECISION))
    # The start solves the likelihood equations with log(x − 1/2) in place of the digamma function.
    first_a, first_b = (0.5 + np.exp(mean_log) / (2 * gap) for mean_log in logs)
    logits = np.log(first_a / first_b)

    def best_logits(precision: np.ndarray, start: np.ndarray) -> np.ndarray:
        def step(logits: np.ndarray) -> np.ndarray:
            a, b = precision * sigmoid(logits), precision * sigmoid(-logits)
            gradient = (log_x - digamma(a)) - (log_complement - digamma(b))
            return gradient / ((_trigamma(a) + _trigamma(b)) * a * b / precision)

        return _maximise(step, start, cap)

    def precision_step(log_precision: np.ndarray) -> np.ndarray:
        nonlocal logits
        precision = np.exp(log_precision)
        logits = best_logits(precision, logits)
        mean, complement = sigmoid(logits), sigmoid(-logits)
        a, b = precision * mean, precision * complement
        gradient = mean * (log_x - digamma(a)) + complement * (log_complement - digamma(b))
        gradient += digamma(precision)
        in_a, in_b = _trigamma(a), _trigamma(b)
        # A logit that is free to follow the precision flattens the profile.
        if_free = 1 / (1 / in_a + 1 / in_b)
        if_capped = mean**2 * in_a + complement**2 * in_b
        curvature = np.where(np.abs(logits) < cap, if_free, if_capped) - _trigamma(precision)
        return gradient / (curvature * precision)

    log_precisions = _maximise(precision_step, np.log(first_a + first_b), math.log(MAX_PRECISION))
    return best_logits(np.exp(log_precisions), logits), log_precisions


def _trigamma(x: np.ndarray) -> np.ndarray:
    return zeta(2, x)


def _maximise(
    newton_step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, limit: np.ndarray | float
) -> np.ndarray:
    """Maximise each of many unimodal functions between −limit and limit.

    The signs of the steps bracket the peak, and a step that would leave the bracket is replaced by
    bisection. No function values are compared, so their rounding does no harm.
    """
    x = start.clip(-limit, limit)
    low = np.full_like(x, -np.inf)
    high = np.full_like(x, np.inf)
    moving = np.ones(x.shape, bool)
    for _ in range(_MAX_ITERATIONS):
        step = newton_step(x).clip(-_MAX_STEP, _MAX_STEP)
        low = np.where(step > 0, x, low)
        high = np.where(step < 0, x, high)
        proposal = (x + step).clip(-limit, limit)
        overshot = (proposal != x) & ((proposal <= low) | (proposal >= high))
        proposal[overshot] = (low[overshot] + high[overshot]) / 2
        previous = x
        x = np.where(moving, proposal, x)
        moving &= np.abs(x - previous) > _TOLERANCE
        if not moving.any():
            break
    return x
