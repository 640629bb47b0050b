"""What a family is."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cb_ppl.core.arrays import Array

from .. import links
from ..noise import Noise
from ..sites import Priors, Site, Values

FAMILIES: dict[str, type["Family"]] = {}


@dataclass(frozen=True)
class Family:
    """A law on [0, 1] with a mean, and perhaps a dispersion.

    `predictor` has the shape (…, rows). `spread` broadcasts with it, and is the dispersion's free
    coordinate: its logarithm or its logit. Scores are written once, for any array library.
    """

    link: str
    max_order: int

    name: ClassVar[str]
    scores_ends: ClassVar[bool] = False
    """Whether exact 0s and 1s have a density."""
    has_order: ClassVar[bool] = False
    """Whether all rows share a whole number, which samplers sum out; see `cobin.py`."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def dispersion(self, priors: Priors) -> Site | None:
        """Its name, prior and start, where all rows share it."""
        return None

    def mean(self, predictor: Array) -> Array:
        return links.mean(self.link, predictor)

    def prepare(self, y: np.ndarray) -> Any:
        """What `log_prob` needs of the responses, computed once."""
        return y

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        """What `log_cells` needs of the cells, computed once."""
        return low, high

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        raise NotImplementedError

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        raise NotImplementedError

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        raise NotImplementedError

    def criticise(self, spread: np.ndarray) -> None:
        """Warn of what the dispersion's draws show."""

    def report(self, values: Values) -> Values:
        """The dispersion's draws, as users see them."""
        return values
