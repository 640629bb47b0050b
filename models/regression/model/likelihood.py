"""A family with its ends, and the data that it scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.base import Noise
from cb_ppl.core.wrappers import Inflated, Inflation, Sources

from .ends import Ends
from .families.base import Family, Prepared
from .families.cobin import Cobin
from .predictors import Predictors
from .response import Response

_STAND_IN, _STAND_IN_HIGH = 0.5, 0.51
"""Any family can score this value, and the cell up to the next. That score is never counted."""


@dataclass(frozen=True)
class ResponseLaw:
    """The response's law for any predictors: a family inside, and masses at the ends."""

    family: Family
    ends: Ends

    def shares(self, predictors: Predictors) -> Inflation:
        return self.ends.shares(predictors.mean, predictors.ends)

    def inside(self, predictors: Predictors) -> Array:
        """Return the predictor of the family's mean, which leaves the masses out."""
        return predictors.mean

    def mean(self, predictors: Predictors) -> np.ndarray:
        return self.shares(predictors).mean(self.family.mean(self.inside(predictors)))

    def variance(self, predictors: Predictors) -> np.ndarray:
        return self._law(predictors).variance

    def _law(self, predictors: Predictors) -> Inflated:
        inside = self.family.law(self.inside(predictors), predictors.dispersion)
        return Inflated(inside, self.shares(predictors))

    def draw(self, predictors: Predictors, noise: Noise) -> np.ndarray:
        return self._law(predictors).draw(noise)

    def mean_and_draw(self, predictors: Predictors, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        inside, mean = self.family.law_and_mean(self.inside(predictors), predictors.dispersion)
        shares = self.shares(predictors)
        return shares.mean(mean), Inflated(inside, shares).draw(noise)


@dataclass(frozen=True)
class Likelihood:
    """A law with the responses that it scores."""

    law: ResponseLaw
    in_cells: bool
    data: Prepared
    ways: Sources
    """Whether each row can have come from the mass at 0, from the inside, and from that at 1."""
    weights: np.ndarray

    @classmethod
    def of(cls, law: ResponseLaw, response: Response) -> Self:
        zero, one = response.at_ends()
        is_ignored = (zero | one) & (response.weights == 0)
        zero = zero & law.ends.zero
        one = one & law.ends.one
        # The family never sees an end that it need not explain: it may have no density there.
        if response.low is None or response.high is None:
            inside = ~(zero | one)
            data = law.family.prepare(np.where(inside & ~is_ignored, response.y, _STAND_IN))
        else:
            has_width = response.low < response.high
            inside = has_width | is_ignored
            low = np.where(has_width, response.low, _STAND_IN)
            high = np.where(has_width, response.high, _STAND_IN_HIGH)
            data = law.family.prepare_cells(low, high)
        return cls(law, response.in_cells, data, Sources(zero, inside, one), response.weights)

    def log_prob(self, predictors: Predictors) -> Array:
        """Compute each row's weighted score."""
        score = self.law.family.log_cells if self.in_cells else self.law.family.log_prob
        inside = score(self.law.inside(predictors), predictors.dispersion, self.data)
        return self.around(inside, predictors)

    def around(self, score: Array, predictors: Predictors) -> Array:
        """Add the ends' masses to the family's score, and apply the weights."""
        if not self.law.ends.has_masses:
            return self.weights * score
        shares = self.law.shares(predictors)
        # A cell that reaches an end holds both that end's mass and a part of the inside.
        with_ends = shares.log_prob_of_any if self.in_cells else shares.log_prob_of_one
        return self.weights * with_ends(self.ways, score)


def _cobin_of(likelihood: Likelihood) -> Cobin:
    family = likelihood.law.family
    assert isinstance(family, Cobin)  # no other family has an order that all rows share
    return family


@dataclass(frozen=True)
class SharedOrder:
    """The joint likelihood of all rows for each of cobin's orders, with that order's prior."""

    likelihood: Likelihood
    log_prior: np.ndarray
    orders: np.ndarray
    log_base: np.ndarray | None
    """The part of the cells' scores that no predictor changes. For values it is in `log_prior`."""

    @property
    def family(self) -> Cobin:
        return _cobin_of(self.likelihood)

    @classmethod
    def of(cls, likelihood: Likelihood, log_prior: np.ndarray) -> Self:
        table = _cobin_of(likelihood).by_order.log_base(likelihood.data)
        orders = np.arange(1.0, len(log_prior) + 1)
        if likelihood.in_cells:
            return cls(likelihood, log_prior, orders, table)
        weights_inside = likelihood.weights * likelihood.ways.inside
        return cls(likelihood, log_prior + weights_inside @ table, orders, None)

    def log_probs(self, predictors: Predictors) -> Array:
        """Compute each order's log prior plus log likelihood, in the shape (…, orders)."""
        xp = namespace(predictors.mean)
        likelihood = self.likelihood
        by_order = self.family.by_order
        logits = self.family.logits(predictors.mean)
        if self.log_base is not None:
            each = by_order.log_prob(logits, self.orders, self.log_base, likelihood.data)
            for_each_order = predictors.map(lambda x: x[..., None, :])
            scores = likelihood.around(xp.matrix_transpose(each), for_each_order)
            return self.log_prior + xp.sum(scores, axis=-1)
        # Beside its base, a value's score is the order times its score at order 1. So the total
        # is a straight line in the order, and its values at 0 and 1 give all others.
        tilts = by_order.log_prob(logits, 1.0, 0.0, likelihood.data)[..., 0]
        at_zero = xp.sum(likelihood.around(0 * tilts, predictors), axis=-1)
        at_one = xp.sum(likelihood.around(tilts, predictors), axis=-1)
        return self.log_prior + at_zero[..., None] + self.orders * (at_one - at_zero)[..., None]
