"""Each row's score and its derivatives in the predictors, by central differences.

A row's score depends on a few numbers only, so a handful of evaluations for all rows at once
replaces automatic differentiation, and a family needs no formula but its density.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ..model.likelihood import Likelihood

_STEP = 2e-3
_NUMBERS_AT_ONCE = 2**15


class Derivatives(NamedTuple):
    """Each has the rows along its last axis."""

    value: np.ndarray
    first: np.ndarray
    """(predictors, rows)"""
    second: np.ndarray
    """(predictors, predictors, rows)"""
    third: np.ndarray
    """Twice in the mean's predictor, and once in each: (predictors, rows)."""


def differentiate(likelihood: Likelihood, predictors: list[np.ndarray], unit: float) -> Derivatives:
    count, axes = len(predictors), np.eye(len(predictors), dtype=int)
    steps = _STEP * np.array([unit, *[1.0] * (count - 1)])
    points = [0 * axes[0], *axes, *-axes, 2 * axes[0], -2 * axes[0]]
    for i, j in itertools.combinations(range(count), 2):
        points += [a * axes[i] + b * axes[j] for a in (1, -1) for b in (1, -1)]
    shifts, values = np.array(points) * steps, []
    parts = min(len(shifts), len(shifts) * len(predictors[0]) // _NUMBERS_AT_ONCE + 1)
    for part in np.array_split(shifts, parts):
        values += list(
            likelihood.log_prob([x + part[:, i, None] for i, x in enumerate(predictors)])
        )
    at = {tuple(point): value for point, value in zip(points, values, strict=True)}

    def f(point: np.ndarray) -> np.ndarray:
        return at[tuple(point)]

    def bend(around: np.ndarray, i: int) -> np.ndarray:
        return (f(around + axes[i]) - 2 * f(around) + f(around - axes[i])) / steps[i] ** 2

    def twist(i: int, j: int) -> np.ndarray:
        corners = (a * b * f(a * axes[i] + b * axes[j]) for a in (1, -1) for b in (1, -1))
        return sum(corners) / (4 * steps[i] * steps[j])

    centre, every = points[0], range(count)
    return Derivatives(
        f(centre),
        np.array([(f(axes[i]) - f(-axes[i])) / (2 * steps[i]) for i in every]),
        np.array([[bend(centre, i) if i == j else twist(i, j) for j in every] for i in every]),
        np.array([(bend(axes[i], 0) - bend(-axes[i], 0)) / (2 * steps[i]) for i in every]),
    )
