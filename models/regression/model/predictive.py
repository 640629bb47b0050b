"""The distribution of new values around a fractional logit: a beta, with masses at 0 and 1.

Its mean is the fitted one, whatever its other parameters are. Those follow the mean and the
formula's terms, and have their own coefficients.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core import beta
from cb_ppl.core.arrays import Array
from cb_ppl.core.numerics import softplus
from cb_ppl.core.wrappers import Inflation

from . import links
from .ends import End, Ends
from .families.base import Prepared
from .families.beta import Beta
from .likelihood import ResponseLaw
from .predictors import ByPredictor, Predictors
from .terms.base import Axes

COEFFICIENTS = "predictive_coefficients"
MOST_FITTED_ROWS = 20_000
"""More are thinned evenly. So many place a precision within 1%."""
_MOST_TERMS = 50
"""With more, the spread follows the mean alone, since each term costs up to three parameters."""
_LOG_PRECISIONS = -10.0, 50.0
"""Far beyond the data a log precision must not overflow."""


class _SharpBeta(Beta):
    """Its density keeps its digits at the precisions of tiny proportions, such as 1e10."""

    def log_prob(self, predictor: Array, spread: Array, data: Prepared) -> Array:
        a, b = self.law(predictor, spread).parameters
        of_value, of_rest = data
        return beta.log_density(a, b, of_value - of_rest) - of_value - of_rest


def followed_terms(x: np.ndarray) -> np.ndarray:
    """Return the columns of the mean's design that the other parameters follow."""
    return x if x.shape[1] <= _MOST_TERMS else x[:, :0]


def log_means(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log μ and log(1 − μ)."""
    return -softplus(-predictor), -softplus(predictor)


@dataclass(frozen=True)
class Predictive(ResponseLaw):
    """P(1) is a fraction of μ, and P(0) one of 1 − μ. The ends' predictors are their logits.

    What they leave of μ and of 1 − μ is the beta's, which so always has a mean inside (0, 1).
    """

    @classmethod
    def with_masses(cls, zero: bool, one: bool) -> Self:
        return cls(_SharpBeta("logit", max_order=1), Ends(zero, one))

    def _log_remainders(self, predictors: Predictors) -> list[Array]:
        """Return the log fractions of 1 − μ and of μ that the masses leave."""
        logits = dict(zip(self.ends.with_mass, predictors.ends, strict=True))
        return [-softplus(logits[end]) if end in logits else 0.0 for end in End]

    def inside(self, predictors: Predictors) -> Array:
        of_rest, of_mean = self._log_remainders(predictors)
        return predictors.mean + of_mean - of_rest

    def shares(self, predictors: Predictors) -> Inflation:
        if not self.ends.has_masses:
            return super().shares(predictors)
        log_mean, log_rest = log_means(predictors.mean)
        of_rest, of_mean = self._log_remainders(predictors)
        # A fraction is its odds times the remainder.
        zero = log_rest + of_rest + predictors.ends[0] if self.ends.zero else None
        one = log_mean + of_mean + predictors.ends[-1] if self.ends.one else None
        return Inflation(zero, np.logaddexp(log_rest + of_rest, log_mean + of_mean), one)

    def mean(self, predictors: Predictors) -> np.ndarray:
        return links.mean("logit", predictors.mean)

    def predictors(self, mean: np.ndarray, x: np.ndarray, coefficients: np.ndarray) -> Predictors:
        """Add the other predictors to the mean's, from coefficients with the `axes`."""
        log_mean, log_rest = log_means(mean)
        terms = followed_terms(x).T
        log_precision, *ends = (
            own[:, :1] + own[:, 1:2] * log_mean + own[:, 2:3] * log_rest + own[:, 3:] @ terms
            for own in coefficients.swapaxes(0, 1)
        )
        return ByPredictor(mean, log_precision.clip(*_LOG_PRECISIONS), tuple(ends))

    def axes(self, terms: list[str]) -> Axes:
        (followed,) = followed_terms(np.array([terms]))
        features = ["(constant)", "(log mean)", "(log of 1 - mean)", *followed]
        parameters = ["log_precision", *self.ends.labels]
        return {COEFFICIENTS: {"predictive_parameter": parameters, "predictive_term": features}}
