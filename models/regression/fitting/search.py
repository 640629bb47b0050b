"""Climbing to the mode of the marginal posterior, and measuring the curvature there."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from ...support.messages import progress_bar
from .chart import Chart
from .marginal import SAFE_GAIN, Marginal, Point

_LEAST_INFORMATION = 1e-6
"""A flat direction counts as having an sd of 1,000, so that it can be inverted."""
_CONVERGED_GAIN = 1e-8
"""Newton's method stops when gradient·step is below this: 1e-4 sds from the mode."""
_MOST_STEPS = 100
"""An inner mode takes about ten. Towards a boundary each step adds 1 to a free coordinate."""
_LONGEST_STEP = 3.0
"""Free coordinates are logarithms, logits and standardised coefficients. A longer step could
reach the flat ground near a boundary, from which no gradient leads back."""
_SCALE_INFORMATION = 20.0
"""A first guess for a log sd. Each well-measured level gives 2, so this stands for ten levels."""
_CONVERGED_SLOPE = 1e-3
"""BFGS moves in coordinates whose sds are about 1, so it stops about 1e-3 sds from the mode."""
_CURVATURE_STEP = 0.02
"""The step, in sds, of the gradient's differences. It is long enough to drown the gradient's own
error, and so short that the curvature changes by under 1% along it."""


class Peak(NamedTuple):
    """The shape of the posterior around a point."""

    information: np.ndarray
    """Minus the Hessian in the parameters."""
    drift: np.ndarray
    """How the standardised effects' mode moves with each parameter: (effects, parameters)."""


def replaced(vector: np.ndarray, place: int, value: float) -> np.ndarray:
    """Copy a vector, with another value in one place."""
    changed = vector.copy()
    changed[place] = value
    return changed


def root_of_inverse(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Compute R with R·Rᵀ = information⁻¹ among the `free` places, and 0 for all others.

    R is the symmetric root, which is unique. Eigenvectors alone could change their signs with
    rounding, and seeded draws with them. A convex direction counts as concave.
    """
    block = np.ix_(free, free)
    strengths, directions = np.linalg.eigh(information[block])
    sds = np.maximum(np.abs(strengths), _LEAST_INFORMATION) ** -0.5
    root = np.zeros_like(information)
    root[block] = (directions * sds) @ directions.T
    return root


def newton(marginal: Marginal, start: np.ndarray, free: np.ndarray, progress: bool) -> Point:
    """Find the mode in the `free` places, with every random effect at 0."""
    free = np.intersect1d(free, marginal.linear_places)
    vector = start
    for _ in progress_bar(range(_MOST_STEPS), "Newton steps", progress):
        point = marginal.without_effects(vector)
        root = root_of_inverse(marginal.information_given_effects(point), free)
        step = root @ (root @ point.gradient)
        if not _CONVERGED_GAIN < point.gradient @ step < np.inf:
            break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        while point.gradient @ step > SAFE_GAIN:
            if marginal.value_without_effects(vector + step) > point.value:
                break
            step /= 2
        vector = vector + step
    return point


def _rough_information(marginal: Marginal, point: Point) -> np.ndarray:
    """Guess the information, well enough to scale the steps of a search or a difference."""
    information = marginal.information_given_effects(point)
    information[marginal.scale_places, marginal.scale_places] = _SCALE_INFORMATION
    return information


def climb(
    marginal: Marginal, start: Point, free: np.ndarray, progress: bool, chart: Chart | None = None
) -> Point:
    """Find the mode in the `free` places, with the random effects integrated out.

    Only the gradient is known, so this takes BFGS, in coordinates that are roughly white.
    """
    if not marginal.random:
        return newton(marginal, start.vector, free, progress)
    root = root_of_inverse(_rough_information(marginal, start), free)
    chart = chart or Chart(start.vector)
    guess = start.effects

    def loss(white: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal guess
        bar.update()
        shift = root @ white
        try:
            point = marginal.at(chart.vector(shift), guess)
        except np.linalg.LinAlgError:
            return np.inf, white
        if not np.isfinite(point.value):
            return np.inf, white
        guess = point.effects
        return -point.value, -chart.pull_back(shift, point.gradient) @ root

    with progress_bar((), "steps to the mode", progress) as bar:
        origin = np.zeros(len(root))
        best = optimize.minimize(
            loss, origin, jac=True, method="BFGS", options={"gtol": _CONVERGED_SLOPE}
        )
    return marginal.at(chart.vector(root @ best.x), guess)


def find_mode(marginal: Marginal, progress: bool) -> Point:
    """Find the mode in all parameters, from the sites' own starts."""
    every = np.arange(marginal.layout.size)
    point = newton(marginal, marginal.layout.start(), every, progress)
    if marginal.random:
        # A prior keeps the sds away from 0, so only the likelihood needs a way through it.
        chart = Chart.through_zero(marginal, point.vector) if marginal.flat else None
        point = climb(marginal, point, every, progress, chart)
    if (prior := marginal.order_prior) is None:
        return point

    # Uneven weights give the order several modes, so a second search starts at the best order.
    predictors = marginal.predictors(point.vector)
    if point.curvature is not None:
        of_effects = point.curvature.loadings.times(point.effects)
        predictors = predictors.with_mean(predictors.mean + of_effects)
    best = prior.best_whole_order(marginal.likelihood, predictors)
    vector = replaced(point.vector, prior.place, best)
    second = climb(marginal, marginal.at(vector, point.effects), every, progress)
    return second if second.value > point.value else point


def measure_peak(marginal: Marginal, mode: Point, free: np.ndarray, progress: bool) -> Peak:
    """Measure the curvature in the `free` places, by differences of the gradient if need be."""
    information = _rough_information(marginal, mode)
    drift = np.zeros((marginal.effects.size, len(mode.vector)))
    if not marginal.random:
        return Peak(information, drift)
    sds = np.diag(information).clip(min=1) ** -0.5
    for place in progress_bar(free, "curvature", progress):
        step = _CURVATURE_STEP * sds[place]
        vector = replaced(mode.vector, place, mode.vector[place] + step)
        near = marginal.at(vector, mode.effects)
        information[place] = (mode.gradient - near.gradient) / step
        drift[:, place] = (near.effects - mode.effects) / step
    return Peak((information + information.T) / 2, drift)
