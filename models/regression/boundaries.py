"""Zero and one inflation: point masses at the boundaries, around any family."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import softplus
from cb_ppl.core.wrappers import Inflation

from .priors import Priors, Site, Values

_MIN_INSIDE = 1e-3
"""The least proportion inside (0, 1), which keeps the log odds against it finite."""
_MIN_GAP = 0.1
"""Cutpoints start at least this far apart, so that their gap has a logarithm."""


class Boundary(IntEnum):
    """A boundary of [0, 1]. Its value is also its index in `Response.at_boundaries`."""

    ZERO = 0
    ONE = 1

    @property
    def label(self) -> str:
        """Its name in a posterior: "zero" or "one"."""
        return self.name.lower()

    @property
    def option(self) -> str:
        """The option of `regress` that gives its formula: "zeros" or "ones"."""
        return f"{self.label}s"


@dataclass(frozen=True)
class Boundaries:
    """The boundaries that have a mass, each with its own predictor. This base class has none."""

    zero: bool = False
    one: bool = False

    @property
    def has_masses(self) -> bool:
        return self.zero or self.one

    @property
    def with_mass(self) -> list[Boundary]:
        return [
            boundary
            for boundary, has_mass in zip(Boundary, (self.zero, self.one), strict=True)
            if has_mass
        ]

    @property
    def labels(self) -> list[str]:
        return [boundary.label for boundary in self.with_mass]

    def inflation(self, predictor: Array, own: Sequence[Array]) -> Inflation:
        """Return the log probabilities of 0, of (0, 1) and of 1.

        `predictor` is the mean's, and `own` holds the boundaries' predictors.
        """
        return Inflation(None, 0.0, None)


class BoundariesWithSites(Boundaries):
    """Each boundary's predictor is the unconstrained value of one site, which all rows share."""

    def sites(
        self, priors: Priors, proportions: np.ndarray, centre: float, unit: float
    ) -> list[Site]:
        """Make the sites, from the data's proportions of 0s and 1s and its typical predictor."""
        raise NotImplementedError

    def report(self, own: Sequence[Array]) -> Values:
        """Turn the unconstrained values into the reported parameters, along a last axis."""
        raise NotImplementedError

    def from_report(self, sample: Values) -> list[Array]:
        """Undo `report`."""
        raise NotImplementedError


class Ordered(BoundariesWithSites):
    """P(0) = σ(c₀ − predictor) and P(1) = σ(predictor − c₁), after Kubinec (2023).

    The sites are the first cutpoint and, with two boundaries, the gap to the second.
    """

    def sites(
        self, priors: Priors, proportions: np.ndarray, centre: float, unit: float
    ) -> list[Site]:
        # These cutpoints give a typical row the data's proportions.
        logits = np.log(proportions / (1 - proportions))
        lower = centre + logits[Boundary.ZERO]
        upper = centre - logits[Boundary.ONE]
        # The default priors are those of the table in docs/regression.md.
        prior = priors.pair(priors.label("cutpoints"), (centre, 5 * unit))
        first = Site.of("cutpoint", "Normal", prior, start=lower if self.zero else upper)
        if not (self.zero and self.one):
            return [first]
        log_gap = np.log(max(upper - lower, _MIN_GAP))
        return [first, Site.of("cutpoint_gap", "LogNormal", (np.log(4 * unit), 1.5), log_gap)]

    def _cutpoints(self, own: Sequence[Array]) -> list[Array]:
        if len(own) == 1:
            return list(own)
        first, log_gap = own
        return [first, first + namespace(log_gap).exp(log_gap)]

    def inflation(self, predictor: Array, own: Sequence[Array]) -> Inflation:
        cutpoints = self._cutpoints(own)
        lower, upper = cutpoints[0], cutpoints[-1]
        zero, inside, one = super().inflation(predictor, own)
        # σ(t − c₀) − σ(t − c₁) = σ(t − c₀)·σ(c₁ − t)·(1 − e^(c₀ − c₁)), in which nothing cancels.
        if self.zero:
            zero = -softplus(predictor - lower)
            inside = inside - softplus(lower - predictor)
        if self.one:
            one = -softplus(upper - predictor)
            inside = inside - softplus(predictor - upper)
        if self.zero and self.one:
            xp = namespace(predictor)
            _, log_gap = own
            inside = inside + xp.log(-xp.expm1(-xp.exp(log_gap)))
        return Inflation(zero, inside, one)

    def report(self, own: Sequence[Array]) -> Values:
        return {"cutpoints": np.stack(self._cutpoints(own), axis=-1)}

    def from_report(self, sample: Values) -> list[Array]:
        cutpoints = sample["cutpoints"]
        log_gaps = np.log(np.diff(cutpoints))
        return [cutpoints[..., 0], *np.moveaxis(log_gaps, -1, 0)]


def log_odds(proportions: np.ndarray) -> np.ndarray:
    """Return each boundary's log odds against (0, 1), from the proportions of 0s and 1s."""
    inside = max(1 - proportions.sum(), _MIN_INSIDE)
    return np.log(proportions / inside)


def _inflation_of_odds(boundaries: Boundaries, own: Sequence[Array]) -> Inflation:
    of_zero = own[0] if boundaries.zero else None
    of_one = own[-1] if boundaries.one else None
    return Inflation.of_odds(of_zero, of_one)


class Inflated(BoundariesWithSites):
    """The probabilities are constant. The sites are their log odds against (0, 1)."""

    def sites(
        self, priors: Priors, proportions: np.ndarray, centre: float, unit: float
    ) -> list[Site]:
        starts = log_odds(proportions)
        sites = []
        for boundary in self.with_mass:
            name = f"{boundary.label}_logits"
            sites.append(Site.of(name, "Normal", priors.pair(name, (0, 3)), starts[boundary]))
        return sites

    def inflation(self, predictor: Array, own: Sequence[Array]) -> Inflation:
        return _inflation_of_odds(self, own)

    def report(self, own: Sequence[Array]) -> Values:
        odds = np.exp(np.stack(own, axis=-1))
        return {"end_probabilities": odds / (1 + odds.sum(axis=-1, keepdims=True))}

    def from_report(self, sample: Values) -> list[Array]:
        proportions = sample["end_probabilities"]
        inside = 1 - proportions.sum(axis=-1, keepdims=True)
        return list(np.moveaxis(np.log(proportions / inside), -1, 0))


class Regressed(Boundaries):
    """Each boundary's log odds have a formula with coefficients of its own."""

    def inflation(self, predictor: Array, own: Sequence[Array]) -> Inflation:
        return _inflation_of_odds(self, own)


ENDS: dict[str, type[Boundaries]] = {
    "ordered": Ordered,
    "inflated": Inflated,
    "regressed": Regressed,
}
