"""The average response with some covariates set, from which effects, means and their plots come.

Set some columns in every fitted row, predict, and take the weighted average. The random effects of
groups are integrated out, or else each row keeps its own.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.tables import column_name, find_column
from ..support.choices import AVERAGED_OVER
from ..support.messages import listing, one_of, progress_bar
from .formula.encoding import Encoding
from .likelihood import ByPredictor
from .model import Model
from .posterior import (
    NUMBERS_AT_ONCE,
    Estimated,
    Indices,
    Posterior,
    population_mean,
    spread_evenly,
    take_rows,
    variance_of_rows,
)
from .priors import Values
from .specification import Built
from .terms import Design, Fixed, GroupDesign, Offset, Term, as_matrix

_NUDGE = 1e-3
"""This fraction of the gap to the next value is too little to reach another level of C(x // 5)."""

Setting = Mapping[str, Any]
"""For each column that is set, one value, or an array with a value for each row of the fit."""

_MAX_DRAWS = 1000
"""This many independent draws estimate a mean within 3% of its sd."""
_MAX_ROWS, _MIN_ROWS = 2000, 200
"""The bounds on the rows that every draw is averaged over. More are more exact, and slower."""
_BUDGET = 2**25
"""The most settings × draws × rows, which take half a second. Many settings get fewer rows."""
_TYPICAL_NODES = 10
"""Integrating over the groups takes about this many times as long."""


def _covariate_encodings(model: Model) -> list[Encoding]:
    """List the encodings whose columns have effects. An offset has none."""
    return [term.encoding for term in model.terms if term.encoding and not isinstance(term, Offset)]


def covariates_of(model: Model) -> list[str]:
    names = (name for encoding in _covariate_encodings(model) for name in encoding.columns)
    return list(dict.fromkeys(names))


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Copy a table with other values in some columns, named as in the formula."""
    changed = table.copy(deep=False)
    for name, values in columns.items():
        changed[column_name(table, name)] = values
    return changed


@dataclass(frozen=True)
class ChangedTerm:
    """The part of one term that changes when some columns are set."""

    predictor: int
    """The index of the term's predictor among all."""
    term: Term
    own_design: Design
    """The design of what changes, at the values that the fit's rows have."""
    indices: np.ndarray | None
    """For coefficients, which columns of the design change. Any other term changes as a whole."""
    reads: frozenset[str]
    """The table's columns that the changing part is computed from."""

    @classmethod
    def all_of(cls, built: Built, columns: Collection[str]) -> Iterator["ChangedTerm"]:
        """Yield the terms that read any of these columns."""

        def as_in_table(names: Collection[str]) -> frozenset[str]:
            # The formula may spell one column in two letter cases.
            return frozenset(column_name(built.table, name) for name in names)

        wanted = as_in_table(columns)
        for predictor, pairs in enumerate(built.model.paired(built.designs)):
            for term, design in pairs:
                if term.encoding is None:
                    continue
                sources = [as_in_table(names) for names in term.encoding.sources]
                indices = np.flatnonzero([bool(names & wanted) for names in sources])
                if not len(indices):
                    continue
                if isinstance(term, Fixed):
                    reads = frozenset().union(*(sources[index] for index in indices))
                    yield cls(predictor, term, as_matrix(design)[:, indices], indices, reads)
                else:
                    yield cls(predictor, term, design, None, frozenset().union(*sources))

    @cached_property
    def _encoding(self) -> Encoding:
        whole = self.term.encoding
        assert whole is not None
        return whole if self.indices is None else whole.restricted(self.indices)

    def check_is_by_row(self) -> None:
        """Refuse a term whose changed columns depend on the other rows."""
        self._encoding.check_is_by_row()

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """Encode the columns that change, before a term such as `gp` makes its design of them."""
        return self._encoding.matrix(table)

    def designs(self, table: pd.DataFrame, settings: Sequence[Setting]) -> Iterator[Design]:
        """Yield the design under each setting. It has one row if all rows then have the same."""
        changed_tables = (with_columns(table, one) for one in settings)
        if isinstance(self.own_design, GroupDesign):
            codes = self.own_design.codes
            return (GroupDesign(self.matrix(changed), codes) for changed in changed_tables)
        encode = self.term.design if self.indices is None else self.matrix
        constant = [name for name, value in settings[0].items() if np.ndim(value) == 0]
        if not self.reads <= {column_name(table, name) for name in constant}:
            return (encode(changed) for changed in changed_tables)
        values = {name: [one[name] for one in settings] for name in constant}
        one_row_each = with_columns(table.iloc[[0] * len(settings)], values)
        return iter(as_matrix(encode(one_row_each))[:, None, :])

    def value(self, sample: Values, design: Design) -> np.ndarray:
        """Compute what the changing part adds to its predictor, for each draw."""
        if self.indices is None:
            return self.term.value(sample, design)
        x = as_matrix(design)
        used = x.any(axis=0)  # of a factor's many columns, one setting needs one
        (site,) = self.term.sites
        return sample[site.name][:, self.indices[used]] @ x[:, used].T


class Covariates:
    """The columns that a model has effects of. No draws are needed to know them."""

    def __init__(self, built: Built) -> None:
        self.built = built
        self.covariates = covariates_of(built.model)
        self._labels = {
            name: levels
            for encoding in _covariate_encodings(built.model)
            for name, levels in encoding.levels.items()
        }

    def known(self, covariate: str) -> str:
        """Return the covariate as the formula spells it."""
        found = column_name(pd.DataFrame(columns=self.covariates), covariate)
        if found is None:
            raise ValueError(
                f"{covariate!r} is not among the covariates {listing(self.covariates)}."
            )
        return found

    def column(self, covariate: str) -> pd.Series:
        return find_column(self.built.table, covariate)

    def levels(self, covariate: str) -> pd.Index | None:
        """Return the levels of a factor, or of a number that acts as one, as in C(k + 1)."""
        column = self.column(covariate)
        if covariate in self._labels or column.dtype.kind not in "iuf":
            return self._labels.get(covariate)
        values = np.unique(column)
        if len(values) == 1:
            return None
        # If the terms refuse a value between two of the data's, they know only the data's.
        lowest, second = values[:2]
        just_above = lowest + _NUDGE * (second - lowest)
        trial = with_columns(self.built.table.iloc[:1], {covariate: just_above})
        try:
            for part in ChangedTerm.all_of(self.built, [covariate]):
                part.matrix(trial)
        except ValueError:
            return pd.Index(values)
        return None


class _Rows(NamedTuple):
    """Rows and draws to average over."""

    posterior: Posterior
    indices: Indices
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
        self.posterior = posterior.at_most(_MAX_DRAWS)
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
        proportions = self.built.response.weights / self.built.response.weights.sum()
        draws, best = self.posterior, self.posterior.best()
        if self.integrated:
            draws, best = draws.without_groups(), best.without_groups()
        of_draws = [term.covariance.matrices(draws.sample) for term, _ in self.integrated]
        of_best = [self.posterior.best_covariance(term) for term, _ in self.integrated]
        every = self._rows(best, of_best, slice(None), proportions * factors, parts)

        nodes = _TYPICAL_NODES if self.integrated else 1
        affordable = _BUDGET // (len(settings) * len(draws) * nodes)
        count = min(max(affordable, _MIN_ROWS), _MAX_ROWS)
        indices, weights = self._subset(best, proportions, every.weights, count)
        subset = self._rows(draws, of_draws, indices, weights, parts)
        subset_at_best = self._rows(best, of_best, indices, weights, parts)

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
        missing = [not self._is_estimable(setting) for setting in settings]
        found.points[missing] = found.draws[missing] = np.nan
        return found

    def _is_estimable(self, setting: Setting) -> bool:
        """True if the data determines the mean of every weighted row, under a setting."""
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
        self, best: Posterior, proportions: np.ndarray, weights: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose indices and weights: one row of each kind, or `count` along the predictor."""
        _, indices = np.unique(self._kinds, return_index=True)
        proportions = np.bincount(self._kinds, proportions)
        weights = np.bincount(self._kinds, weights)
        if np.count_nonzero(weights) <= count:
            return indices[weights > 0], weights[weights > 0]
        # Half of the rows go where the factors are large, as near the 0 of a logarithm.
        chances = (proportions + weights / weights.sum()) / 2
        predictor = best.central_predictor(self.built.designs)
        chosen = spread_evenly(np.argsort(predictor[indices]), chances, count)
        return indices[chosen], weights[chosen] / (count * chances[chosen])

    def _rows(
        self,
        posterior: Posterior,
        covariances: list[np.ndarray],
        indices: Indices,
        weights: np.ndarray,
        parts: list[ChangedTerm],
    ) -> _Rows:
        predictors = list(posterior.predictors(take_rows(self.built.designs, indices)))
        for part in parts:
            own = part.value(posterior.sample, take_rows(part.own_design, indices))
            predictors[part.predictor] = predictors[part.predictor] - own
        return _Rows(posterior, indices, weights, predictors, covariances)

    def _average(self, rows: _Rows, changed: list[tuple[ChangedTerm, Design]]) -> np.ndarray:
        """Average the mean response for each draw, with these designs for the changed terms."""
        predictors = list(rows.unchanged)
        for part, design in changed:
            is_one_row = isinstance(design, np.ndarray) and len(design) == 1
            of_rows = design if is_one_row else take_rows(design, rows.indices)
            value = part.value(rows.posterior.sample, of_rows)
            predictors[part.predictor] = predictors[part.predictor] + value
        of_all_draws = ByPredictor.of(predictors)
        slopes = {id(part.term): x for part, x in changed if isinstance(x, GroupDesign)}
        covariates = [slopes.get(id(term), own).x[rows.indices] for term, own in self.integrated]

        averages = []
        size = max(1, NUMBERS_AT_ONCE // len(rows.weights))
        for first in range(0, len(rows.posterior), size):
            draws = slice(first, first + size)
            pairs = zip(covariates, rows.covariances, strict=True)
            variance = sum(variance_of_rows(x, each[draws]) for x, each in pairs)
            of_draws = of_all_draws.map(itemgetter(draws))
            averages.append(
                population_mean(self.built.model.distribution, of_draws, variance) @ rows.weights
            )
        return np.concatenate(averages)
