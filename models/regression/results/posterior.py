"""What a fit's draws say about rows: their predictors, new responses and scores."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from operator import itemgetter
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from ...inference import trees
from ...inference.arviz import InferenceData
from ...support.messages import progress_bar
from ..formula.grouping import UNSEEN
from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.predictors import Predictors
from ..model.response import Response
from ..model.sites import Values
from ..model.terms.base import Design, GroupDesign, Term
from ..model.terms.group import Group
from .facts import Estimates
from .noise import Stream

NUMBERS_AT_ONCE = 2**16
"""So many draws × rows, and the arrays made from them, stay in the processor's cache."""
_ROWS_ENCODED_AT_ONCE = 2**13
"""Making a design has a fixed cost of milliseconds, and takes 8 kB a row at the most terms."""

_PARTS_FOR_VALUES, _PARTS_FOR_CELLS = 4, 32
"""Draws are scored in so many parts, since a family may hold a number for each order, and for
cells for each node of a rule too."""

Places = np.ndarray | slice
AnyDesigns = TypeVar("AnyDesigns", bound=Design | Designs)
OfRows = Callable[[np.ndarray, Predictors], np.ndarray]
"""A function of some rows' places and their predictors, with those rows along its last axis."""


class Groups(Enum):
    """Which random effects a new row gets."""

    KNOWN = auto()
    """Those of its levels, all of which the fit has seen."""
    KNOWN_OR_DRAWN = auto()
    DRAWN = auto()
    ZERO = auto()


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
    """The estimates and their standard errors, if the fit is by maximum likelihood."""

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
    def is_maximum_likelihood(self) -> bool:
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
        """Take the estimates of maximum likelihood, or else the mean, as a single draw."""
        estimates = self.estimates or {}
        found = {name: np.array(estimate)[None] for name, (estimate, _) in estimates.items()}
        if "real_order" in found:
            found["order"] = found["real_order"]
        return replace(self, sample=self.centre().sample | found)

    def predictors(self, designs: Designs) -> Predictors:
        """Compute each predictor, in the shape (draws, rows), or (draws, 1) if rows share it."""
        return self.model.predictors_of(self.sample, designs)

    def over_rows(self, designs: Designs, rows: np.ndarray, function: OfRows) -> np.ndarray:
        """Apply a function to some rows of these designs, a few at a time."""
        with progress_bar((), "predicting", self.progress, total=len(rows)) as bar:
            return np.concatenate(list(self._blocks(designs, rows, function, bar)), axis=-1)

    def central_predictor(self, designs: Designs) -> np.ndarray:
        """Compute each row's predictor of the mean, at the posterior mean."""
        (only_draw,) = self.centre().predictors(designs).mean
        return only_draw

    def over_new_rows(
        self, table: pd.DataFrame, function: OfRows, groups: Groups = Groups.KNOWN, seed: int = 0
    ) -> np.ndarray:
        """Apply a function to the rows of a table. `seed` is for the effects that are drawn."""
        posterior = self if groups is Groups.KNOWN else self._with_unseen_level(groups, seed)
        found: list[np.ndarray] = []
        with progress_bar((), "predicting", self.progress, total=len(table)) as bar:
            for first in range(0, len(table), _ROWS_ENCODED_AT_ONCE):
                part = table.iloc[first : first + _ROWS_ENCODED_AT_ONCE]
                designs = self.model.designs(part, partial(_design, groups=groups))
                found += posterior._blocks(designs, np.arange(len(part)), function, bar)
        return np.concatenate(found, axis=-1)

    def over_own_rows(
        self, designs: Designs, function: OfRows, groups: Groups, seed: int
    ) -> np.ndarray:
        """Apply a function to the fit's rows. Their designs serve terms such as x.rank() too."""
        rows = np.arange(len(self.model.fixed_matrices(designs)[""]))
        if groups in (Groups.KNOWN, Groups.KNOWN_OR_DRAWN):
            return self.over_rows(designs, rows, function)
        unseen = np.full(len(rows), UNSEEN)
        of_mean = tuple(
            design._replace(codes=unseen) if isinstance(design, GroupDesign) else design
            for design in designs.mean
        )
        posterior = self._with_unseen_level(groups, seed)
        return posterior.over_rows(designs.with_mean(of_mean), rows, function)

    def _blocks(
        self, designs: Designs, rows: np.ndarray, function: OfRows, bar: tqdm
    ) -> Iterator[np.ndarray]:
        size = max(1, NUMBERS_AT_ONCE // len(self))
        arrays, skeleton = trees.split(designs)
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            of_block = trees.join(skeleton, (x[block] for x in arrays))
            yield function(block, self.predictors(of_block))
            bar.update(len(block))

    def _with_unseen_level(self, groups: Groups, seed: int) -> Self:
        """Give each group one more level, the last, which the code `UNSEEN` picks.

        All unseen levels share it, so that no row's prediction depends on the other rows.
        """
        sample = dict(self.sample)
        for place, term in enumerate(self.model.predictors.mean):
            if not isinstance(term, Group):
                continue
            if groups is Groups.ZERO:
                effects = np.zeros((len(self), len(term.effect_names)))
            else:
                rng = np.random.default_rng([seed, Stream.UNSEEN_EFFECTS, place])
                effects = term.covariance.draw(sample, rng)
            for name, effect in zip(term.effect_names, effects.T, strict=True):
                sample[name] = np.column_stack([sample[name], effect])
        return replace(self, sample=sample)

    def fitted(self, designs: Designs, rows: np.ndarray) -> np.ndarray:
        """Compute each row's mean response, averaged over the draws."""
        return self.over_rows(designs, rows, self.average_mean)

    def average_mean(self, _: np.ndarray, predictors: Predictors) -> np.ndarray:
        """Average the mean response over the draws. This is an `OfRows`."""
        return self.model.law.mean(predictors).mean(axis=0)

    def log_likelihood(self, designs: Designs, response: Response, rows: np.ndarray) -> np.ndarray:
        """Compute each row's weighted score, in the shape (draws, rows)."""
        count = _PARTS_FOR_CELLS if response.in_cells else _PARTS_FOR_VALUES
        parts = np.array_split(np.arange(len(self)), min(len(self), count))

        def score(places: np.ndarray, predictors: Predictors) -> np.ndarray:
            likelihood = Likelihood.of(self.model.law, response.take(places))
            scores = [likelihood.log_prob(predictors.map(itemgetter(draws))) for draws in parts]
            return np.vstack(scores)

        return self.over_rows(designs, rows, score)


def _design(term: Term, table: pd.DataFrame, groups: Groups) -> Design:
    """Make a term's design for new rows, whose levels count as `groups` says."""
    if groups is Groups.KNOWN or not isinstance(term, Group):
        return term.design(table)
    unseen = np.full(len(table), UNSEEN)
    if groups is Groups.ZERO:  # then not even a slope's covariate is needed
        return GroupDesign(np.zeros((len(table), len(term.effect_names))), unseen)
    codes = unseen if groups is Groups.DRAWN else term.grouping.codes(table, allow_unseen=True)
    return GroupDesign(term.encoding.matrix(table), codes)
