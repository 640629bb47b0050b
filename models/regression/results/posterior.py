"""What a fit's draws say about rows: their predictors, new responses and scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...inference import trees
from ...messages import progress_bar
from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.response import Response
from ..model.sites import Values
from ..model.terms.group import Group

_NUMBERS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Posterior:
    model: Model
    sample: Values
    """The reported parameters, with the draws of all chains along one axis."""
    progress: bool = True

    def __len__(self) -> int:
        return len(self.sample["coefficients"])

    def take(self, draws: Any) -> Self:
        return type(self)(self.model, {k: v[draws] for k, v in self.sample.items()}, self.progress)

    def at_most(self, count: int) -> Self:
        return self.take(slice(None, None, -(-len(self) // count)))

    def predictors(self, designs: Designs) -> list[np.ndarray]:
        return self.model.predictors_of(self.sample, designs)

    def by_rows(
        self, table: pd.DataFrame, new_groups: bool = False, seed: int = 0
    ) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Some rows at a time: their places, and their predictors of shape (draws, rows)."""
        size = max(1, _NUMBERS_AT_ONCE // len(self))
        bar = progress_bar((), "predicting", self.progress, total=len(table))
        with bar:
            for first in range(0, len(table), 256 * size):  # a design is costly to make
                part = table.iloc[first : first + 256 * size]
                whole = [
                    [self._design(term, part, new_groups) for term in terms]
                    for terms in self.model.predictors
                ]
                for rows in np.array_split(np.arange(len(part)), range(size, len(part), size)):
                    yield first + rows, self._predictors(whole, rows, new_groups, seed)
                    bar.update(len(rows))

    @staticmethod
    def _design(term: Any, table: pd.DataFrame, new_groups: bool) -> Any:
        return (
            term.encoding.matrix(table)
            if new_groups and isinstance(term, Group) and term.encoding
            else term.design(table)
        )

    def _predictors(
        self, whole: Any, rows: np.ndarray, new_groups: bool, seed: int
    ) -> list[np.ndarray]:
        designs = trees.convert(whole, lambda x: x[rows])
        return self.model.predictors_of(self.sample, designs, seed if new_groups else None)

    def over_rows(self, table: pd.DataFrame, function: Callable, **how: Any) -> np.ndarray:
        """A function of the rows' places and predictors, joined along its last axis."""
        return np.concatenate([function(*part) for part in self.by_rows(table, **how)], axis=-1)

    def means(self, table: pd.DataFrame) -> np.ndarray:
        return self.over_rows(table, lambda _, predictors: self.model.law.mean(predictors))

    def log_likelihood(self, table: pd.DataFrame, response: Response) -> np.ndarray:
        def score(rows: np.ndarray, predictors: list[np.ndarray]) -> np.ndarray:
            likelihood = Likelihood.of(self.model.law, response.take(rows))
            parts = np.array_split(
                np.arange(len(self)), min(len(self), 8 if response.low is None else 64)
            )
            return np.vstack(
                [likelihood.log_prob([x[draws] for x in predictors]) for draws in parts]
            )

        return self.over_rows(table, score)
