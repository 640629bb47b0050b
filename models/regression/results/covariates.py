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
from ..model.terms.base import Design, GroupDesign, Term, as_matrix
from ..model.terms.fixed import Fixed
from ..model.terms.offset import Offset

_NUDGE = 1e-3
"""This share of the gap to the next value is too little to reach another level of C(x // 5)."""

Setting = Mapping[str, Any]
"""For each column that is set, one value, or an array with a value for each row of the fit."""


def covariate_encodings(model: Model) -> list[Encoding]:
    """List the encodings whose columns have effects. An offset has none."""
    return [term.encoding for term in model.terms if term.encoding and not isinstance(term, Offset)]


def covariates_of(model: Model) -> list[str]:
    names = (name for encoding in covariate_encodings(model) for name in encoding.columns)
    return list(dict.fromkeys(names))


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Copy a table with other values in some columns, named as in the formula."""
    changed = table.copy(deep=False)
    for name, values in columns.items():
        changed[column_name(table, name)] = values
    return changed


@dataclass(frozen=True)
class ChangedTerm:
    """What the columns that are set change of one term."""

    predictor: int
    """The place of the term's predictor among all."""
    term: Term
    own_design: Design
    """The design of what changes, at the values that the fit's rows have."""
    places: np.ndarray | None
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
                places = np.flatnonzero([bool(names & wanted) for names in sources])
                if not len(places):
                    continue
                if isinstance(term, Fixed):
                    reads = frozenset().union(*(sources[place] for place in places))
                    yield cls(predictor, term, as_matrix(design)[:, places], places, reads)
                else:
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
        """Encode the columns that change, before a term such as `gp` makes its design of them."""
        return self._encoding.matrix(table)

    def designs(self, table: pd.DataFrame, settings: Sequence[Setting]) -> Iterator[Design]:
        """Yield the design under each setting. It has one row if all rows then have the same."""
        changed_tables = (with_columns(table, one) for one in settings)
        if isinstance(self.own_design, GroupDesign):
            codes = self.own_design.codes
            return (GroupDesign(self.matrix(changed), codes) for changed in changed_tables)
        encode = self.term.design if self.places is None else self.matrix
        constant = [name for name, value in settings[0].items() if np.ndim(value) == 0]
        if not self.reads <= {column_name(table, name) for name in constant}:
            return (encode(changed) for changed in changed_tables)
        values = {name: [one[name] for one in settings] for name in constant}
        one_row_each = with_columns(table.iloc[[0] * len(settings)], values)
        return iter(as_matrix(encode(one_row_each))[:, None, :])

    def value(self, sample: Values, design: Design) -> np.ndarray:
        """Compute what the changing part adds to its predictor, for each draw."""
        if self.places is None:
            return self.term.value(sample, design)
        x = as_matrix(design)
        used = x.any(axis=0)  # of a factor's many columns, one setting needs one
        (site,) = self.term.sites
        return sample[site.name][:, self.places[used]] @ x[:, used].T


class Covariates:
    """The columns that a model has effects of. No draws are needed to know them."""

    def __init__(self, built: Built) -> None:
        self.built = built
        self.covariates = covariates_of(built.model)
        self._labels = {
            name: levels
            for encoding in covariate_encodings(built.model)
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
        """Give the levels of a factor, or of a number that counts as one, as in C(k + 1)."""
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
