"""What the Pyro and the NumPyro pair of a mixture share."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from cb_ppl.core.arrays import Array, clamp

from ..support.messages import listing, one_of
from .families import FAMILIES
from .families.base import Parameters


class Pair:
    """A mixture's family and start, and the sites that follow from them."""

    weights: Array
    start: Parameters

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

    def _guide_sites(self, rows: Array) -> list[tuple[str, str, Array, Array]]:
        """List each latent parameter's name, its guide's suffix, its start and its unit."""
        units = self.family.standard_errors(self.weights, self.start, rows)
        return [
            (name, "" if name == "logits" else f"_{name}", self.start[name], units[name])
            for name in self.family.latent
        ]


def capped(parameters: Parameters, max_logit: float | None) -> Parameters:
    if max_logit is None:
        return parameters
    return parameters | {"logits": clamp(parameters["logits"], -max_logit, max_logit)}
