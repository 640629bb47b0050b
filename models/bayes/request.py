"""What a call of `fit_lambda` asks for, once that is checked."""

from dataclasses import dataclass

import numpy as np

from ..inference.engines import FitOptions
from .hyperprior import Prior

ROUGH_DRAWS = 200
"""So many draws give a posterior's place and scale, where only those are needed."""


@dataclass(frozen=True)
class Request:
    prior: Prior
    dispersion: float | None
    method: str
    backend: str
    fitting: FitOptions
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        return self.fitting.chains, self.fitting.draws
