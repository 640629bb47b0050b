"""The one operation behind effects, contrasts and their plots.

Set some columns in every row of the fit, predict, and average with the weights. The groups' effects
are integrated over their population, or else each row keeps its own.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.tables import column_name
from ...support.choices import AVERAGED_OVER
from ...support.messages import one_of, progress_bar
from ..model.predictors import ByPredictor
from ..model.specification import Built
from ..model.terms.base import Design, GroupDesign
from . import population
from .covariates import ChangedTerm, Covariates, Setting, with_columns
from .intervals import Estimated
from .posterior import NUMBERS_AT_ONCE, Places, Posterior, take_rows
from .subsets import spread_evenly

MOST_DRAWS = 1000
"""So many independent draws place a mean within 3% of its sd."""
_MOST_ROWS, _FEWEST_ROWS = 2000, 200
"""The bounds on the rows that every draw is averaged over. More are more exact, and slower."""
_BUDGET = 2**25
"""The most settings × draws × rows, which take half a second. Many settings get fewer rows."""
_TYPICAL_NODES = 10
"""An integral over the groups takes about so many times as long."""


class _Rows(NamedTuple):
    """Rows and draws to average over."""

    posterior: Posterior
    places: Places
    weights: np.ndarray
    unchanged: list[np.ndarray]
    """The predictors in their order, without the parts that change."""
    covariances: list[np.ndarray]
    """For each group that is integrated out, the covariance of its effects in each draw."""


class Averager(Covariates):
    """The mean response of the fit's rows, with covariates set to other values."""

    def __init__(self, built: Built, posterior: Posterior, over: str) -> None:
        super().__init__(built)
        one_of("over", over, AVERAGED_OVER)
        self.posterior = posterior.at_most(MOST_DRAWS)
        self.integrated = (
            list(built.model.group_designs(built.designs)) if over == "population" else []
        )

    def means(self, settings: Sequence[Setting], factors: np.ndarray | float = 1.0) -> Estimated:
        """Compute the average under each setting.

        The settings name the same columns. `factors` multiply each row's mean, and must be equal
        for rows that are alike. An average over a row that is not estimable is NaN.

        All draws are averaged over a subset of the rows, if there are many. The subset's error is
        then measured at the best estimates, against all rows, and taken off.
        """
        parts = list(ChangedTerm.all_of(self.built, settings[0]))
        shares = self.built.response.weights / self.built.response.weights.sum()
        draws, best = self.posterior, self.posterior.best()
        if self.integrated:
            draws, best = draws.without_groups(), best.without_groups()
        of_draws = [term.covariance.matrices(draws.sample) for term, _ in self.integrated]
        of_best = [self.posterior.best_covariance(term) for term, _ in self.integrated]
        every = self._rows(best, of_best, slice(None), shares * factors, parts)

        nodes = _TYPICAL_NODES if self.integrated else 1
        affordable = _BUDGET // (len(settings) * len(draws) * nodes)
        count = min(max(affordable, _FEWEST_ROWS), _MOST_ROWS)
        places, weights = self._subset(best, shares, every.weights, count)
        subset = self._rows(draws, of_draws, places, weights, parts)
        subset_at_best = self._rows(best, of_best, places, weights, parts)

        widened = subset._replace(posterior=draws.widened(seed=0))

        at_best, centres, drawn = [], [], []
        each = zip(*(part.designs(self.built.table, settings) for part in parts), strict=True)
        for designs in progress_bar(each, "averaging", best.progress, total=len(settings)):
            changed = list(zip(parts, designs, strict=True))
            at_best.append(self._average(every, changed).item())
            error = self._average(subset_at_best, changed) - at_best[-1]
            drawn.append(self._average(subset, changed) - error)
            centres.append(drawn[-1].mean())
            if any(part.term.reaches_beyond(design) for part, design in changed):
                drawn[-1] = self._average(widened, changed) - error
        found = Estimated(np.array(at_best if best.has_estimates else centres), np.array(drawn))
        lacking = [not self._is_estimable(setting) for setting in settings]
        found.points[lacking] = found.draws[lacking] = np.nan
        return found

    def _is_estimable(self, setting: Setting) -> bool:
        """Tell whether the data determines the mean of every row that counts, under a setting."""
        counted = self.built.response.weights > 0
        return all(
            term.aliases.estimable(with_columns(self.built.table, setting))[counted].all()
            for of, term in self.built.model.fixed_terms.items()
            if term.aliases and of != "dispersion"
        )

    @cached_property
    def _kinds(self) -> np.ndarray:
        """A number for each row, which rows that the model cannot tell apart share."""
        table = self.built.table
        # A group that is integrated out leaves only the covariates of its effects.
        readers = (t.encoding if self.integrated else t for t in self.built.model.terms)
        names = {column_name(table, name) for one in readers if one for name in one.columns}
        codes = pd.DataFrame({name: pd.factorize(table[name])[0] for name in sorted(names)})
        return codes.groupby(list(codes), sort=False).ngroup().to_numpy()

    def _subset(
        self, best: Posterior, shares: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose places and weights: one row of each kind, or `count` along the predictor."""
        _, places = np.unique(self._kinds, return_index=True)
        shares = np.bincount(self._kinds, shares)
        weights = np.bincount(self._kinds, weights)
        if np.count_nonzero(weights) <= count:
            return places[weights > 0], weights[weights > 0]
        # Half of the rows go where the factors are large, as near the 0 of a logarithm.
        chances = (shares + weights / weights.sum()) / 2
        predictor = best.central_predictor(self.built.designs)
        chosen = spread_evenly(np.argsort(predictor[places]), chances, count)
        return places[chosen], weights[chosen] / (count * chances[chosen])

    def _rows(
        self,
        posterior: Posterior,
        covariances: list[np.ndarray],
        places: Places,
        weights: np.ndarray,
        parts: list[ChangedTerm],
    ) -> _Rows:
        predictors = list(posterior.predictors(take_rows(self.built.designs, places)))
        for part in parts:
            own = part.value(posterior.sample, take_rows(part.own_design, places))
            predictors[part.predictor] = predictors[part.predictor] - own
        return _Rows(posterior, places, weights, predictors, covariances)

    def _average(self, rows: _Rows, changed: list[tuple[ChangedTerm, Design]]) -> np.ndarray:
        """Average the mean response for each draw, with these designs for the changed terms."""
        predictors = list(rows.unchanged)
        for part, design in changed:
            is_one_row = isinstance(design, np.ndarray) and len(design) == 1
            of_rows = design if is_one_row else take_rows(design, rows.places)
            value = part.value(rows.posterior.sample, of_rows)
            predictors[part.predictor] = predictors[part.predictor] + value
        of_all_draws = ByPredictor.of(predictors)
        slopes = {id(part.term): x for part, x in changed if isinstance(x, GroupDesign)}
        covariates = [slopes.get(id(term), own).x[rows.places] for term, own in self.integrated]

        averages = []
        size = max(1, NUMBERS_AT_ONCE // len(rows.weights))
        for first in range(0, len(rows.posterior), size):
            draws = slice(first, first + size)
            pairs = zip(covariates, rows.covariances, strict=True)
            variance = sum(population.variance_of_rows(x, each[draws]) for x, each in pairs)
            of_draws = of_all_draws.map(itemgetter(draws))
            averages.append(
                population.mean(self.built.model.law, of_draws, variance) @ rows.weights
            )
        return np.concatenate(averages)
