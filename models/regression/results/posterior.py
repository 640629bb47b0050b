"""What a fit's draws say about rows: their predictors, new responses and scores."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self, TypeVar

import numpy as np
from tqdm import tqdm

from ...inference import trees
from ...inference.arviz import InferenceData
from ...support.messages import progress_bar
from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.predictors import Predictors
from ..model.response import Response
from ..model.sites import Values
from ..model.terms.base import Design
from ..model.terms.group import Group
from .facts import Estimates
from .noise import Stream

NUMBERS_AT_ONCE = 2**16
"""So many draws × rows, and the arrays made from them, stay in the processor's cache."""

_PARTS_FOR_VALUES, _PARTS_FOR_CELLS = 4, 32
"""Draws are scored in so many parts, since a family may hold a number for each order, and for
cells for each node of a rule too."""

Places = np.ndarray | slice
AnyDesigns = TypeVar("AnyDesigns", bound=Design | Designs)
OfRows = Callable[[np.ndarray, Predictors], np.ndarray]
"""A function of some rows' places and their predictors, with those rows along its last axis."""


def take_rows(designs: AnyDesigns, rows: Places) -> AnyDesigns:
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

    def take(self, draws: Places) -> Self:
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
        return self.over_rows(designs, rows, lambda _, x: self.model.law.mean(x).mean(axis=0))

    def log_likelihood(self, designs: Designs, response: Response, rows: np.ndarray) -> np.ndarray:
        """Compute each row's weighted score, in the shape (draws, rows)."""
        count = _PARTS_FOR_CELLS if response.in_cells else _PARTS_FOR_VALUES
        parts = np.array_split(np.arange(len(self)), min(len(self), count))

        def score(places: np.ndarray, predictors: Predictors) -> np.ndarray:
            likelihood = Likelihood.of(self.model.law, response.take(places))
            scores = [likelihood.log_prob(predictors.map(itemgetter(draws))) for draws in parts]
            return np.vstack(scores)

        return self.over_rows(designs, rows, score)
