"""Masses at exactly 0 and 1, around any family."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import softplus
from cb_ppl.core.wrappers import Inflation

from .sites import Priors, Site, Values

_LEAST_INSIDE = 1e-3
"""The inside's share counts as at least this, so that log odds against it are finite."""
_LEAST_GAP = 0.1
"""Cutpoints start at least so far apart, so that their gap has a logarithm."""


class End(IntEnum):
    """An end of [0, 1]. Its value is also its place in a pair, such as `Response.at_ends`."""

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
class Ends:
    """The ends that have a mass, each with a predictor of its own. This base class has none."""

    zero: bool = False
    one: bool = False

    @property
    def has_masses(self) -> bool:
        return self.zero or self.one

    @property
    def with_mass(self) -> list[End]:
        return [end for end, has_mass in zip(End, (self.zero, self.one), strict=True) if has_mass]

    @property
    def labels(self) -> list[str]:
        return [end.label for end in self.with_mass]

    def shares(self, predictor: Array, free: Sequence[Array]) -> Inflation:
        """Compute the log probabilities of 0, the inside and 1.

        `predictor` is the mean's, and `free` holds the ends' own.
        """
        return Inflation(None, 0.0, None)


class EndsWithSites(Ends):
    """Each end's predictor is the free coordinate of one site, which all rows share."""

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        """Make the sites, from the data's shares of 0s and 1s and its typical predictor."""
        raise NotImplementedError

    def report(self, free: Sequence[Array]) -> Values:
        """Turn the free coordinates into the parameters that users see, along a last axis."""
        raise NotImplementedError

    def from_report(self, sample: Values) -> list[Array]:
        """Recover the free coordinates from what `report` gave."""
        raise NotImplementedError


class Ordered(EndsWithSites):
    """P(0) = σ(c₀ − predictor) and P(1) = σ(predictor − c₁), after Kubinec (2023).

    The sites are the first cutpoint and, with two ends, the gap to the second.
    """

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        # These cutpoints give a typical row the data's shares.
        logits = np.log(shares / (1 - shares))
        lower = centre + logits[End.ZERO]
        upper = centre - logits[End.ONE]
        # The default priors are those of the table in docs/regression.md.
        prior = priors.pair(priors.label("cutpoints"), (centre, 5 * unit))
        first = Site.of("cutpoint", "Normal", prior, start=lower if self.zero else upper)
        if not (self.zero and self.one):
            return [first]
        log_gap = np.log(max(upper - lower, _LEAST_GAP))
        return [first, Site.of("cutpoint_gap", "LogNormal", (np.log(4 * unit), 1.5), log_gap)]

    def _cutpoints(self, free: Sequence[Array]) -> list[Array]:
        if len(free) == 1:
            return list(free)
        first, log_gap = free
        return [first, first + namespace(log_gap).exp(log_gap)]

    def shares(self, predictor: Array, free: Sequence[Array]) -> Inflation:
        cutpoints = self._cutpoints(free)
        lower, upper = cutpoints[0], cutpoints[-1]
        zero, inside, one = super().shares(predictor, free)
        # σ(t − c₀) − σ(t − c₁) = σ(t − c₀)·σ(c₁ − t)·(1 − e^(c₀ − c₁)), in which nothing cancels.
        if self.zero:
            zero = -softplus(predictor - lower)
            inside = inside - softplus(lower - predictor)
        if self.one:
            one = -softplus(upper - predictor)
            inside = inside - softplus(predictor - upper)
        if self.zero and self.one:
            xp = namespace(predictor)
            _, log_gap = free
            inside = inside + xp.log(-xp.expm1(-xp.exp(log_gap)))
        return Inflation(zero, inside, one)

    def report(self, free: Sequence[Array]) -> Values:
        return {"cutpoints": np.stack(self._cutpoints(free), axis=-1)}

    def from_report(self, sample: Values) -> list[Array]:
        cutpoints = sample["cutpoints"]
        log_gaps = np.log(np.diff(cutpoints))
        return [cutpoints[..., 0], *np.moveaxis(log_gaps, -1, 0)]


def log_odds(shares: np.ndarray) -> np.ndarray:
    """Compute each end's log odds against the inside, from the shares of 0s and of 1s."""
    inside = max(1 - shares.sum(), _LEAST_INSIDE)
    return np.log(shares / inside)


def _shares_of_odds(ends: Ends, free: Sequence[Array]) -> Inflation:
    of_zero = free[0] if ends.zero else None
    of_one = free[-1] if ends.one else None
    return Inflation.of_odds(of_zero, of_one)


class Inflated(EndsWithSites):
    """The probabilities are constant. The sites are their log odds against the inside."""

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        starts = log_odds(shares)
        sites = []
        for end in self.with_mass:
            name = f"{end.label}_logits"
            sites.append(Site.of(name, "Normal", priors.pair(name, (0, 3)), starts[end]))
        return sites

    def shares(self, predictor: Array, free: Sequence[Array]) -> Inflation:
        return _shares_of_odds(self, free)

    def report(self, free: Sequence[Array]) -> Values:
        odds = np.exp(np.stack(free, axis=-1))
        return {"end_probabilities": odds / (1 + odds.sum(axis=-1, keepdims=True))}

    def from_report(self, sample: Values) -> list[Array]:
        shares = sample["end_probabilities"]
        inside = 1 - shares.sum(axis=-1, keepdims=True)
        return list(np.moveaxis(np.log(shares / inside), -1, 0))


class Regressed(Ends):
    """Each end's log odds have a formula, whose coefficients are reported as any others."""

    def shares(self, predictor: Array, free: Sequence[Array]) -> Inflation:
        return _shares_of_odds(self, free)


ENDS: dict[str, type[Ends]] = {"ordered": Ordered, "inflated": Inflated, "regressed": Regressed}
