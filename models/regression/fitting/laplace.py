"""A normal approximation at the posterior's mode, in NumPy and SciPy alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..model.sites import Values
from .boundaries import Scale, find_undetermined, move_to_boundaries
from .marginal import Marginal, Point, mean_of_effects
from .search import climb, find_mode, measure_peak, root_of_inverse

Report = Callable[[Values], Values]
"""A function from the sites' values to the parameters as users see them."""

_LEAST_CURVATURE = 1e-4
"""A direction with less is flat: its sd is over 100, in coordinates whose natural size is 1."""
_FURTHEST = 0.1
"""A point further than so many sds from the mode, by its own gradient, has not converged."""
_REPORT_STEP = 1e-7
"""About the root of the rounding error, which is the best step for a forward difference."""


@dataclass(frozen=True)
class Laplace:
    """The mode, and the normal law around it. Held parameters have no spread."""

    marginal: Marginal
    point: Point
    root: np.ndarray
    """The symmetric root of the parameters' covariance."""
    drift: np.ndarray
    """How the standardised effects' mode moves with each parameter: (effects, parameters)."""
    is_peak: bool
    """Whether the search ended at a maximum in all parameters that are not held."""
    at_boundary: list[int]
    """The places of the parameters that are held at a boundary."""
    undetermined: list[int]
    """The places of those that are held because the likelihood is flat in them."""

    @classmethod
    def fit(cls, marginal: Marginal, progress: bool, mode: Point | None = None) -> Self:
        """Find the mode, if it is not known, and its curvature.

        Raises:
            FloatingPointError: unless both are finite.
        """
        at_boundary: list[int] = []
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            point = mode or find_mode(marginal, progress)
            if marginal.flat:  # a prior keeps the mode inside
                vector, at_boundary = move_to_boundaries(marginal, point)
            free = np.setdiff1d(np.arange(marginal.layout.size), at_boundary)
            if at_boundary:
                point = climb(marginal, marginal.at(vector, point.effects), free, progress)
            information, drift = measure_peak(marginal, point, free, progress)
        if not (np.isfinite(point.value) and np.isfinite(information).all()):
            raise FloatingPointError("No mode of the likelihood was found. Try a simpler model.")

        undetermined = find_undetermined(marginal, information, free) if marginal.flat else []
        free = np.setdiff1d(free, undetermined)
        root = root_of_inverse(information, free)
        curvatures = np.linalg.eigvalsh(information[np.ix_(free, free)])
        is_concave = curvatures.min() > _LEAST_CURVATURE
        is_peak = bool(is_concave and np.linalg.norm(root @ point.gradient) < _FURTHEST)
        return cls(marginal, point, root, drift, is_peak, at_boundary, undetermined)

    @property
    def mode(self) -> np.ndarray:
        return self.point.vector

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.marginal, self.mode, np.sqrt(np.diag(self.covariance)))

    def _values(self, vectors: np.ndarray, effects: np.ndarray) -> Values:
        """Name the sites' values. One row of either argument serves all rows of the other."""
        lead = np.broadcast_shapes(vectors.shape[:-1], effects.shape[:-1])
        vectors, effects = (np.broadcast_to(x, (*lead, x.shape[-1])) for x in (vectors, effects))
        return self.marginal.layout.values(vectors) | self.marginal.effects.values(effects)

    def linearise(self, report: Report) -> tuple[Values, Values]:
        """Report the mode, and the slopes of that report in standard normal coordinates.

        The coordinates run along the slopes' first axis. The effects follow their mode.
        """
        # The first row takes no step, and each other one steps along one parameter.
        steps = _REPORT_STEP * np.eye(len(self.mode) + 1, len(self.mode), -1)
        effects = self.point.effects + steps @ self.drift.T
        reported = report(self._values(self.mode + steps, effects))
        centres, slopes = {}, {}
        for name, value in reported.items():
            centres[name] = value[0]
            jacobian = (value[1:] - value[0]) / _REPORT_STEP
            slopes[name] = np.tensordot(self.root, jacobian, axes=1)
        return centres, slopes

    def draw(self, report: Report, count: int, rng: np.random.Generator) -> Values:
        """Draw the reported parameters and random effects."""
        noise = _balanced_noise(count, len(self.mode), rng)
        vectors = self.scale(noise @ self.root)
        # The effects that this reports are placeholders, which the lines below replace.
        draws = report(self._values(vectors, self.point.effects))
        if self.point.curvature is None:
            return draws

        # The effects are drawn in the predictor's units, in which the data holds them in place.
        # Multiplying standardised effects by drawn sds would tear them from the data.
        spread = self.point.curvature.colour(rng.standard_normal((len(self.drift), count))).T
        centre = mean_of_effects(self.point.derivatives, self.point.curvature, self.point.effects)
        given_mode = self._report_effects(self._values(self.mode, centre + spread))
        _, slopes = self.linearise(self._report_effects)
        for name, effects in given_mode.items():
            draws[name] = effects + np.tensordot(noise, slopes[name], axes=1)
        return draws

    @property
    def effect_names(self) -> list[str]:
        """The names under which the random effects are reported."""
        return list(self._report_effects(self._values(self.mode[None], self.point.effects)))

    def _report_effects(self, values: Values) -> Values:
        """Report the random terms' arrays, without their single numbers such as sds."""
        reported: Values = {}
        for term in self.marginal.random:
            reported |= term.report(values)
        return {name: value for name, value in reported.items() if value.ndim > 1}


def _balanced_noise(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw standard normal rows whose mean is exactly 0 and whose covariance is exactly I."""
    noise = rng.standard_normal((count, size))
    if count <= 2 * size:  # so few rows have a covariance that is close to singular
        return noise
    noise -= noise.mean(axis=0)
    root = np.linalg.cholesky(noise.T @ noise / (count - 1))
    return noise @ np.linalg.inv(root).T
