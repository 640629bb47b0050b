"""NUTS and SVI. They start at the mode, and NUTS moves in coordinates that whiten the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace

from ..inference import arviz, trees
from ..inference.engines import Draws, FitOptions, load
from .groups import Group
from .laplace import Laplace
from .likelihood import SharedOrder
from .matrices import Curvature
from .model import Problem
from .priors import Layout, Site, Values
from .terms import RandomTerm, times

_START_SPREAD = 1.5
"""Chains start up to this many sds from the mode, so that R-hat can detect poor mixing."""
_LEARNING_RATE = 0.03
"""SVI starts at the mode, and a posterior sd is typically a few such steps."""
_PARTICLES = 4
"""Four draws in each step halve the noise of SVI's gradient."""

_MAX_WHITENED = 2000
"""Beyond this many random effects, a dense matrix would cost more than it saves."""
_DRAWS_FOR_VARIANCES = 200
"""These give each effect's sd to 5%, and the sampler's warm-up corrects the rest."""
_PLAIN_SD = 0.3
"""Without a mode, chains start within half a unit of the sites' starts, where all is finite."""
_STEP = 1e-6
"""The step of a forward difference. Its error changes the sampler's speed, never its target."""
_TINY = 1e-300
"""It keeps a logarithm finite where a scale has underflowed to 0."""


def sample_posterior(
    problem: Problem, laplace: Laplace | None, method: str, backend: str, fitting: FitOptions
) -> Draws:
    """Draw the sites' values from the posterior."""
    rng = np.random.default_rng(fitting.seed)
    sites = problem.model.sampled_sites
    if laplace is not None and laplace.is_peak:
        coordinates = _Coordinates.at(laplace, sites)
    else:
        coordinates = _Coordinates.plain(sites, problem.model.random_terms)
    size = len(coordinates.centre)

    def values_at(z: np.ndarray) -> Values:
        unconstrained, _ = coordinates(z)
        return {site.name: site.value(unconstrained[site.name]) for site in sites}

    engine, models = load(backend, __package__)
    arguments = (problem,)
    with engine.isolated(float, fitting.seed):
        if method == "nuts":
            starts = rng.uniform(-_START_SPREAD, _START_SPREAD, (fitting.chains, size))
            draws = engine.nuts(models.model, arguments, list(starts), fitting, coordinates)
            draws.values = values_at(draws.values["z"])
        else:
            guide = engine.normal_guide(models.model, arguments, values_at(np.zeros(size)))
            shapes = {site.name: site.shape for site in sites}
            draws = engine.svi(
                models.model, guide, arguments, shapes, fitting, _LEARNING_RATE, _PARTICLES
            )
    if isinstance(problem.likelihood, SharedOrder):
        draws.values["order"] = _draw_orders(
            problem, problem.likelihood, draws.values, rng, fitting.progress
        )
    return draws


def _draw_orders(
    problem: Problem, joint: SharedOrder, values: Values, rng: np.random.Generator, progress: bool
) -> np.ndarray:
    """Draw the order that the sampler summed out, as its site holds it: log k / log max_order."""

    def orders_given(sample: Values) -> np.ndarray:
        predictors = problem.model.predictors_at(sample, problem.designs)
        log_probs = joint.log_probs(predictors)
        # With Gumbel noise added, each order is the largest as often as it is probable.
        noisy = log_probs + rng.gumbel(size=log_probs.shape)
        return 1 + noisy.argmax(axis=-1)

    arrays, _ = trees.split(joint)
    numbers_in_a_draw = max(array.size for array in arrays)
    orders = arviz.over_draws(orders_given, values, numbers_in_a_draw, progress)
    return joint.family.site_value_of(orders)


@dataclass(frozen=True)
class _Coordinates:
    """A map from z, in which the sampler moves, to the sites' unconstrained values.

    An effect that the data determines keeps its size when its sd changes (centred), and one that
    the prior determines keeps its standardised value (non-centred). The posterior is closest to
    normal in between, so each standardised effect is multiplied by (scale at the mode / scale) to
    the power of its `centring`.
    """

    fixed: tuple[Site, ...]
    random: tuple[RandomTerm, ...]
    centre: np.ndarray
    """The mode of the parameters, followed by that of the effects."""
    root: np.ndarray
    """It takes the parameters' part of z to shifts of both the parameters and the effects."""
    effects_root: np.ndarray
    """It takes the rest of z to shifts of the effects. It is a matrix, or a matrix's diagonal."""
    centring: np.ndarray
    """How far the data determines each effect: 1 minus its variance, which in the prior is 1."""
    log_scales: np.ndarray
    """The logarithm of each effect's scale at the mode."""

    @classmethod
    def at(cls, laplace: Laplace, sampled: list[Site]) -> Self:
        """Whiten by Laplace's approximation. Sites that are not `sampled` are left out."""
        marginal, point = laplace.marginal, laplace.point
        names = {site.name for site in sampled}
        fixed = tuple(site for site in marginal.layout.sites if site.name in names)
        kept = marginal.layout.indices(fixed)
        root = np.linalg.cholesky(laplace.covariance[np.ix_(kept, kept)])
        if point.curvature is None:
            nothing = np.zeros(0)
            return cls(fixed, (), laplace.mode[kept], root, nothing, nothing, nothing)

        effects_root, variances = _spread_of_effects(point.curvature, marginal.effects.size)
        centring = (1 - variances).clip(0, 1)
        stepped = laplace.mode + _STEP * np.eye(len(laplace.mode))
        at_mode = _log_scales(marginal.random, marginal.layout.values(laplace.mode))
        gradients = (
            _log_scales(marginal.random, marginal.layout.values(stepped)) - at_mode
        ) / _STEP
        # The stretch brings a part of the mode's drift with it, and the root supplies the rest.
        drift = laplace.drift + (centring * point.effects * gradients).T
        centre = np.concatenate([laplace.mode[kept], point.effects])
        root = np.vstack([root, drift[:, kept] @ root])
        return cls(fixed, tuple(marginal.random), centre, root, effects_root, centring, at_mode)

    @classmethod
    def plain(cls, sampled: list[Site], random: list[RandomTerm]) -> Self:
        """Stay with the sites' own coordinates, where no mode is known."""
        effects = Layout([term.effects_site for term in random])
        fixed = Layout([site for site in sampled if site.name not in effects.slices])
        ones, zeros = np.ones(effects.size), np.zeros(effects.size)
        centre = np.concatenate([fixed.start(), zeros])
        root = _PLAIN_SD * np.eye(len(centre), fixed.size)
        return cls(tuple(fixed.sites), tuple(random), centre, root, ones, zeros, zeros)

    def __call__(self, z: Array) -> tuple[Values, Array]:
        """Return the unconstrained values, and the Jacobian's log determinant up to a constant."""
        fixed = Layout(list(self.fixed))
        vector = self.centre + times(z[..., : fixed.size], self.root)
        unconstrained = fixed.split(vector)
        if not self.random:
            return unconstrained, 0.0

        xp = namespace(z)
        noise = z[..., fixed.size :]
        is_diagonal = self.effects_root.ndim == 1
        spread = noise * self.effects_root if is_diagonal else times(noise, self.effects_root)
        scales = _log_scales(self.random, fixed.values(vector))
        log_stretch = self.centring * (self.log_scales - scales)
        effects = (vector[..., fixed.size :] + spread) * xp.exp(log_stretch)
        standard = Layout([term.effects_site for term in self.random]).split(effects)
        return unconstrained | standard, xp.sum(log_stretch, axis=-1)


def _spread_of_effects(curvature: Curvature, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a root of the effects' covariance, or only its diagonal, and their variances."""
    if count <= _MAX_WHITENED:
        root = curvature.correlate(np.eye(count))
        return root, (root**2).sum(axis=1)
    noise = np.random.default_rng(0).normal(size=(count, _DRAWS_FOR_VARIANCES))
    variances = curvature.correlate(noise).var(axis=1)
    return np.sqrt(variances), variances


def _log_scales(terms: Sequence[RandomTerm], values: Values) -> Array:
    """Compute the log sd of every random effect given the earlier ones of its block, in a vector.

    The values may be of any array library.
    """
    parts = []
    for term in terms:
        if isinstance(term, Group):  # its factor is triangular only before the centring is undone
            triangle = term.covariance.centred_factor(values)[..., None, :, :]
        else:
            triangle = term.factor(values)
        xp = namespace(triangle)
        lead = triangle.shape[:-3]
        blocks, size = term.effects_site.shape
        diagonal = xp.stack([triangle[..., i, i] for i in range(size)], axis=-1)
        of_blocks = xp.broadcast_to(xp.log(diagonal + _TINY), (*lead, blocks, size))
        parts.append(xp.reshape(of_blocks, (*lead, -1)))
    return xp.concat(parts, axis=-1)
