"""NUTS and SVI, from the mode and in coordinates in which the posterior is nearly white."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace

from ...inference import arviz, trees
from ...inference.engines import Draws, FitOptions, load
from ..model.likelihood import SharedOrder
from ..model.model import Problem
from ..model.sites import Layout, Site, Values
from ..model.terms.base import RandomTerm, times
from .laplace import Laplace, log_scales

_MOST_WHITENED = 2000
"""Beyond this many random effects, a dense matrix would cost more than it saves."""


@dataclass(frozen=True)
class Coordinates:
    """From z, in which the sampler moves, to the sites' free coordinates."""

    fixed: tuple[Site, ...]
    random: tuple[RandomTerm, ...]
    centre: np.ndarray
    root: np.ndarray
    """From the fixed part of z to all coordinates."""
    effects_root: np.ndarray
    """From the rest of z to the effects: a matrix, or its diagonal."""
    shares: np.ndarray
    """How far each effect is centred, as `Laplace.centring` explains."""
    log_scales: np.ndarray

    @classmethod
    def at(cls, laplace: Laplace, sampled: list[Site]) -> Self:
        marginal = laplace.marginal
        curvature = laplace.point.curvature
        names = [s.name for s in sampled]
        fixed = tuple(site for site in marginal.layout.sites if site.name in names)
        kept = np.r_[tuple(marginal.layout.places[site.name] for site in fixed)]
        root = np.linalg.cholesky((laplace.root @ laplace.root.T)[np.ix_(kept, kept)])
        if curvature is None:
            return cls(fixed, (), laplace.mode[kept], root, *[np.zeros(0)] * 3)
        if (count := marginal.effects.size) <= _MOST_WHITENED:
            effects_root = curvature.colour(np.eye(count))
            variances = (effects_root**2).sum(axis=1)
        else:
            variances = curvature.colour(np.random.default_rng(0).normal(size=(count, 200))).var(
                axis=1
            )
            effects_root = np.sqrt(variances)
        shares, drift = laplace.centring(variances)
        centre = np.r_[laplace.mode[kept], laplace.point.effects]
        root = np.vstack([root, drift[:, kept] @ root])
        scales = log_scales(marginal.random, marginal.layout.values(laplace.mode))
        return cls(fixed, tuple(marginal.random), centre, root, effects_root, shares, scales)

    @classmethod
    def plain(cls, sampled: list[Site], random: list[RandomTerm]) -> Self:
        """Where no mode is known."""
        names = [term.sites[-1].name for term in random]
        fixed = Layout([site for site in sampled if site.name not in names])
        count = Layout([term.sites[-1] for term in random]).size
        centre = np.r_[fixed.start(), np.zeros(count)]
        root = 0.3 * np.eye(fixed.size + count, fixed.size)
        return cls(
            tuple(fixed.sites), tuple(random), centre, root, np.ones(count), *np.zeros((2, count))
        )

    def __call__(self, z: Array) -> tuple[Values, Array]:
        """Also the logarithm of the Jacobian's determinant, up to a constant."""
        fixed = Layout(list(self.fixed))
        vector = self.centre + times(z[..., : fixed.size], self.root)
        free = fixed.free(vector)
        if not self.random:
            return free, 0.0
        xp, noise = namespace(z), z[..., fixed.size :]
        spread = (
            times(noise, self.effects_root)
            if self.effects_root.ndim > 1
            else noise * self.effects_root
        )
        log_stretch = self.shares * (
            self.log_scales - log_scales(self.random, fixed.values(vector))
        )
        effects = (vector[..., fixed.size :] + spread) * xp.exp(log_stretch)
        standard = Layout([term.sites[-1] for term in self.random]).free(effects)
        return free | standard, xp.sum(log_stretch, axis=-1)


def sample(
    problem: Problem, laplace: Laplace | None, method: str, backend: str, fitting: FitOptions
) -> Draws:
    """Draws of the sites' values."""
    model, rng = problem.model, np.random.default_rng(fitting.seed)
    sites = model.sampled_sites
    coordinates = (
        Coordinates.at(laplace, sites)
        if laplace is not None and laplace.is_peak
        else Coordinates.plain(sites, model.random_terms)
    )

    def values_at(z: np.ndarray) -> Values:
        free, _ = coordinates(z)
        return {site.name: site.value(free[site.name]) for site in sites}

    engine, models = load(backend, __package__)
    with engine.isolated(float, fitting.seed):
        arguments, size = (problem,), len(coordinates.centre)
        if method == "nuts":
            starts = list(rng.uniform(-1.5, 1.5, (fitting.chains, size)))
            draws = engine.nuts(models.model, arguments, starts, fitting, coordinates)
            draws.values = values_at(draws.values["z"])
        else:
            guide = engine.normal_guide(models.model, arguments, values_at(np.zeros(size)))
            shapes = {site.name: site.shape for site in sites}
            draws = engine.svi(models.model, guide, arguments, shapes, fitting, 0.03, particles=4)
    if isinstance(problem.likelihood, SharedOrder):
        draws.values["order"] = _draw_orders(problem, draws.values, rng, fitting.progress)
    return draws


def _draw_orders(
    problem: Any, values: Values, rng: np.random.Generator, progress: bool
) -> np.ndarray:
    """From its conditional law, as the share of log max_order that the site holds."""
    likelihood = problem.likelihood

    def orders(sample: Values) -> np.ndarray:
        log_probs = likelihood.log_probs(problem.model.predictors_at(sample, problem.designs))
        return 1 + (log_probs + rng.gumbel(size=log_probs.shape)).argmax(axis=-1)

    size = max(leaf.size for leaf in trees.split(likelihood)[0])
    return np.log(arviz.over_draws(orders, values, size, progress)) / np.log(
        max(len(likelihood.orders), 2)
    )
