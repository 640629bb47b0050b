"""Components with masses at 0 and 1, and another family between them."""

from types import ModuleType
from typing import Any

import numpy as np

from cb_ppl.core import wrappers
from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.wrappers import Inflation

from ..survey import Census, Survey
from .base import Family, Generator, Parameters, Statistics, Total, of_components
from .beta import Beta
from .cb import CB

SMOOTHING = 3e-4
"""To each column of each component EM adds this share of all rows as 0s, as 1s, and as values
inside. Every parameter is then finite with no cap, and a rare stray value cannot decide a row's
component. The share is tuned on MNIST's training images."""
_IF_ABSENT = 1e-13
"""The share for a kind of value that the column lacks. It keeps scores finite and moves no mean."""
_ODDS_SD = 5.0
"""The prior of an end's log odds. Two sds reach a probability of 1 in 20,000."""
_MASSES = ("zero_logits", "one_logits")


def _split(x: Array) -> tuple[Array, Array, Array, Array]:
    """Return x with 1/2 at the ends, and indicators of 0, of the inside and of 1."""
    xp = namespace(x)
    zero, one = x == 0, x == 1
    at_ends = zero | one
    kinds = (xp.astype(kind, x.dtype) for kind in (zero, ~at_ends, one))
    return xp.where(at_ends, 0.5, x), *kinds


def _imagined(survey: Survey) -> np.ndarray:
    """Return each column's number of imagined 0s, values inside and 1s."""
    return survey.rows * np.where(survey.census.counts > 0, SMOOTHING, _IF_ABSENT)


class Inflated(Family):
    """The inner family sees a 0 or a 1 as a missing value."""

    def __init__(self, inner: Family) -> None:
        self.inner = inner
        self.names = (*inner.names, *_MASSES)
        self.latent = (*inner.latent, *_MASSES)
        self.terms_cancel = inner.terms_cancel

    def law(self, parameters: Parameters) -> wrappers.Inflated:
        shares = Inflation.of_odds(*(parameters[name] for name in _MASSES))
        return wrappers.Inflated(self.inner.law(parameters), shares)

    def features(self, x: Array) -> list[Array]:
        x, zero, inside, one = _split(x)
        return [*(inside * feature for feature in self.inner.features(x)), zero, one]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        zero, inside, one = self.law(parameters).inflation
        slopes, constant = self.inner.coefficients(parameters)
        constant = inside + constant
        return [*slopes, zero - constant, one - constant], constant

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        x, _, inside, _ = _split(x)
        base = self.inner.log_base(x, parameters)
        return None if base is None else inside * base

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Total:
        return self.inner.summarise(np.where((x == 0) | (x == 1), np.nan, x), weights)

    def start_near(self, parameters: Parameters) -> Parameters:
        """Masses that are new start alike in all components, where they decide nothing."""
        alike = dict.fromkeys(_MASSES, np.zeros_like(parameters["logits"]))
        return alike | self.inner.start_near(parameters)

    def maximise(self, statistics: Statistics, summary: Total, survey: Survey) -> Parameters:
        rows, cells, features = statistics
        zeros, ones = features[:, -2], features[:, -1]
        inside = (cells - zeros - ones).clip(min=0)
        within = self.inner.maximise(Statistics(rows, inside, features[:, :-2]), summary, survey)
        more_zeros, more_inside, more_ones = _imagined(survey)
        # Where no value is inside, the difference above holds only rounding.
        inside = inside * (survey.census.inside > 0) + more_inside
        return within | {
            "zero_logits": np.log((zeros + more_zeros) / inside),
            "one_logits": np.log((ones + more_ones) / inside),
        }

    def extra_objective(self, parameters: Parameters, summary: Total, survey: Survey) -> float:
        of_masses = _imagined(survey)[:, None] * np.array(self.law(parameters).inflation)
        return float(of_masses.sum()) + self.inner.extra_objective(parameters, summary, survey)

    def count_parameters(self, components: int, census: Census) -> int:
        """A kind of value needs a probability in no more components than it has values."""
        needed = np.minimum(components, np.ceil(census.counts))
        masses = needed.sum() - needed.max(axis=0).sum()  # the probabilities add up to 1
        return int(masses) + self.inner.count_parameters(components, census.without_ends())

    def held(self, parameters: Parameters, survey: Survey) -> Parameters:
        no_zero, no_inside, no_one = survey.census.counts == 0
        inner = self.inner.held(parameters, survey)
        return {name: held | no_inside for name, held in inner.items()} | {
            "zero_logits": no_zero | no_inside & no_one,
            "one_logits": no_one | no_inside,
        }

    def criticise(self, parameters: Parameters, columns: np.ndarray) -> None:
        self.inner.criticise(parameters, columns)

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """Add the masses' part. Each column's inside counts as far as both components use it."""
        first, second = (np.exp(np.array(self.law(fit).inflation) / 2) for fit in (one, other))
        zero, inside, top = first[:, :, None] * second[:, None]
        return 1 - zero - top - inside * (1 - self.inner.distances(one, other))

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        inside = self.inner.draw(parameters, labels, rng)
        return self.law(of_components(parameters, labels)).inflate(inside, rng.random(inside.shape))

    def information(self, parameters: Parameters) -> Parameters:
        zero, inside, one = self.law(parameters).inflation.probabilities()
        # The floors stand for the priors, where a column has next to no such values.
        inner = self.inner.information(parameters)
        return {name: (inside + 1e-4) * value for name, value in inner.items()} | {
            "zero_logits": zero * (1 - zero) + 1e-3,
            "one_logits": one * (1 - one) + 1e-3,
        }

    def prior(self, name: str, cbeta: Any, theirs: ModuleType, like: Array) -> Any:
        if name in _MASSES:
            return theirs.Normal(0 * like, _ODDS_SD)
        return self.inner.prior(name, cbeta, theirs, like)


def inflated_cb() -> Inflated:
    return Inflated(CB(smoothing=SMOOTHING))


def inflated_beta() -> Inflated:
    return Inflated(Beta())
