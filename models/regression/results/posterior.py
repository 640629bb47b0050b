"""What a fit's draws say about rows: their predictors, new responses and scores."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ...inference import trees
from ...support.messages import progress_bar
from ..formula.grouping import UNSEEN
from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.response import Response
from ..model.sites import Values
from ..model.terms.base import Term
from ..model.terms.group import Group

NUMBERS_AT_ONCE = 2**16
"""So many draws × rows, and the arrays made from them, stay in the processor's cache."""
_ROWS_ENCODED_AT_ONCE = 2**13
"""Making a design has a fixed cost of milliseconds, and takes 8 kB a row at the most terms."""

OfRows = Callable[[np.ndarray, list[np.ndarray]], np.ndarray]
"""A function of some rows' places and their predictors, with those rows along its last axis."""


class Groups(Enum):
    """Which random effects a new row gets."""

    KNOWN = auto()
    """Those of its levels, all of which the fit has seen."""
    KNOWN_OR_DRAWN = auto()
    DRAWN = auto()
    ZERO = auto()


def take_rows(designs: Any, rows: Any) -> Any:
    """Some rows of a design, or of several."""
    return trees.convert(designs, lambda x: x[rows])


@dataclass(frozen=True)
class Posterior:
    model: Model
    sample: Values
    """The reported parameters, with the draws of all chains along one axis."""
    progress: bool = True
    estimates: Mapping[str, Any] | None = None
    """By maximum likelihood, each name's estimates and their standard errors."""

    @classmethod
    def of(cls, model: Model, idata: Any, progress: bool = False, estimates: Any = None) -> Self:
        variables = idata.posterior.data_vars.items()
        sample = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in variables}
        return cls(model, sample, progress, estimates)

    def __len__(self) -> int:
        return len(self.sample["coefficients"])

    def take(self, draws: Any) -> Self:
        return replace(self, sample={name: x[draws] for name, x in self.sample.items()})

    def at_most(self, count: int) -> Self:
        """Evenly spaced draws."""
        return self.take(slice(None, None, -(-len(self) // count)))

    def centre(self) -> Self:
        """The posterior mean, as a single draw."""
        means = {name: x.mean(axis=0, keepdims=True) for name, x in self.sample.items()}
        return replace(self, sample=means)

    def best(self) -> Self:
        """The estimates of maximum likelihood, or else the posterior mean, as a single draw."""
        found = {name: np.array(pair[0])[None] for name, pair in (self.estimates or {}).items()}
        if "real_order" in found:
            found["order"] = found["real_order"]
        return replace(self, sample=self.centre().sample | found)

    def predictors(self, designs: Designs) -> list[np.ndarray]:
        """Each is of shape (draws, rows), or (draws, 1) if all rows share it."""
        return self.model.predictors_of(self.sample, designs)

    def over_rows(self, designs: Designs, rows: np.ndarray, function: OfRows) -> np.ndarray:
        """Apply a function to some rows of these designs, a few at a time."""
        with progress_bar((), "predicting", self.progress, total=len(rows)) as bar:
            return np.concatenate(list(self._blocks(designs, rows, function, bar)), axis=-1)

    def central_predictor(self, designs: Designs) -> np.ndarray:
        """Each row's predictor of the mean, at the posterior mean."""
        return self.centre().predictors(designs)[0][0]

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
        """As `over_new_rows`, from the fit's designs. These serve terms such as x.rank() too."""
        rows = np.arange(len(designs[0][0]))
        if groups in (Groups.KNOWN, Groups.KNOWN_OR_DRAWN):
            return self.over_rows(designs, rows, function)
        unseen = np.full(len(rows), UNSEEN)
        of_mean = tuple(
            (design[0], unseen) if isinstance(term, Group) else design
            for term, design in zip(self.model.predictors[0], designs[0], strict=True)
        )
        posterior = self._with_unseen_level(groups, seed)
        return posterior.over_rows((of_mean, *designs[1:]), rows, function)

    def _blocks(
        self, designs: Designs, rows: np.ndarray, function: OfRows, bar: Any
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
        for place, term in enumerate(self.model.predictors[0]):
            if not isinstance(term, Group):
                continue
            if groups is Groups.ZERO:
                effects = np.zeros((len(self), len(term.effect_names)))
            else:
                effects = term.covariance.draw(sample, np.random.default_rng([seed, 2, place]))
            for name, effect in zip(term.effect_names, effects.T, strict=True):
                sample[name] = np.column_stack([sample[name], effect])
        return replace(self, sample=sample)

    def fitted(self, designs: Designs, rows: np.ndarray) -> np.ndarray:
        """Each row's mean response, averaged over the draws."""
        return self.over_rows(designs, rows, self.average_mean)

    def average_mean(self, _: np.ndarray, predictors: list[np.ndarray]) -> np.ndarray:
        return self.model.law.mean(predictors).mean(axis=0)

    def log_likelihood(self, designs: Designs, response: Response, rows: np.ndarray) -> np.ndarray:
        """Each row's weighted score, of shape (draws, rows)."""
        # A family may hold a number for each order, and for cells for each node of a rule too.
        count = min(len(self), 4 if response.low is None else 32)
        parts = np.array_split(np.arange(len(self)), count)

        def score(places: np.ndarray, predictors: list[np.ndarray]) -> np.ndarray:
            likelihood = Likelihood.of(self.model.law, response.take(places))
            scores = [likelihood.log_prob([x[draws] for x in predictors]) for draws in parts]
            return np.vstack(scores)

        return self.over_rows(designs, rows, score)


def _design(term: Term, table: pd.DataFrame, groups: Groups) -> Any:
    if groups is Groups.KNOWN or not isinstance(term, Group):
        return term.design(table)
    assert term.encoding is not None
    unseen = np.full(len(table), UNSEEN)
    if groups is Groups.ZERO:  # then not even a slope's covariate is needed
        return np.zeros((len(table), len(term.effect_names))), unseen
    codes = unseen if groups is Groups.DRAWN else term.grouping.codes(table, allow_unseen=True)
    return term.encoding.matrix(table), codes
