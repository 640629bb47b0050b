"""The one operation behind effects, contrasts and their plots.

Set some columns in every row of the fit, predict, and average with the weights. Each row keeps its
groups, also where a column that is set names them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...data.tables import column_name, find_column
from ...messages import listing, progress_bar
from ..formula.encoding import Encoding
from ..model.model import Model
from ..model.sites import Values
from ..model.specification import Built
from ..model.terms.base import Term
from ..model.terms.fixed import Fixed
from ..model.terms.group import Group
from ..model.terms.offset import Offset
from .posterior import NUMBERS_AT_ONCE, Posterior, take_rows
from .subsets import spread_evenly

MOST_DRAWS = 1000
_MOST_ROWS, _FEWEST_ROWS = 2000, 200
_BUDGET = 2**25
"""Settings × draws × rows, which take half a second. Many settings get fewer rows."""
_NUDGE = 1e-3
"""As a share of the gap to the next value: too little to reach another level of C(x // 5)."""

Setting = Mapping[str, Any]
"""For each column that is set, one value, or an array with a value for each row of the fit."""


def covariate_encodings(model: Model) -> list[Encoding]:
    return [term.encoding for term in model.terms if term.encoding and not isinstance(term, Offset)]


def covariates_of(model: Model) -> list[str]:
    names = (name for encoding in covariate_encodings(model) for name in encoding.columns)
    return list(dict.fromkeys(names))


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A copy with other values in some columns, whose names are spelt as in the formula."""
    changed = table.copy(deep=False)
    for name, values in columns.items():
        changed[column_name(table, name)] = values
    return changed


@dataclass(frozen=True)
class ChangedTerm:
    """What the columns that are set change of one term."""

    predictor: int
    term: Term
    own_design: Any
    places: np.ndarray | None
    """For coefficients, which columns of the design change. Any other term changes as a whole."""
    reads: frozenset[str]

    @classmethod
    def all_of(cls, built: Built, columns: Collection[str]) -> Iterator["ChangedTerm"]:
        # The formula may spell one column in two letter cases.
        wanted = {column_name(built.table, name) for name in columns}
        for predictor, terms in enumerate(built.model.predictors):
            for term, design in zip(terms, built.designs[predictor], strict=True):
                sources = [
                    frozenset(column_name(built.table, name) for name in names)
                    for names in (term.encoding.sources if term.encoding else [])
                ]
                places = np.flatnonzero([bool(names & wanted) for names in sources])
                if len(places) and isinstance(term, Fixed):
                    reads = frozenset().union(*(sources[place] for place in places))
                    yield cls(predictor, term, design[:, places], places, reads)
                elif len(places):
                    yield cls(predictor, term, design, None, frozenset().union(*sources))

    @cached_property
    def _encoding(self) -> Encoding:
        whole = self.term.encoding
        assert whole is not None
        return whole if self.places is None else whole.restricted(self.places)

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """The columns that change, before a term such as `gp` makes its design from them."""
        return self._encoding.matrix(table)

    def designs(self, table: pd.DataFrame, settings: Sequence[Setting]) -> Iterator[Any]:
        """The design under each setting. It has one row if all rows then have the same."""
        if isinstance(self.term, Group):
            codes = self.own_design[1]
            return ((self.matrix(with_columns(table, one)), codes) for one in settings)
        encode = self.term.design if self.places is None else self.matrix
        constant = [name for name, value in settings[0].items() if np.ndim(value) == 0]
        if not self.reads <= {column_name(table, name) for name in constant}:
            return (encode(with_columns(table, one)) for one in settings)
        values = {name: [one[name] for one in settings] for name in constant}
        one_row_each = with_columns(table.iloc[[0] * len(settings)], values)
        return iter(encode(one_row_each)[:, None, :])

    def value(self, sample: Values, design: Any) -> np.ndarray:
        if self.places is None:
            return self.term.value(sample, design)
        used = design.any(axis=0)  # of a factor's many columns, one setting needs one
        coefficients = sample[self.term.sites[0].name][:, self.places[used]]
        return coefficients @ design[:, used].T


class _Rows(NamedTuple):
    """Rows and draws to average over."""

    posterior: Posterior
    places: np.ndarray | slice
    weights: np.ndarray
    unchanged: list[np.ndarray]
    """The predictors without the parts that change."""


class Averager:
    """The mean response of the fit's rows, with covariates set to other values."""

    def __init__(self, built: Built, posterior: Posterior) -> None:
        self.built, self.posterior = built, posterior.at_most(MOST_DRAWS)
        self.covariates = covariates_of(built.model)
        self._labels = {
            name: levels
            for encoding in covariate_encodings(built.model)
            for name, levels in encoding.levels.items()
        }

    def known(self, covariate: str) -> str:
        """The covariate as the formula spells it."""
        if (found := column_name(pd.DataFrame(columns=self.covariates), covariate)) is None:
            raise ValueError(
                f"{covariate!r} is not among the covariates {listing(self.covariates)}."
            )
        return found

    def column(self, covariate: str) -> pd.Series:
        return find_column(self.built.table, covariate)

    def levels(self, covariate: str) -> pd.Index | None:
        """Those of a factor, or of a number that the model knows only at its values: C(k + 1)."""
        column = self.column(covariate)
        if covariate in self._labels or column.dtype.kind not in "iuf":
            return self._labels.get(covariate)
        values = np.unique(column)
        if len(values) == 1:
            return None
        just_above = values[0] + _NUDGE * (values[1] - values[0])
        trial = with_columns(self.built.table.iloc[:1], {covariate: just_above})
        try:
            for part in ChangedTerm.all_of(self.built, [covariate]):
                part.matrix(trial)
        except ValueError:
            return pd.Index(values)
        return None

    def means(self, settings: Sequence[Setting], factors: Any = 1.0) -> np.ndarray:
        """The average under each setting, of shape (settings, draws).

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
        """Some rows' places and weights: one row of each kind, or `count` along the predictor."""
        _, places = np.unique(self._kinds, return_index=True)
        shares, weights = np.bincount(self._kinds, shares), np.bincount(self._kinds, weights)
        if np.count_nonzero(weights) <= count:
            return places[weights > 0], weights[weights > 0]
        # Half of the rows go where the factors are large, as near the 0 of a logarithm.
        chances = (shares + weights / weights.sum()) / 2
        predictor = self.posterior.central_predictor(self.built.designs)
        chosen = spread_evenly(np.argsort(predictor[places]), chances, count)
        return places[chosen], weights[chosen] / (count * chances[chosen])

    def _rows(
        self, posterior: Posterior, places: Any, weights: np.ndarray, parts: list[ChangedTerm]
    ) -> _Rows:
        predictors = posterior.predictors(take_rows(self.built.designs, places))
        for part in parts:
            own = part.value(posterior.sample, take_rows(part.own_design, places))
            predictors[part.predictor] = predictors[part.predictor] - own
        return _Rows(posterior, places, weights, predictors)

    def _average(self, rows: _Rows, changed: list[tuple[ChangedTerm, Any]]) -> np.ndarray:
        predictors = list(rows.unchanged)
        for part, design in changed:
            is_one_row = isinstance(design, np.ndarray) and len(design) == 1
            of_rows = design if is_one_row else take_rows(design, rows.places)
            value = part.value(rows.posterior.sample, of_rows)
            predictors[part.predictor] = predictors[part.predictor] + value
        size = max(1, NUMBERS_AT_ONCE // len(rows.weights))
        blocks = (slice(first, first + size) for first in range(0, len(rows.posterior), size))
        means = (self.built.model.law.mean([x[draws] for x in predictors]) for draws in blocks)
        return np.concatenate([mean @ rows.weights for mean in means])
