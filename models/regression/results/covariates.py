"""A model's covariates: their names and levels, and the terms that change when one is set."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...data.tables import column_name, find_column
from ...support.messages import listing
from ..formula.encoding import Encoding
from ..model.model import Model
from ..model.sites import Values
from ..model.specification import Built
from ..model.terms.base import Term
from ..model.terms.fixed import Fixed
from ..model.terms.group import Group
from ..model.terms.offset import Offset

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

    def check_is_by_row(self) -> None:
        """Refuse a term whose changed columns depend on the other rows."""
        self._encoding.check_is_by_row()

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


class Covariates:
    def __init__(self, built: Built) -> None:
        self.built = built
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
