"""A fit's draws and estimates, and the summaries and averages that all its results use."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple, Self, TypedDict, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from ..inference import trees
from ..inference.arviz import InferenceData
from ..support.messages import progress_bar
from .groups import Group
from .likelihood import Likelihood, Predictors, Response, ResponseDistribution
from .model import Designs, Model
from .priors import Values
from .specification import Built, Specification
from .terms import Design

Estimates = dict[str, list[ArrayLike]]
"""For each reported name, a pair: its estimates, and their standard errors."""

NUMBERS_AT_ONCE = 2**16
"""This many draws × rows, and the arrays made from them, fit in the processor's cache."""

_PARTS_FOR_VALUES, _PARTS_FOR_BINS = 4, 32
"""The draws are split into this many parts for `log_likelihood`, since a family may hold a number
for each order, and with bins also for each quadrature node."""

Indices = np.ndarray | slice
AnyDesigns = TypeVar("AnyDesigns", bound=Design | Designs)
OfRows = Callable[[np.ndarray, Predictors], np.ndarray]
"""A function of some rows' indices and predictors, whose result has the rows on its last axis."""

_MAX_NODES = 48
"""Up to an sd of 5 logits, this many Gauss–Hermite nodes give three digits."""


class ModeFacts(TypedDict, total=False):
    """Only Laplace's method gives these, and the last three only if the fit is not Bayesian."""

    log_likelihood: float
    """The fractional family has none."""
    parameters: int
    """The number of parameters, without the random effects."""
    estimates: Estimates
    covariances: dict[str, list[list[float]]]
    """The covariance of each formula's coefficients. Format 1 did not store it."""
    leverage: list[float]
    """Each row's leverage, for the fractional family."""


class Facts(ModeFacts):
    """What a fit records beside its draws. It is stored as JSON under these keys."""

    seed: int
    dropped: int
    """The number of rows that were left out for a missing value."""


class Fitted(NamedTuple):
    """The parts of a `Regression` that are reported and saved."""

    idata: InferenceData
    specification: Specification
    built: Built
    facts: Facts

    @property
    def method(self) -> str:
        return self.idata.posterior.attrs["method"]


class Stream(IntEnum):
    """A key beside the seed, so that each purpose has its own random numbers."""

    UNIFORMS = 1
    UNSEEN_EFFECTS = 2
    PROPOSALS = 3
    SMALL_SHAPES = 4
    BEYOND_THE_DATA = 5


def take_rows(designs: AnyDesigns, rows: Indices) -> AnyDesigns:
    """Take some rows of a design, or of several."""
    return trees.convert(designs, lambda x: x[rows])


@dataclass(frozen=True)
class Posterior:
    """A model with draws of its parameters."""

    model: Model
    sample: Values
    """The reported parameters, with the draws of all chains along one axis."""
    progress: bool = True
    estimates: Estimates | None = None
    """The estimates and their standard errors, unless the fit is Bayesian."""

    @classmethod
    def of(
        cls,
        model: Model,
        idata: InferenceData,
        progress: bool = False,
        estimates: Estimates | None = None,
    ) -> Self:
        variables = idata.posterior.data_vars.items()
        sample = {str(name): x.values.reshape(-1, *x.shape[2:]) for name, x in variables}
        return cls(model, sample, progress, estimates)

    def __len__(self) -> int:
        return len(self.sample["coefficients"])

    @property
    def has_estimates(self) -> bool:
        return self.estimates is not None

    def take(self, draws: Indices) -> Self:
        return replace(self, sample={name: x[draws] for name, x in self.sample.items()})

    def at_most(self, count: int) -> Self:
        """Keep evenly spaced draws."""
        step = math.ceil(len(self) / count)
        return self.take(slice(None, None, step))

    def centre(self) -> Self:
        """Take the posterior mean as a single draw."""
        means = {name: x.mean(axis=0, keepdims=True) for name, x in self.sample.items()}
        return replace(self, sample=means)

    def best(self) -> Self:
        """Take the estimates, or else the posterior mean, as a single draw."""
        estimates = self.estimates or {}
        found = {name: np.array(estimate)[None] for name, (estimate, _) in estimates.items()}
        if "real_order" in found:
            found["order"] = found["real_order"]
        return replace(self, sample=self.centre().sample | found)

    def without_groups(self) -> Self:
        """Set the effects of all groups to 0."""
        names = (name for term in self.model.groups for name in term.effect_names)
        zeros = {name: np.broadcast_to(0.0, self.sample[name].shape) for name in names}
        return replace(self, sample=self.sample | zeros)

    def widened(self, seed: int) -> Self:
        """Add the noise that `gp` terms have beyond their data."""
        rng = np.random.default_rng([seed, Stream.BEYOND_THE_DATA])
        sample = dict(self.sample)
        for term in self.model.processes:
            sample |= term.noise(len(self), rng)
        return replace(self, sample=sample)

    def best_covariance(self, term: Group) -> np.ndarray:
        """Return the covariance of a term's effects that goes with `best`, as a single draw."""
        # Far from the origin, averages of the sds and correlations would give another covariance.
        draws = self.best() if self.has_estimates else self
        return term.covariance.matrices(draws.sample).mean(axis=0, keepdims=True)

    def predictors(self, designs: Designs) -> Predictors:
        """Compute each predictor, in the shape (draws, rows), or (draws, 1) if rows share it."""
        return self.model.predictors_of(self.sample, designs)

    def over_rows(self, designs: Designs, rows: np.ndarray, function: OfRows) -> np.ndarray:
        """Apply a function to some rows of these designs, a few at a time."""
        with progress_bar((), "predicting", self.progress, total=len(rows)) as bar:
            return np.concatenate(list(self.blocks(designs, rows, function, bar)), axis=-1)

    def central_predictor(self, designs: Designs) -> np.ndarray:
        """Compute each row's predictor of the mean, at the posterior mean."""
        (only_draw,) = self.centre().predictors(designs).mean
        return only_draw

    def blocks(
        self, designs: Designs, rows: np.ndarray, function: OfRows, bar: tqdm
    ) -> Iterator[np.ndarray]:
        """Yield the results of `over_rows` as they come, and advance a progress bar."""
        size = max(1, NUMBERS_AT_ONCE // len(self))
        arrays, skeleton = trees.split(designs)
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            of_block = trees.join(skeleton, (x[block] for x in arrays))
            yield function(block, self.predictors(of_block))
            bar.update(len(block))

    def fitted(self, designs: Designs, rows: np.ndarray) -> np.ndarray:
        """Compute each row's mean response, averaged over the draws."""
        return self.over_rows(
            designs, rows, lambda _, x: self.model.distribution.mean(x).mean(axis=0)
        )

    def log_likelihood(self, designs: Designs, response: Response, rows: np.ndarray) -> np.ndarray:
        """Return each row's weighted log probability, in the shape (draws, rows)."""
        count = _PARTS_FOR_BINS if response.is_binned else _PARTS_FOR_VALUES
        parts = np.array_split(np.arange(len(self)), min(len(self), count))

        def log_probs(indices: np.ndarray, predictors: Predictors) -> np.ndarray:
            likelihood = Likelihood.of(self.model.distribution, response.take(indices))
            found = [likelihood.log_prob(predictors.map(itemgetter(draws))) for draws in parts]
            return np.vstack(found)

        return self.over_rows(designs, rows, log_probs)


def spread_evenly(order: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Choose rows at even steps of the cumulative weight. A heavy row may be chosen often."""
    reached = np.cumsum(weights[order])
    marks = (np.arange(count) + 0.5) * reached[-1] / count
    return np.sort(order[np.searchsorted(reached, marks)])


def typical_rows(built: Built, posterior: Posterior, most: int) -> np.ndarray:
    """Return the indices of equally weighted rows that represent the data.

    Where `most` allows, each row comes as often as its weight says. Otherwise the rows are
    spread evenly over the fitted values, so their average has almost no error of sampling.
    """
    response = built.response
    # Weights that add up to 1 still describe as many rows as there are.
    count = max(round(response.weights.sum()), int(np.count_nonzero(response.weights)))
    predictor = posterior.central_predictor(built.designs)
    order = np.lexsort([response.y.to_numpy(), predictor])
    return spread_evenly(order, response.weights, min(count, most))


def variance_of_rows(x: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the variance that one term adds to each row's predictor, as (draws, rows).

    `x` holds the effects' covariates for each row, and `covariance` a matrix for each draw.
    """
    products = x[:, :, None] * x[:, None, :]
    return np.tensordot(covariance, products, axes=((1, 2), (1, 2))).clip(min=0)


def at_nodes(
    predictors: Predictors, variance: np.ndarray | float
) -> Iterator[tuple[float, Predictors]]:
    """Yield the weight of each Gauss–Hermite node, and the predictors with the effects there."""
    sd = np.sqrt(variance)
    # A wider normal needs more nodes to keep four digits of a logistic curve's average.
    count = min(math.ceil(4 + 3 * sd.max() + 2 * sd.max() ** 2), _MAX_NODES) if sd.any() else 1
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        yield weight, predictors.with_mean(predictors.mean + node * sd)


def population_mean(
    distribution: ResponseDistribution, predictors: Predictors, variance: np.ndarray | float
) -> np.ndarray:
    """Average the mean response over random effects of this variance."""
    if not np.any(variance):
        return distribution.mean(predictors)
    return np.asarray(
        sum(w * distribution.mean(at_node) for w, at_node in at_nodes(predictors, variance))
    )


class Estimated(NamedTuple):
    """Some quantities, each with its point value and its draws."""

    points: np.ndarray
    """The values at the estimates or, in a Bayesian fit, the means of the draws."""
    draws: np.ndarray
    """Their shape is (quantities, draws)."""

    def differences(self, earlier: ArrayLike, later: ArrayLike) -> "Estimated":
        """Subtract the quantities at the `earlier` indices from those at the `later` ones."""
        return Estimated(*(x[np.ravel(later)] - x[np.ravel(earlier)] for x in self))


def interval_quantiles(prob: float) -> list[float]:
    """Return the two quantiles that bound a central interval."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    return [0.5 - prob / 2, 0.5 + prob / 2]


def summarise(
    estimated: Estimated, index: pd.Index, prob: float, simultaneous: bool = False
) -> pd.DataFrame:
    """Tabulate each quantity's point value, sd and interval."""
    points, draws = estimated
    lower, upper = np.quantile(draws, interval_quantiles(prob), axis=1)
    if simultaneous and len(draws) > 1:
        lower, upper = _widened(draws, lower, upper, prob)
    columns = {"mean": points, "sd": draws.std(axis=1, ddof=1)}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)


def _widened(
    draws: np.ndarray, lower: np.ndarray, upper: np.ndarray, prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """Stretch all intervals about their medians, until `prob` of the draws lie within them all.

    For normal draws this is Tukey's method. Each side keeps its own length, and so any skew.
    """
    median = np.median(draws, axis=1)
    below, above = median - lower, upper - median
    offsets = draws - median[:, None]
    arms = np.where(offsets < 0, below[:, None], above[:, None])
    reach = np.abs(offsets) / np.where(arms > 0, arms, np.inf)
    stretch = max(1.0, np.quantile(np.fmax.reduce(reach), prob))  # over those that are not NaN
    return median - stretch * below, median + stretch * above
