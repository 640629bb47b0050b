"""What the Pyro and the NumPyro pair of a mixture share."""

from typing import Any

from cb_ppl.core.arrays import Array, clamp

from ..support.messages import listing, one_of
from .families import FAMILIES
from .families.base import Parameters


class Pair:
    weights: Array
    start: Parameters

    def _set(self, likelihood: str, start: Parameters, max_logit: float | None) -> None:
        one_of("likelihood", likelihood, FAMILIES)
        self.family, self.start, self.max_logit = FAMILIES[likelihood], start, max_logit
        self.logits = start["logits"]
        if set(start) != set(self.family.names):
            raise ValueError(
                f"The {likelihood} likelihood starts from {listing(self.family.names)}."
            )
        self.family.check_parameters(start)

    def _parameters(self, sample: Any, cbeta: Any, theirs: Any) -> Parameters:
        """The latent ones from their priors, by a back end's `sample`, and the fixed ones."""
        parameters = dict(self.start)
        for name in self.family.latent:
            prior = self.family.prior(name, cbeta, theirs, self.logits)
            parameters[name] = sample(name, prior.expand(self.logits.shape).to_event(2))
        return capped(parameters, self.max_logit)

    def _guide_sites(self, rows: Any) -> list[tuple[str, str, Array, Array]]:
        """For each latent parameter: its name, its guide's suffix, its start and its unit."""
        units = self.family.standard_errors(self.weights, self.start, rows)
        return [
            (name, "" if name == "logits" else f"_{name}", self.start[name], units[name])
            for name in self.family.latent
        ]


def capped(parameters: Parameters, max_logit: float | None) -> Parameters:
    if max_logit is None:
        return parameters
    return parameters | {"logits": clamp(parameters["logits"], -max_logit, max_logit)}
