"""A family with its ends, and the data that it scores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cb_ppl.core.arrays import Array, logsumexp, namespace

from .ends import Ends
from .families.base import Family
from .noise import Noise, draw_numbers
from .response import Response


@dataclass(frozen=True)
class Law:
    """The response's law, given `predictors`: the mean's, the dispersion's, and the ends'."""

    family: Family
    ends: Ends

    def _shares(self, predictors: list[Array]) -> list[np.ndarray]:
        return list(
            np.exp(np.broadcast_arrays(*self.ends.log_shares(predictors[0], predictors[2:])))
        )

    def mean(self, predictors: list[np.ndarray]) -> np.ndarray:
        _, inside, one = self._shares(predictors)
        return one + inside * self.family.mean(predictors[0])

    def draw(self, predictors: list[np.ndarray], noise: Noise) -> np.ndarray:
        x = self.family.draw(predictors[0], predictors[1], noise)
        if not self.ends.labels:
            return x
        (zero, _, one), u = self._shares(predictors), noise.uniform(0, draw_numbers(x.shape))
        return np.where(u < zero, 0.0, np.where(1 - u <= one, 1.0, x))


@dataclass(frozen=True)
class Likelihood:
    law: Law
    in_cells: bool
    data: Any
    """What the family has prepared."""
    ways: np.ndarray
    """For 0, the inside and 1: whether the row can have come from there."""
    weights: np.ndarray

    @classmethod
    def of(cls, law: Law, response: Response) -> Self:
        zero, one = response.at_ends()
        zero, one = zero & law.ends.zero, one & law.ends.one
        # The family never sees a row that only a mass explains: it may have no density there.
        if response.low is None or response.high is None:
            inside = ~(zero | one)
            data = law.family.prepare(np.where(inside, response.y, 0.5))
        else:
            inside = response.low < response.high
            low, high = np.where(inside, response.low, 0.5), np.where(inside, response.high, 0.51)
            data = law.family.prepare_cells(low, high)
        return cls(
            law, response.low is not None, data, np.array([zero, inside, one]), response.weights
        )

    def log_prob(self, predictors: list[Array]) -> Array:
        """Each row's weighted score."""
        score = self.law.family.log_cells if self.in_cells else self.law.family.log_prob
        return self.around(score(predictors[0], predictors[1], self.data), predictors)

    def around(self, score: Array, predictors: list[Array]) -> Array:
        """The family's score, with the ends' masses and the weights."""
        if not self.law.ends.labels:
            return self.weights * score
        xp = namespace(score)
        zero, inside, one = self.law.ends.log_shares(predictors[0], predictors[2:])
        total = xp.where(self.ways[1], inside + score, -xp.inf)
        for way, mass, counts in ((0, zero, self.law.ends.zero), (2, one, self.law.ends.one)):
            if counts and self.in_cells:
                either = xp.stack(xp.broadcast_arrays(xp.where(self.ways[way], total, 0.0), mass))
                total = xp.where(self.ways[way], logsumexp(either, axis=0), total)
            elif counts:
                total = xp.where(self.ways[way], mass, total)
        return self.weights * total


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
        table, orders = family.log_base(likelihood.data), np.arange(1.0, len(log_prior) + 1)
        if likelihood.in_cells:
            return cls(likelihood, log_prior, orders, table)
        return cls(
            likelihood, log_prior + (likelihood.weights * likelihood.ways[1]) @ table, orders, None
        )

    def log_probs(self, predictors: list[Array]) -> Array:
        """Of shape (…, orders)."""
        likelihood, xp = self.likelihood, namespace(predictors[0])
        family: Any = likelihood.law.family
        if self.log_base is not None:
            each = family.log_by_order(predictors[0], self.orders, self.log_base, likelihood.data)
            scores = likelihood.around(
                xp.matrix_transpose(each), [x[..., None, :] for x in predictors]
            )
            return self.log_prior + xp.sum(scores, axis=-1)
        tilts = family.log_by_order(predictors[0], 1.0, 0.0, likelihood.data)[..., 0]
        ends, whole = (
            xp.sum(likelihood.around(x, predictors), axis=-1) for x in (0 * tilts, tilts)
        )
        return self.log_prior + ends[..., None] + self.orders * (whole - ends)[..., None]
