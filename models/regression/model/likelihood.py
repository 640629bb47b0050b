"""A family with its ends, and the data that it scores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.laws import Noise, Shares, Ways, WithEnds

from .ends import Ends
from .families.base import Family
from .response import Response


@dataclass(frozen=True)
class ResponseLaw:
    """The response's law, given `predictors`: the mean's, the dispersion's, and the ends'."""

    family: Family
    ends: Ends

    def shares(self, predictors: list[Array]) -> Shares:
        return self.ends.shares(predictors[0], predictors[2:])

    def mean(self, predictors: list[np.ndarray]) -> np.ndarray:
        return self.shares(predictors).mean(self.family.mean(predictors[0]))

    def variance(self, predictors: list[np.ndarray]) -> np.ndarray:
        return self._law(predictors).variance

    def _law(self, predictors: list[np.ndarray]) -> WithEnds:
        return WithEnds(self.family.law(predictors[0], predictors[1]), self.shares(predictors))

    def draw(self, predictors: list[np.ndarray], noise: Noise) -> np.ndarray:
        return self._law(predictors).draw(noise)

    def mean_and_draw(
        self, predictors: list[np.ndarray], noise: Noise
    ) -> tuple[np.ndarray, np.ndarray]:
        inside, mean = self.family.law_and_mean(predictors[0], predictors[1])
        shares = self.shares(predictors)
        return shares.mean(mean), WithEnds(inside, shares).draw(noise)


@dataclass(frozen=True)
class Likelihood:
    law: ResponseLaw
    in_cells: bool
    data: Any
    """What the family has prepared."""
    ways: Ways
    weights: np.ndarray

    @classmethod
    def of(cls, law: ResponseLaw, response: Response) -> Self:
        zero, one = response.at_ends()
        is_ignored = (zero | one) & (response.weights == 0)
        zero, one = zero & law.ends.zero, one & law.ends.one
        # The family never sees an end that it need not explain: it may have no density there.
        if response.low is None or response.high is None:
            inside = ~(zero | one)
            data = law.family.prepare(np.where(inside & ~is_ignored, response.y, 0.5))
        else:
            has_width = response.low < response.high
            inside = has_width | is_ignored
            low = np.where(has_width, response.low, 0.5)
            high = np.where(has_width, response.high, 0.51)
            data = law.family.prepare_cells(low, high)
        return cls(law, response.low is not None, data, Ways(zero, inside, one), response.weights)

    def log_prob(self, predictors: list[Array]) -> Array:
        """Each row's weighted score."""
        score = self.law.family.log_cells if self.in_cells else self.law.family.log_prob
        return self.around(score(predictors[0], predictors[1], self.data), predictors)

    def around(self, score: Array, predictors: list[Array]) -> Array:
        """The family's score, with the ends' masses and the weights."""
        if not self.law.ends.labels:
            return self.weights * score
        shares = self.law.shares(predictors)
        # A cell that reaches an end holds both that end's mass and a part of the inside.
        with_ends = shares.log_of_any_way if self.in_cells else shares.log_of_one_way
        return self.weights * with_ends(self.ways, score)


@dataclass(frozen=True)
class SharedOrder:
    """The joint likelihood of all rows for each of cobin's orders, with that order's prior."""

    likelihood: Likelihood
    log_prior: np.ndarray
    orders: np.ndarray
    log_base: np.ndarray | None
    """Only for cells. Otherwise its sum over the rows, which nothing changes, is in `log_prior`."""

    @classmethod
    def of(cls, likelihood: Likelihood, log_prior: np.ndarray) -> Self:
        family: Any = likelihood.law.family
        table = family.by_order.log_base(likelihood.data)
        orders = np.arange(1.0, len(log_prior) + 1)
        if likelihood.in_cells:
            return cls(likelihood, log_prior, orders, table)
        weights_inside = likelihood.weights * likelihood.ways.inside
        return cls(likelihood, log_prior + weights_inside @ table, orders, None)

    def log_probs(self, predictors: list[Array]) -> Array:
        """Of shape (…, orders)."""
        likelihood, xp = self.likelihood, namespace(predictors[0])
        family: Any = likelihood.law.family
        logits = family.logits(predictors[0])
        if self.log_base is not None:
            each = family.by_order.log_prob(logits, self.orders, self.log_base, likelihood.data)
            scores = likelihood.around(
                xp.matrix_transpose(each), [x[..., None, :] for x in predictors]
            )
            return self.log_prior + xp.sum(scores, axis=-1)
        # Beside its base, a value's score is the order times its score at order 1.
        tilts = family.by_order.log_prob(logits, 1.0, 0.0, likelihood.data)[..., 0]
        ends, whole = (
            xp.sum(likelihood.around(x, predictors), axis=-1) for x in (0 * tilts, tilts)
        )
        return self.log_prior + ends[..., None] + self.orders * (whole - ends)[..., None]
