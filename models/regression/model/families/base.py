"""What a family is."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cb_ppl.core.arrays import Array
from cb_ppl.core.base import Bin, UnitDistribution

from .. import links
from ..sites import Priors, Site, Values

Prepared = Any
"""Responses or cells, in whichever form a family's own law scores them."""


@dataclass(frozen=True)
class Family:
    """A law on [0, 1], with a link for its mean and perhaps a prior for its dispersion.

    `predictor` has the shape (…, rows). `spread` broadcasts with it, and is the dispersion's free
    coordinate: its logarithm or its logit. Both may be of any array library.
    """

    link: str
    max_order: int

    name: ClassVar[str]
    scores_ends: ClassVar[bool] = False
    """Whether exact 0s and 1s have a density."""

    def dispersion(self, priors: Priors) -> Site | None:
        """Make the site of a dispersion that all rows share, if the family has one."""
        return None

    def law(self, predictor: Array, spread: Array) -> UnitDistribution:
        """Make the law of each response, which scores it and draws it."""
        raise NotImplementedError

    def mean(self, predictor: Array) -> Array:
        """Apply the inverse link. That gives the law's mean, without the cost of making it."""
        return links.mean(self.link, predictor)

    def law_and_mean(self, predictor: Array, spread: Array) -> tuple[UnitDistribution, Array]:
        """Make the law and its mean. A family overrides this if they share their work."""
        return self.law(predictor, spread), self.mean(predictor)

    def prepare(self, y: np.ndarray) -> Prepared:
        """Put the responses as the law's `log_prob` takes them. A fit does this once."""
        return y

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Prepared:
        """Put the cells as the law's `log_bin` takes them. A fit does this once."""
        return Bin.between(low, high)

    def log_prob(self, predictor: Array, spread: Array, data: Prepared) -> Array:
        return self.law(predictor, spread).log_prob(data)

    def log_cells(self, predictor: Array, spread: Array, data: Prepared) -> Array:
        return self.law(predictor, spread).log_bin(data)

    def criticise(self, spread: np.ndarray) -> None:
        """Warn of what the dispersion's draws show."""

    def report(self, values: Values) -> Values:
        """Turn the dispersion's draws into what users see."""
        return values
