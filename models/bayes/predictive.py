"""The distribution of a single value, which the mean and the dispersion alone do not fix."""

from typing import NamedTuple, Self

import numpy as np

from cb_ppl import core
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.beta import Beta
from cb_ppl.core.numerics import logit, sigmoid
from cb_ppl.core.wrappers import Inflated, Inflation

from .dispersion import Summary, draw_for_groups, harmonic_mean
from .request import ROUGH_DRAWS

_LEAST_PRECISION = 0.1
"""A drawn variance may exceed any beta's. This one has nearly all of its mass at the ends."""


class Shape(NamedTuple):
    """A beta, with masses at 0 and 1 where the data has them, for each column or group.

    Exact 0s make up the part 1 − exp(−zeros) of 1 − mean, and exact 1s likewise of the mean. So any
    mean is possible, and the beta's has the log odds of the whole, plus `zeros`, less `ones`.
    """

    log_odds: np.ndarray
    """Those of the mean at which `zeros` and `ones` hold."""
    zeros: np.ndarray
    ones: np.ndarray
    inner_spread: np.ndarray
    """The dispersion of the other values, over that of all."""

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        codes: np.ndarray,
        means: np.ndarray,
        pooled: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Measure it. Groups are `pooled`, so that a small one resembles the others."""

        def mass(is_at_end: np.ndarray, distances: np.ndarray, mean: np.ndarray) -> np.ndarray:
            """One imagined value keeps some room inside. A group's is like all groups' values."""
            typical = is_at_end.sum() / (distances.sum() + mean.mean()) if pooled else 0
            part = np.bincount(codes, is_at_end) + typical * mean
            return -np.log1p(-part / (np.bincount(codes, distances) + mean))

        def dispersions(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
            summary = Summary.of(x, codes, len(means))
            if pooled and summary.has_spread.any():
                return harmonic_mean(draw_for_groups(summary, rng, ROUGH_DRAWS))
            return summary.dispersions

        inside = (x > 0) & (x < 1)
        ratio = (
            1.0 if inside.all() else dispersions(x[inside], codes[inside]) / dispersions(x, codes)
        )
        zeros, ones = mass(x == 0, 1 - x, 1 - means), mass(x == 1, x, means)
        return cls(logit(means), zeros, ones, np.nan_to_num(ratio, nan=1))

    def _masses(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Share a change of the mean between the masses and the beta, as they share the variance.

        Where narrow values stand beside 0s, only the number of the 0s is in doubt.
        """
        inner = _bernoulli_ratio(self.log_odds + self.zeros - self.ones)
        of_masses = (1 - self.inner_spread * inner / _bernoulli_ratio(self.log_odds)).clip(min=0)
        total = self.zeros + self.ones
        change = (log_odds - self.log_odds) * of_masses / np.where(total > 0, total, 1)
        factor = np.exp(np.tanh(change))  # bounded, for the far tails of a small group's mean
        return self.zeros / factor, self.ones * factor

    def distribution(
        self, logits: np.ndarray, dispersion: np.ndarray | float, rows: np.ndarray
    ) -> UnitDistribution:
        """Return it for draws of shape (draws, columns or groups), laid out by the index `rows`."""
        mean, rest = core.mean(logits), core.mean(-logits)
        log_odds = np.log(mean / rest)
        zeros, ones = self._masses(log_odds)
        inner = log_odds + zeros - ones
        precision = 1 / (dispersion * self.inner_spread * _bernoulli_ratio(inner)) - 1
        shapes = np.maximum(precision, _LEAST_PRECISION) * sigmoid(np.stack([inner, -inner]))
        inside = rest * np.exp(-zeros) + mean * np.exp(-ones)
        with np.errstate(divide="ignore"):  # an end that never occurs has the probability 0
            shares = np.log([-rest * np.expm1(-zeros), inside, -mean * np.expm1(-ones)])
        return Inflated(Beta(*shapes[:, :, rows]), Inflation(*shares[:, :, rows]))


def _bernoulli_ratio(log_odds: np.ndarray) -> np.ndarray:
    """Return a CB's variance over a Bernoulli's, where their mean has these log odds."""
    mean = sigmoid(-np.abs(log_odds))
    return core.variance(core.inverse_mean(mean)) / (mean * (1 - mean))
