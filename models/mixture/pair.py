"""What the Pyro and the NumPyro pair of a mixture share."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import clamp, logsumexp

from ..support.messages import listing, one_of
from .families import FAMILIES
from .families.base import Parameters

_WEAK = 0.01
"""The default prior's α and β. It costs α·|logit| nats, so a far logit gets less."""
_MOST_RANK = 10
"""The guide's correlations run along so many directions, at a cost linear in the columns."""


def default_prior(logits: Array) -> tuple[Array, Array, Array]:
    """Return α, β and ν for each logit, such that the prior weighs as one row at the most."""
    strength = 1 / clamp(abs(logits), 1 / _WEAK, math.inf)
    return strength, strength, 0 * strength


def _idle(z: Array) -> Array:
    """Return what a coordinate that moves nothing adds to the guide, to aim it at Normal(0, 1)."""
    return (z**2 + math.log(2 * math.pi)) / 2


class Pair:
    """A mixture's family and start, and the sites that follow from them."""

    weights: Array
    start: Parameters
    held: Parameters

    def _set(self, likelihood: str, start: Parameters, max_logit: float | None) -> None:
        one_of("likelihood", likelihood, FAMILIES)
        self.family = FAMILIES[likelihood]
        self.start = start
        self.max_logit = max_logit
        self.logits = start["logits"]
        if set(start) != set(self.family.names):
            raise ValueError(
                f"The {likelihood} likelihood starts from {listing(self.family.names)}."
            )
        self.family.check_parameters(start)

    def _parameters(
        self, sample: Callable[..., Array], cbeta: Any, theirs: ModuleType
    ) -> Parameters:
        """Draw the latent ones from their priors, by a back end's `sample`, and add the others."""
        parameters = dict(self.start)
        for name in self.family.latent:
            prior = self.family.prior(name, cbeta, theirs, self.logits)
            parameters[name] = sample(name, prior.expand(self.logits.shape).to_event(2))
        return capped(parameters, self.max_logit)

    def _guide_shape(self) -> tuple[int, int]:
        """Return the size of the guide's normal, and the rank of its correlations."""
        size = len(self.weights) + len(self.family.latent) * math.prod(self.logits.shape)
        return size, min(size, _MOST_RANK)

    def _guide_normal(self, shift: Array, factor: Array, spread: Array, theirs: ModuleType) -> Any:
        """The weights come first. They have no shift, since `counts` places them."""
        xp = namespace(shift)
        mean = xp.concat([xp.zeros_like(self.weights), shift])
        return theirs.LowRankMultivariateNormal(mean, factor, spread**2)

    def _guide_weights(self, z: Array, counts: Array, rows: Array) -> tuple[Array, Array]:
        """Move each log count by its standard error, which for a standard z is near a Dirichlet."""
        xp = namespace(z)
        precisions = 1 + rows * self.weights
        logs = xp.log(counts) + z * precisions**-0.5
        logs = logs - logsumexp(logs)[..., None]
        proportions = precisions / xp.sum(precisions)
        common = xp.sum(z * proportions**0.5, axis=-1)  # a move of all counts alike changes nothing
        log_scale = (xp.sum(xp.log(precisions)) - xp.log(xp.sum(precisions))) / 2
        return xp.exp(logs), _idle(common) + log_scale - xp.sum(logs, axis=-1)

    def _guide_sites(self, z: Array, counts: Array, rows: Array) -> dict[str, tuple[Array, Array]]:
        """Map the guide's normal to each site's value, with the log density that the map adds."""
        xp = namespace(z)
        used = len(self.weights)
        weights, log_density = self._guide_weights(z[..., :used], counts, rows)
        sites = {"weights": (weights, log_density)}
        # A component is less sure in the draws that give it less weight.
        widening = ((1 + rows * self.weights) / (1 + rows * weights))[..., None] ** 0.5
        for name, error in self.family.standard_errors(self.weights, self.start, rows).items():
            size = math.prod(error.shape)
            part = xp.reshape(z[..., used : used + size], (*z.shape[:-1], *error.shape))
            used += size
            unit = widening * error
            value, log_density = self.start[name] + unit * part, -xp.log(unit)
            if name in self.held:
                value = xp.where(self.held[name], self.start[name], value)
                log_density = xp.where(self.held[name], _idle(part), log_density)
            sites[name] = value, xp.sum(log_density, axis=(-2, -1))
        return sites


def capped(parameters: Parameters, max_logit: float | None) -> Parameters:
    if max_logit is None:
        return parameters
    return parameters | {"logits": clamp(parameters["logits"], -max_logit, max_logit)}
