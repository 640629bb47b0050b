"""A normal approximation at the posterior's mode, in NumPy and SciPy alone."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize

from cb_ppl.core.arrays import namespace

from ...messages import listing, progress_bar, warn_of_fit
from ..model.sites import Values
from .marginal import Marginal, Point

_TOLERANCE = 1e-8
"""Of twice the gain that a further Newton step would bring."""
_MOST_CHECKS = 24


def _root_of_inverse(information: np.ndarray) -> np.ndarray:
    """R with R·Rᵀ = information⁻¹, where a flat or convex direction counts as slightly concave."""
    strengths, directions = np.linalg.eigh(information)
    return directions / np.sqrt(np.maximum(np.abs(strengths), 1e-6))


def _newton(marginal: Marginal, progress: bool) -> tuple[np.ndarray, Point]:
    """The mode with every random effect at 0."""
    vector, linear = marginal.layout.start(), np.concatenate(marginal.places)
    for _ in progress_bar(range(100), "Newton steps", progress):
        point = marginal.without_effects(vector)
        information = marginal.information(vector, point.derivatives.second)
        root, step = _root_of_inverse(information[np.ix_(linear, linear)]), np.zeros_like(vector)
        step[linear] = root @ (point.gradient[linear] @ root)
        if not point.gradient @ step > _TOLERANCE:
            break
        step *= min(1, 3 / np.abs(step).max())
        while (
            point.gradient @ step > 1e-4
            and not marginal.value_without_effects(vector + step) > point.value
        ):
            step /= 2
        vector = vector + step
    return vector, point


def _quasi_newton(
    marginal: Marginal, start: np.ndarray, root: np.ndarray, progress: bool
) -> np.ndarray:
    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        bar.update()
        try:
            point = marginal.at(start + root @ z)
        except np.linalg.LinAlgError:
            return np.inf, z
        return (-point.value, -point.gradient @ root) if np.isfinite(point.value) else (np.inf, z)

    with progress_bar((), "steps to the mode", progress) as bar:
        best = optimize.minimize(loss, 0 * start, jac=True, method="BFGS", options={"gtol": 1e-3})
    return start + root @ best.x


@dataclass(frozen=True)
class Laplace:
    marginal: Marginal
    mode: np.ndarray
    point: Point
    root: np.ndarray
    """Of the covariance."""
    drift: np.ndarray
    """How the standardised effects' mode moves with each free coordinate."""
    is_peak: bool

    @classmethod
    def fit(cls, marginal: Marginal, progress: bool) -> Self:
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            mode, point = _newton(marginal, progress)
            information = marginal.information(mode, point.derivatives.second)
            drift = np.zeros((marginal.effects.size, len(mode)))
            if marginal.random:
                scales = np.setdiff1d(np.arange(len(mode)), np.concatenate(marginal.places))
                information[scales, scales] = 20
                mode = _quasi_newton(marginal, mode, _root_of_inverse(information), progress)
                point, steps = marginal.at(mode), 0.02 * np.diag(information).clip(1) ** -0.5
                for place, step in progress_bar(list(enumerate(steps)), "curvature", progress):
                    near = copy.copy(marginal).at(mode + step * np.eye(1, len(mode), place)[0])
                    information[place] = (point.gradient - near.gradient) / step
                    drift[:, place] = (near.effects - point.effects) / step
                information = (information + information.T) / 2
        if not (np.isfinite(point.value) and np.isfinite(information).all()):
            raise FloatingPointError("No mode of the likelihood was found. Try a simpler model.")
        root = _root_of_inverse(information)
        is_peak = (
            np.linalg.eigvalsh(information)[0] > 1e-4
            and np.sum((point.gradient @ root) ** 2) < 0.01
        )
        return cls(marginal, mode, point, root, drift, bool(is_peak))

    def _log_scales(self, vectors: np.ndarray) -> np.ndarray:
        return log_scales(self.marginal.random, self.marginal.layout.values(vectors))

    def centring(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the data decides each effect, and the drift of effects centred that far.

        An effect that the data decides keeps its size when its sd changes, and one that the prior
        decides keeps its standardised value. Between the two the posterior is closest to normal.
        """
        shares, at_mode = (1 - variances).clip(0, 1), self._log_scales(self.mode)
        slopes = (self._log_scales(self.mode + 1e-6 * np.eye(len(self.mode))) - at_mode) / 1e-6
        return shares, self.drift + (shares * self.point.effects * slopes).T

    def draw(self, count: int, rng: np.random.Generator) -> Values:
        """The sites' values. The fixed parameters' draws have exactly the mean and covariance."""
        noise = rng.standard_normal((count, len(self.mode)))
        if count > 2 * len(self.mode):
            noise -= noise.mean(axis=0)
            noise = noise @ np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(noise.T)))).T
        shifts = noise @ self.root.T
        vectors = self._bounded(self.mode + shifts)
        values = self.marginal.layout.values(vectors)
        if self.point.curvature is None:
            return values
        spread = self.point.curvature.colour(rng.standard_normal((len(self.drift), count))).T
        shares, drift = self.centring(np.mean(spread**2, axis=0))
        stretch = np.exp(shares * (self._log_scales(self.mode) - self._log_scales(vectors)))
        effects = (self.point.effects + (vectors - self.mode) @ drift.T + spread) * stretch
        return values | self.marginal.effects.values(effects)

    def _bounded(self, vectors: np.ndarray) -> np.ndarray:
        """At a boundary, such as an sd of 0, a free coordinate's spread is as good as infinite."""
        for site in self.marginal.layout.sites:
            if site.law != "Normal":
                part = vectors[..., self.marginal.layout.places[site.name]]
                part.clip(-30, 30 if site.law != "HalfNormal" else 5, out=part)
        return vectors

    def estimates(self, report: Any) -> tuple[Values, Values]:
        """The reported parameters at the mode, and their standard errors by the delta method."""
        steps = 1e-5 * self.root.T / np.abs(self.root).max(axis=0).clip(1)[:, None]
        vectors = np.vstack([self.mode, self.mode + steps])
        effects = np.tile(self.point.effects, (len(vectors), 1))
        values = report(
            self.marginal.layout.values(vectors) | self.marginal.effects.values(effects)
        )
        sizes = np.linalg.norm(self.root, axis=0) / np.linalg.norm(steps, axis=1)
        errors = {k: np.linalg.norm((v[1:] - v[0]).T * sizes, axis=-1).T for k, v in values.items()}
        return {name: value[0] for name, value in values.items()}, errors

    def criticise(self) -> bool:
        """Warn unless the density falls about as a normal one does, two sds from the mode."""
        marginal, covariance, poor = copy.copy(self.marginal), self.root @ self.root.T, []
        names = [site.name for site in marginal.layout.sites for _ in range(site.start.size)]
        # A coefficient that many rows inform is as good as normal, and costly to check.
        order = np.argsort(-np.diag(covariance))
        for place in order[: _MOST_CHECKS if not marginal.random else 6]:
            if (sd := covariance[place, place] ** 0.5) < 0.05:
                break
            with np.errstate(all="ignore"):
                falls = [self._fall(marginal, side * covariance[place] / sd) for side in (-2, 2)]
            poor += [] if all(0.8 < fall < 5 for fall in falls) else [names[place]]
        if poor or not self.is_peak:
            where = f" in {listing(dict.fromkeys(poor))}" if poor else ""
            warn_of_fit(
                f"The normal approximation is poor{where}: the posterior is skewed or flat, or "
                'its mode lies at a boundary. Use method="nuts", with priors.'
            )
        return self.is_peak and not poor

    def _fall(self, marginal: Marginal, shift: np.ndarray) -> float:
        vector = self._bounded(self.mode + shift)
        try:
            value = (
                marginal.at(vector).value
                if marginal.random
                else marginal.value_without_effects(vector)
            )
        except np.linalg.LinAlgError:
            return np.inf
        return self.point.value - value


def log_scales(terms: Any, values: Values) -> Any:
    """Of all random effects, in one vector. For any array library."""
    parts = []
    for term in terms:
        factor, shape = term.factor(values), term.sites[-1].shape
        xp, lead = namespace(factor), factor.shape[:-3]
        diagonal = xp.stack([factor[..., i, i] for i in range(shape[1])], axis=-1)
        parts.append(
            xp.reshape(xp.broadcast_to(xp.log(diagonal + 1e-300), (*lead, *shape)), (*lead, -1))
        )
    return xp.concat(parts, axis=-1)
