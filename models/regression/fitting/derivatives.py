"""Each row's score and its derivatives in the predictors, by central differences.

A row's score depends on a few numbers only, so a handful of evaluations for all rows at once
replaces automatic differentiation, and a family needs no formula but its density.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..model.likelihood import Likelihood
from ..model.predictors import ByPredictor, Predictors

MEAN = 0
"""The place of the mean's predictor along an axis of predictors."""
_STEP = 2e-3
"""A third difference errs by step² through truncation, and by 1e-16 / step³ through rounding.
At this step both are about 1e-6, even for a score that has lost two digits."""
_NUMBERS_AT_ONCE = 2**15
"""A small table is scored at all points in one call, which saves Python's overhead. Arrays of this
size still fit in the processor's cache."""


class Derivatives(NamedTuple):
    """The rows' weighted scores. Every array has the rows along its last axis.

    The mean's predictor comes first among the predictors. It alone has random effects.
    """

    value: np.ndarray
    first: np.ndarray
    """The first derivatives, of shape (predictors, rows)."""
    second: np.ndarray
    """The second derivatives, of shape (predictors, predictors, rows)."""
    third: np.ndarray
    """The derivatives of `bend` in each predictor, of shape (predictors, rows)."""

    @property
    def slope(self) -> np.ndarray:
        """The first derivative in the mean's predictor."""
        return self.first[MEAN]

    @property
    def changes_of_slope(self) -> np.ndarray:
        """The derivatives of `slope` in each predictor, of shape (predictors, rows)."""
        return self.second[MEAN]

    @property
    def bend(self) -> np.ndarray:
        """The second derivative in the mean's predictor."""
        return self.second[MEAN, MEAN]


class _Stencil:
    """The scores at points around the predictors. A point counts its steps along each of them."""

    def __init__(self, likelihood: Likelihood, predictors: Predictors, unit: float) -> None:
        self.axes = np.eye(len(predictors), dtype=int)
        self.centre = np.zeros(len(predictors), dtype=int)
        self.steps = np.full(len(predictors), _STEP)
        self.steps[MEAN] *= unit

        points = np.array(list(self._points()))
        numbers = len(points) * len(predictors.mean)
        calls = min(len(points), numbers // _NUMBERS_AT_ONCE + 1)
        self._scores: dict[tuple[int, ...], np.ndarray] = {}
        for batch in np.array_split(points, calls):
            shifts = batch * self.steps
            shifted = ByPredictor.of(x + shifts[:, i, None] for i, x in enumerate(predictors))
            scores = likelihood.log_prob(shifted)
            self._scores.update(zip(map(tuple, batch), scores, strict=True))

    def _points(self) -> Iterator[np.ndarray]:
        """Yield every point that `first`, `second` and `third` need."""
        yield self.centre
        for axis in (*self.axes, 2 * self.axes[MEAN]):
            yield from (axis, -axis)
        for one, other in itertools.combinations(self.axes, 2):
            yield from (one + other, one - other, other - one, -one - other)

    def score(self, point: np.ndarray) -> np.ndarray:
        return self._scores[tuple(point)]

    def first(self, i: int, around: np.ndarray) -> np.ndarray:
        rise = self.score(around + self.axes[i]) - self.score(around - self.axes[i])
        return rise / (2 * self.steps[i])

    def second(self, i: int, j: int, around: np.ndarray) -> np.ndarray:
        if i == j:
            sides = self.score(around + self.axes[i]) + self.score(around - self.axes[i])
            return (sides - 2 * self.score(around)) / self.steps[i] ** 2
        rise = self.first(i, around + self.axes[j]) - self.first(i, around - self.axes[j])
        return rise / (2 * self.steps[j])

    def third(self, i: int) -> np.ndarray:
        rise = self.second(MEAN, MEAN, self.axes[i]) - self.second(MEAN, MEAN, -self.axes[i])
        return rise / (2 * self.steps[i])


def differentiate(likelihood: Likelihood, predictors: Predictors, unit: float) -> Derivatives:
    """Differentiate each row's score. `unit` is the natural scale of the mean's predictor."""
    stencil = _Stencil(likelihood, predictors, unit)
    centre = stencil.centre
    every = range(len(predictors))
    return Derivatives(
        value=stencil.score(centre),
        first=np.array([stencil.first(i, centre) for i in every]),
        second=np.array([[stencil.second(i, j, centre) for j in every] for i in every]),
        third=np.array([stencil.third(i) for i in every]),
    )
