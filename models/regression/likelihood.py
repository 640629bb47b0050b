"""The observed responses, their distribution given the predictors, and the log likelihood."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np
import pandas as pd

from cb_ppl.core import beta
from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.base import Noise
from cb_ppl.core.numerics import softplus
from cb_ppl.core.wrappers import Inflated, Inflation, Sources

from ..data.checks import complete, from_percentages, numbers, unit_values
from ..data.tables import find_column
from .boundaries import Boundaries, Boundary
from .families import Beta, Cobin, Family, Prepared, inverse_link
from .terms import Axes

Item = TypeVar("Item")
Other = TypeVar("Other")

_STAND_IN, _STAND_IN_HIGH = 0.5, 0.51
"""A value and a bin that every family accepts. Their log probability is never counted."""

PREDICTIVE_COEFFICIENTS = "predictive_coefficients"
MAX_PREDICTIVE_ROWS = 20_000
"""The most rows that `Predictive` is fitted to. They estimate a precision within 1%."""
_MAX_TERMS = 50
"""With more terms the spread depends on the mean alone, since each costs up to three parameters."""
_LOG_PRECISIONS = -10.0, 50.0
"""Far beyond the data a log precision must not overflow."""


@dataclass(frozen=True)
class Response:
    """The rows' responses and weights. Rounded data and intervals also have bins."""

    y: pd.Series
    """The value, or the middle of an interval."""
    weights: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    resolution: float | None = None

    @property
    def is_binned(self) -> bool:
        return self.low is not None

    def rounded(self, resolution: float) -> Self:
        """Add to each value the bin of all values that round to it."""
        if not 0 < resolution <= 1:
            raise ValueError(f"resolution must lie in (0, 1], as y does, not {resolution}.")
        y = self.y.to_numpy()
        low = np.clip(y - resolution / 2, 0, 1)
        high = np.clip(y + resolution / 2, 0, 1)
        return replace(self, low=low, high=high, resolution=resolution)

    def take(self, rows: np.ndarray) -> Self:
        low = None if self.low is None else self.low[rows]
        high = None if self.high is None else self.high[rows]
        return replace(self, y=self.y.iloc[rows], weights=self.weights[rows], low=low, high=high)

    def at_boundaries(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows that a mass at 0 would explain, and those that one at 1 would."""
        if self.resolution is not None:
            return np.asarray(self.low == 0), np.asarray(self.high == 1)
        return self.y.to_numpy() == 0, self.y.to_numpy() == 1

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges of each row's bin. For an exact value, both are that value."""
        if self.low is None or self.high is None:
            return self.y.to_numpy(), self.y.to_numpy()
        return self.low, self.high

    def as_observed(self, x: np.ndarray) -> np.ndarray:
        """Round drawn responses as the data was."""
        if self.resolution is None:
            return x
        half = self.resolution / 2
        inside = np.round(x / self.resolution) * self.resolution
        rounded = np.where(x > 1 - half, 1, inside.clip(0, 1))
        return np.where(x < half, 0, rounded)


def read_proportions(column: pd.Series) -> pd.Series:
    """Read a column as floats, and check that it is complete and lies in [0, 1]."""
    values = pd.Series(numbers(complete(column)), column.index, name=column.name)
    return pd.Series(unit_values(values), column.index, name=column.name)


def percent_to_proportions(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Copy the table, with these columns of percentages divided by 100."""
    columns = pd.DataFrame({name: find_column(table, name) for name in names})
    return table.assign(**from_percentages(columns))


def read_interval(
    table: pd.DataFrame, names: Sequence[str], percent: bool
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(names, str) or len(names) != 2:
        raise ValueError(f"interval must name two columns, low and high, not {names!r}.")
    if percent:
        table = percent_to_proportions(table, names)
    low, high = (read_proportions(find_column(table, name)) for name in names)
    is_point_inside = (low == high) & (low > 0) & (low < 1)
    wrong = (low > high) | is_point_inside
    if wrong.any():
        raise ValueError(
            f"Row {table.index[int(wrong.argmax())]}: {names[0]!r} must be below {names[1]!r}, "
            "unless both are 0 or both are 1. Give a single value the interval that it was "
            "rounded from."
        )
    return low.to_numpy(), high.to_numpy()


def read_weights(table: pd.DataFrame, name: str | None) -> np.ndarray:
    if name is None:
        return np.ones(len(table))
    weights = numbers(complete(find_column(table, name))).astype(float)
    wrong = ~np.isfinite(weights) | (weights < 0)
    if wrong.any() or not weights.any():
        row = table.index[wrong.argmax()]
        raise ValueError(f"Column {name!r}, row {row}: weights must be at least 0, and not all 0.")
    return weights


@dataclass(frozen=True)
class ByPredictor(Generic[Item]):
    """One item for each predictor, such as its terms, their designs, or its values.

    Iteration yields the mean's, the dispersion's, and then each boundary's.
    """

    mean: Item
    dispersion: Item
    boundaries: tuple[Item, ...]
    """One item for each boundary that has a mass."""

    @staticmethod
    def of(items: Iterable[Other]) -> "ByPredictor[Other]":
        """Collect items that come in the order of iteration."""
        mean, dispersion, *boundaries = items
        return ByPredictor(mean, dispersion, tuple(boundaries))

    def __iter__(self) -> Iterator[Item]:
        return iter((self.mean, self.dispersion, *self.boundaries))

    def __len__(self) -> int:
        return 2 + len(self.boundaries)

    def map(self, function: Callable[[Item], Other]) -> "ByPredictor[Other]":
        return ByPredictor.of(function(item) for item in self)

    def with_mean(self, mean: Item) -> "ByPredictor[Item]":
        return ByPredictor(mean, self.dispersion, self.boundaries)


Predictors = ByPredictor[Array]
"""The predictors' values. Each has the shape (…, rows), or (…, 1) if all rows share it."""


@dataclass(frozen=True)
class ResponseDistribution:
    """The response's distribution given the predictors: a family, and any masses at 0 and 1."""

    family: Family
    boundaries: Boundaries

    def inflation(self, predictors: Predictors) -> Inflation:
        return self.boundaries.inflation(predictors.mean, predictors.boundaries)

    def inside(self, predictors: Predictors) -> Array:
        """Return the predictor of the family's mean, which leaves the masses out."""
        return predictors.mean

    def mean(self, predictors: Predictors) -> np.ndarray:
        return self.inflation(predictors).mean(self.family.mean(self.inside(predictors)))

    def variance(self, predictors: Predictors) -> np.ndarray:
        return self._inflated(predictors).variance

    def _inflated(self, predictors: Predictors) -> Inflated:
        inside = self.family.distribution(self.inside(predictors), predictors.dispersion)
        return Inflated(inside, self.inflation(predictors))

    def draw(self, predictors: Predictors, noise: Noise) -> np.ndarray:
        return self._inflated(predictors).draw(noise)


@dataclass(frozen=True)
class Likelihood:
    """A response's distribution, together with the observed data."""

    distribution: ResponseDistribution
    is_binned: bool
    data: Prepared
    sources: Sources
    """Whether each row can have come from the mass at 0, from (0, 1), and from the mass at 1."""
    weights: np.ndarray

    @classmethod
    def of(cls, distribution: ResponseDistribution, response: Response) -> Self:
        zero, one = response.at_boundaries()
        is_ignored = (zero | one) & (response.weights == 0)
        zero = zero & distribution.boundaries.zero
        one = one & distribution.boundaries.one
        # The family never sees a 0 or 1 that a mass explains: it may have no density there.
        if response.low is None or response.high is None:
            inside = ~(zero | one)
            data = distribution.family.prepare(
                np.where(inside & ~is_ignored, response.y, _STAND_IN)
            )
        else:
            has_width = response.low < response.high
            inside = has_width | is_ignored
            low = np.where(has_width, response.low, _STAND_IN)
            high = np.where(has_width, response.high, _STAND_IN_HIGH)
            data = distribution.family.prepare_bins(low, high)
        return cls(
            distribution, response.is_binned, data, Sources(zero, inside, one), response.weights
        )

    def log_prob(self, predictors: Predictors) -> Array:
        """Return each row's weighted log probability."""
        log_prob = (
            self.distribution.family.log_bins
            if self.is_binned
            else self.distribution.family.log_prob
        )
        inside = log_prob(self.distribution.inside(predictors), predictors.dispersion, self.data)
        return self.inflate(inside, predictors)

    def inflate(self, log_prob: Array, predictors: Predictors) -> Array:
        """Add the masses at 0 and 1 to the family's log probability, and apply the weights."""
        if not self.distribution.boundaries.has_masses:
            return self.weights * log_prob
        inflation = self.distribution.inflation(predictors)
        # A bin that reaches a boundary holds both its mass and a part of (0, 1).
        with_boundaries = inflation.log_prob_of_any if self.is_binned else inflation.log_prob_of_one
        return self.weights * with_boundaries(self.sources, log_prob)


def _cobin_of(likelihood: Likelihood) -> Cobin:
    family = likelihood.distribution.family
    assert isinstance(family, Cobin)  # no other family has an order that all rows share
    return family


@dataclass(frozen=True)
class SharedOrder:
    """The joint likelihood of all rows for each of cobin's orders, with that order's prior."""

    likelihood: Likelihood
    log_prior: np.ndarray
    orders: np.ndarray
    log_base: np.ndarray | None
    """The bins' log base measure. For exact values it is already added to `log_prior`."""

    @property
    def family(self) -> Cobin:
        return _cobin_of(self.likelihood)

    @classmethod
    def of(cls, likelihood: Likelihood, log_prior: np.ndarray) -> Self:
        table = _cobin_of(likelihood).by_order.log_base(likelihood.data)
        orders = np.arange(1.0, len(log_prior) + 1)
        if likelihood.is_binned:
            return cls(likelihood, log_prior, orders, table)
        weights_inside = likelihood.weights * likelihood.sources.inside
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
            log_probs = likelihood.inflate(xp.matrix_transpose(each), for_each_order)
            return self.log_prior + xp.sum(log_probs, axis=-1)
        # Apart from its base measure, a value's log density is proportional to the order. So the
        # total is linear in the order, and its values at 0 and 1 give all others.
        tilts = by_order.log_prob(logits, 1.0, 0.0, likelihood.data)[..., 0]
        at_zero = xp.sum(likelihood.inflate(0 * tilts, predictors), axis=-1)
        at_one = xp.sum(likelihood.inflate(tilts, predictors), axis=-1)
        return self.log_prior + at_zero[..., None] + self.orders * (at_one - at_zero)[..., None]


class _SharpBeta(Beta):
    """Its density keeps its digits at the precisions of tiny proportions, such as 1e10."""

    def log_prob(self, predictor: Array, dispersion: Array, data: Prepared) -> Array:
        a, b = self.distribution(predictor, dispersion).parameters
        of_value, of_complement = data
        return beta.log_density(a, b, of_value - of_complement) - of_value - of_complement


def followed_terms(x: np.ndarray) -> np.ndarray:
    """Return the columns of the mean's design that the other parameters depend on."""
    return x if x.shape[1] <= _MAX_TERMS else x[:, :0]


def log_means(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log μ and log(1 − μ)."""
    return -softplus(-predictor), -softplus(predictor)


@dataclass(frozen=True)
class Predictive(ResponseDistribution):
    """The distribution of new values around a fractional logit: a beta, with masses at 0 and 1.

    Its mean is always the fitted mean μ. P(1) is a fraction of μ and P(0) a fraction of 1 − μ, and
    the boundaries' predictors are the logits of those fractions. The beta gets the rest, so its own
    mean lies inside (0, 1). The fractions and the precision depend on μ and the fixed terms.
    """

    @classmethod
    def with_masses(cls, zero: bool, one: bool) -> Self:
        return cls(_SharpBeta("logit", max_order=1), Boundaries(zero, one))

    def _log_remainders(self, predictors: Predictors) -> list[Array]:
        """Return the log fractions of 1 − μ and of μ that the masses leave."""
        logits = dict(zip(self.boundaries.with_mass, predictors.boundaries, strict=True))
        return [-softplus(logits[boundary]) if boundary in logits else 0.0 for boundary in Boundary]

    def inside(self, predictors: Predictors) -> Array:
        of_complement, of_mean = self._log_remainders(predictors)
        return predictors.mean + of_mean - of_complement

    def inflation(self, predictors: Predictors) -> Inflation:
        if not self.boundaries.has_masses:
            return super().inflation(predictors)
        log_mean, log_complement = log_means(predictors.mean)
        of_complement, of_mean = self._log_remainders(predictors)
        # A fraction is its odds times the remainder.
        zero = (
            log_complement + of_complement + predictors.boundaries[0]
            if self.boundaries.zero
            else None
        )
        one = log_mean + of_mean + predictors.boundaries[-1] if self.boundaries.one else None
        return Inflation(
            zero, np.logaddexp(log_complement + of_complement, log_mean + of_mean), one
        )

    def mean(self, predictors: Predictors) -> np.ndarray:
        return inverse_link("logit", predictors.mean)

    def predictors(self, mean: np.ndarray, x: np.ndarray, coefficients: np.ndarray) -> Predictors:
        """Return all predictors, from the mean's and from coefficients laid out as `axes` says."""
        log_mean, log_complement = log_means(mean)
        terms = followed_terms(x).T
        log_precision, *boundaries = (
            own[:, :1] + own[:, 1:2] * log_mean + own[:, 2:3] * log_complement + own[:, 3:] @ terms
            for own in coefficients.swapaxes(0, 1)
        )
        return ByPredictor(mean, log_precision.clip(*_LOG_PRECISIONS), tuple(boundaries))

    def axes(self, terms: list[str]) -> Axes:
        (followed,) = followed_terms(np.array([terms]))
        features = ["(constant)", "(log mean)", "(log of 1 - mean)", *followed]
        parameters = ["log_precision", *self.boundaries.labels]
        return {
            PREDICTIVE_COEFFICIENTS: {
                "predictive_parameter": parameters,
                "predictive_term": features,
            }
        }
