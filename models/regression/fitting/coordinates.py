"""Coordinates in which the posterior is nearly standard normal, so that NUTS takes long steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace

from ..model.sites import Layout, Site, Values
from ..model.terms.base import RandomTerm, times
from ..model.terms.group import Group
from .curvature import Curvature
from .laplace import Laplace

_MOST_WHITENED = 2000
"""Beyond this many random effects, a dense matrix would cost more than it saves."""
_DRAWS_FOR_VARIANCES = 200
"""These give each effect's sd to 5%, and the sampler's warm-up corrects the rest."""
_PLAIN_SD = 0.3
"""Without a mode, chains start within half a unit of the sites' starts, where all is finite."""
_STEP = 1e-6
"""The step of a forward difference. Its error changes the sampler's speed, never its target."""
_TINY = 1e-300
"""It keeps a logarithm finite where a scale has underflowed to 0."""


@dataclass(frozen=True)
class Coordinates:
    """A map from z, in which the sampler moves, to the sites' free coordinates.

    An effect that the data decides keeps its size when its sd changes, and one that the prior
    decides keeps its standardised value. Between the two the posterior is closest to normal, so
    each standardised effect is stretched by (scale at the mode / scale) to the power of its share.
    """

    fixed: tuple[Site, ...]
    random: tuple[RandomTerm, ...]
    centre: np.ndarray
    """The mode of the parameters, followed by that of the effects."""
    root: np.ndarray
    """It takes the parameters' part of z to shifts of both the parameters and the effects."""
    effects_root: np.ndarray
    """It takes the rest of z to shifts of the effects. It is a matrix, or a matrix's diagonal."""
    shares: np.ndarray
    """How far the data decides each effect: 1 less its variance, which in the prior is 1."""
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
        shares = (1 - variances).clip(0, 1)
        stepped = laplace.mode + _STEP * np.eye(len(laplace.mode))
        at_mode = log_scales(marginal.random, marginal.layout.values(laplace.mode))
        slopes = (log_scales(marginal.random, marginal.layout.values(stepped)) - at_mode) / _STEP
        # The stretch brings a part of the mode's drift with it, and the root supplies the rest.
        drift = laplace.drift + (shares * point.effects * slopes).T
        centre = np.concatenate([laplace.mode[kept], point.effects])
        root = np.vstack([root, drift[:, kept] @ root])
        return cls(fixed, tuple(marginal.random), centre, root, effects_root, shares, at_mode)

    @classmethod
    def plain(cls, sampled: list[Site], random: list[RandomTerm]) -> Self:
        """Stay with the sites' own coordinates, where no mode is known."""
        effects = Layout([term.effects_site for term in random])
        fixed = Layout([site for site in sampled if site.name not in effects.places])
        ones, zeros = np.ones(effects.size), np.zeros(effects.size)
        centre = np.concatenate([fixed.start(), zeros])
        root = _PLAIN_SD * np.eye(len(centre), fixed.size)
        return cls(tuple(fixed.sites), tuple(random), centre, root, ones, zeros, zeros)

    def __call__(self, z: Array) -> tuple[Values, Array]:
        """Return the free coordinates, and the Jacobian's log determinant up to a constant."""
        fixed = Layout(list(self.fixed))
        vector = self.centre + times(z[..., : fixed.size], self.root)
        free = fixed.free(vector)
        if not self.random:
            return free, 0.0

        xp = namespace(z)
        noise = z[..., fixed.size :]
        is_diagonal = self.effects_root.ndim == 1
        spread = noise * self.effects_root if is_diagonal else times(noise, self.effects_root)
        scales = log_scales(self.random, fixed.values(vector))
        log_stretch = self.shares * (self.log_scales - scales)
        effects = (vector[..., fixed.size :] + spread) * xp.exp(log_stretch)
        standard = Layout([term.effects_site for term in self.random]).free(effects)
        return free | standard, xp.sum(log_stretch, axis=-1)


def _spread_of_effects(curvature: Curvature, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a root of the effects' covariance, or only its diagonal, and their variances."""
    if count <= _MOST_WHITENED:
        root = curvature.colour(np.eye(count))
        return root, (root**2).sum(axis=1)
    noise = np.random.default_rng(0).normal(size=(count, _DRAWS_FOR_VARIANCES))
    variances = curvature.colour(noise).var(axis=1)
    return np.sqrt(variances), variances


def log_scales(terms: Sequence[RandomTerm], values: Values) -> Array:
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
