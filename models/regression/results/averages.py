"""The one operation behind effects, contrasts and their plots.

Set some columns in every row of the fit, predict, and average with the weights. Each row keeps its
groups, also where a column that is set names them.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.tables import column_name
from ...support.messages import progress_bar
from ..model.predictors import ByPredictor
from ..model.specification import Built
from ..model.terms.base import Design
from .covariates import ChangedTerm, Covariates, Setting
from .posterior import NUMBERS_AT_ONCE, Places, Posterior, take_rows
from .subsets import spread_evenly

MOST_DRAWS = 1000
"""So many independent draws place a mean within 3% of its sd."""
_MOST_ROWS, _FEWEST_ROWS = 2000, 200
"""The bounds on the rows that every draw is averaged over. More are more exact, and slower."""
_BUDGET = 2**25
"""The most settings × draws × rows, which take half a second. Many settings get fewer rows."""


class _Rows(NamedTuple):
    """Rows and draws to average over."""

    posterior: Posterior
    places: Places
    weights: np.ndarray
    unchanged: list[np.ndarray]
    """The predictors in their order, without the parts that change."""


class Averager(Covariates):
    """The mean response of the fit's rows, with covariates set to other values."""

    def __init__(self, built: Built, posterior: Posterior) -> None:
        super().__init__(built)
        self.posterior = posterior.at_most(MOST_DRAWS)

    def means(self, settings: Sequence[Setting], factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Compute the average under each setting, in the shape (settings, draws).

        The settings name the same columns. `factors` multiply each row's mean, and must be equal
        for rows that are alike.

        All draws are averaged over a subset of the rows, if there are many. The subset's error is
        then measured at the posterior mean, against all rows, and taken off.
        """
        parts = list(ChangedTerm.all_of(self.built, settings[0]))
        shares = self.built.response.weights / self.built.response.weights.sum()
        centre = self.posterior.centre()
        every = self._rows(centre, slice(None), shares * factors, parts)

        affordable = _BUDGET // (len(settings) * len(self.posterior))
        count = min(max(affordable, _FEWEST_ROWS), _MOST_ROWS)
        places, weights = self._subset(shares, every.weights, count)
        subset = self._rows(self.posterior, places, weights, parts)
        subset_at_centre = self._rows(centre, places, weights, parts)

        found = []
        each = zip(*(part.designs(self.built.table, settings) for part in parts), strict=True)
        for designs in progress_bar(each, "averaging", centre.progress, total=len(settings)):
            changed = list(zip(parts, designs, strict=True))
            error = self._average(subset_at_centre, changed) - self._average(every, changed)
            found.append(self._average(subset, changed) - error)
        return np.array(found)

    @cached_property
    def _kinds(self) -> np.ndarray:
        """A number for each row, which rows that the model cannot tell apart share."""
        table = self.built.table
        names = {column_name(table, name) for t in self.built.model.terms for name in t.columns}
        codes = pd.DataFrame({name: pd.factorize(table[name])[0] for name in sorted(names)})
        return codes.groupby(list(codes), sort=False).ngroup().to_numpy()

    def _subset(
        self, shares: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose places and weights: one row of each kind, or `count` along the predictor."""
        _, places = np.unique(self._kinds, return_index=True)
        shares = np.bincount(self._kinds, shares)
        weights = np.bincount(self._kinds, weights)
        if np.count_nonzero(weights) <= count:
            return places[weights > 0], weights[weights > 0]
        # Half of the rows go where the factors are large, as near the 0 of a logarithm.
        chances = (shares + weights / weights.sum()) / 2
        predictor = self.posterior.central_predictor(self.built.designs)
        chosen = spread_evenly(np.argsort(predictor[places]), chances, count)
        return places[chosen], weights[chosen] / (count * chances[chosen])

    def _rows(
        self, posterior: Posterior, places: Places, weights: np.ndarray, parts: list[ChangedTerm]
    ) -> _Rows:
        predictors = list(posterior.predictors(take_rows(self.built.designs, places)))
        for part in parts:
            own = part.value(posterior.sample, take_rows(part.own_design, places))
            predictors[part.predictor] = predictors[part.predictor] - own
        return _Rows(posterior, places, weights, predictors)

    def _average(self, rows: _Rows, changed: list[tuple[ChangedTerm, Design]]) -> np.ndarray:
        """Average the mean response for each draw, with these designs for the changed terms."""
        predictors = list(rows.unchanged)
        for part, design in changed:
            is_one_row = isinstance(design, np.ndarray) and len(design) == 1
            of_rows = design if is_one_row else take_rows(design, rows.places)
            value = part.value(rows.posterior.sample, of_rows)
            predictors[part.predictor] = predictors[part.predictor] + value
        size = max(1, NUMBERS_AT_ONCE // len(rows.weights))
        blocks = (slice(first, first + size) for first in range(0, len(rows.posterior), size))
        of_all_draws = ByPredictor.of(predictors)
        law = self.built.model.law
        means = (law.mean(of_all_draws.map(itemgetter(draws))) for draws in blocks)
        return np.concatenate([mean @ rows.weights for mean in means])
