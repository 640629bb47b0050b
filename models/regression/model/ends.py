"""Masses at exactly 0 and 1, around any family."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.logits import softplus
from cb_ppl.laws import Shares

from ...support.choices import REGRESSION_ENDS
from ...support.registry import Registry
from .sites import Priors, Site, Values


@dataclass(frozen=True)
class Ends:
    """No masses. A subclass has one parameter for each end that the data reaches."""

    zero: bool = False
    one: bool = False

    has_formulas: ClassVar[bool] = False

    @property
    def labels(self) -> list[str]:
        return ["zero"] * self.zero + ["one"] * self.one

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        """`shares` are the data's, at 0 and at 1, and `centre` is its typical predictor."""
        return []

    def shares(self, predictor: Array, free: list[Array]) -> Shares:
        """The log probabilities of 0, the inside and 1, from the sites' free coordinates."""
        return Shares(None, 0.0, None)

    def report(self, free: list[Array]) -> Values:
        """The parameters as users see them, along a last axis."""
        return {}

    def from_report(self, sample: Values) -> list[Array]:
        return []


class Ordered(Ends):
    """P(0) = σ(c₀ − predictor) and P(1) = σ(predictor − c₁), after Kubinec (2023)."""

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        lower, upper = centre + np.log(shares / (1 - shares)) * [1, -1]
        prior = priors.pair(priors.label("cutpoints"), (centre, 5 * unit))
        first = Site.of("cutpoint", "Normal", prior, lower if self.zero else upper)
        start = np.log(max(upper - lower, 0.1))
        gap = Site.of("cutpoint_gap", "LogNormal", (np.log(4 * unit), 1.5), start)
        return [first, gap][: len(self.labels)]

    def _cutpoints(self, free: list[Array]) -> list[Array]:
        return [free[0], free[0] + namespace(free[1]).exp(free[1])] if len(free) == 2 else free

    def shares(self, predictor: Array, free: list[Array]) -> Shares:
        xp, cuts = namespace(predictor), self._cutpoints(free)
        zero, inside, one = super().shares(predictor, free)
        # σ(t − c₀) − σ(t − c₁) = σ(t − c₀)·σ(c₁ − t)·(1 − e^(c₀ − c₁)), in which nothing cancels.
        if self.zero:
            zero, inside = -softplus(predictor - cuts[0]), inside - softplus(cuts[0] - predictor)
        if self.one:
            one, inside = -softplus(cuts[-1] - predictor), inside - softplus(predictor - cuts[-1])
        if self.zero and self.one:
            inside = inside + xp.log(-xp.expm1(-xp.exp(free[1])))
        return Shares(zero, inside, one)

    def report(self, free: list[Array]) -> Values:
        return {"cutpoints": np.stack(self._cutpoints(free), axis=-1)}

    def from_report(self, sample: Values) -> list[Array]:
        cuts = sample["cutpoints"]
        return [cuts[..., 0], *np.moveaxis(np.log(np.diff(cuts)), -1, 0)]


def log_odds(shares: np.ndarray) -> dict[str, float]:
    """Of each end against the inside, from the shares of 0s and of 1s."""
    inside = max(1 - shares.sum(), 1e-3)
    return dict(zip(("zero", "one"), np.log(shares / inside), strict=True))


class Inflated(Ends):
    """Constant probabilities, as log odds against the inside."""

    def sites(self, priors: Priors, shares: np.ndarray, centre: float, unit: float) -> list[Site]:
        starts = log_odds(shares)
        return [
            Site.of(f"{end}_logits", "Normal", priors.pair(f"{end}_logits", (0, 3)), starts[end])
            for end in self.labels
        ]

    def shares(self, predictor: Array, free: list[Array]) -> Shares:
        return Shares.of_odds(free[0] if self.zero else None, free[-1] if self.one else None)

    def report(self, free: list[Array]) -> Values:
        odds = np.exp(np.stack(free, axis=-1))
        return {"end_probabilities": odds / (1 + odds.sum(axis=-1, keepdims=True))}

    def from_report(self, sample: Values) -> list[Array]:
        shares = sample["end_probabilities"]
        return list(np.moveaxis(np.log(shares / (1 - shares.sum(axis=-1, keepdims=True))), -1, 0))


class Regressed(Inflated):
    """Each end's log odds have a formula, whose coefficients are reported as any others."""

    has_formulas = True


ENDS: Registry[type[Ends]] = REGRESSION_ENDS
