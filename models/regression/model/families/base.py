"""What a family is."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cb_ppl.core.arrays import Array
from cb_ppl.core.cells import Cell
from cb_ppl.laws import Law

from .. import links
from ..sites import Priors, Site, Values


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
    has_order: ClassVar[bool] = False
    """Whether all rows share a whole number, which samplers sum out; see `cobin.py`."""

    def dispersion(self, priors: Priors) -> Site | None:
        """Its name, prior and start, where all rows share it."""
        return None

    def law(self, predictor: Array, spread: Array) -> Law:
        """The law of each response, which scores it and draws it."""
        raise NotImplementedError

    def mean(self, predictor: Array) -> Array:
        """The inverse link. It is the law's mean, at a fraction of the cost of making the law."""
        return links.mean(self.link, predictor)

    def law_and_mean(self, predictor: Array, spread: Array) -> tuple[Law, Array]:
        """Both at once, for a family in which they share their work."""
        return self.law(predictor, spread), self.mean(predictor)

    def prepare(self, y: np.ndarray) -> Any:
        """The responses as the law's `log_prob` takes them. A fit computes this once."""
        return y

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        """The cells as the law's `log_cell` takes them. A fit computes this once."""
        return Cell.between(low, high)

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        return self.law(predictor, spread).log_prob(data)

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        return self.law(predictor, spread).log_cell(data)

    def criticise(self, spread: np.ndarray) -> None:
        """Warn of what the dispersion's draws show."""

    def report(self, values: Values) -> Values:
        """The dispersion's draws, as users see them."""
        return values
