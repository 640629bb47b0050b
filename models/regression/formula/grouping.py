"""The groups of a term such as `(1 | site:plot)`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...data import factors
from ...data.checks import complete
from ...data.tables import find_column

UNSEEN = -1
"""The code of a level that the fit has not seen."""

_HINT = ' To draw effects for new levels, pass unseen="draw" (--unseen draw).'


@dataclass(frozen=True)
class Grouping:
    """The columns that name a row's group, and the levels that the fit has seen."""

    columns: list[str]
    levels: pd.Index
    """The values of one column, or a MultiIndex of the tuples that several have together."""

    @classmethod
    def fit(cls, columns: Sequence[str], table: pd.DataFrame) -> Self:
        values = _read(table, columns)
        if len(values) == 1:
            return cls(list(columns), factors.levels(values[0]))
        codes, uniques = zip(*(pd.factorize(column, sort=True) for column in values), strict=True)
        tuples = pd.MultiIndex(uniques, codes, names=list(columns)).unique()
        labels = _joined(tuples)
        factors.warn_of_lookalikes(labels.unique(), ":".join(columns))
        # Saved fits hold the effects in the order of the labels. The values settle any tie.
        by_label, _ = pd.factorize(labels, sort=True)
        keys = np.array([by_label, *tuples.codes])
        order = np.lexsort(keys[::-1])  # it sorts by its last key first
        return cls(list(columns), tuples[order])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def labels(self) -> pd.Index:
        """Each level as text, such as "north:3". Two tuples may have the same."""
        return _joined(self.levels)

    @property
    def coordinates(self) -> pd.Index:
        """The levels as a posterior shows them: values, or labels that are made unique."""
        if not isinstance(self.levels, pd.MultiIndex):
            return self.levels
        labels = list(self.labels)
        counts = Counter(labels)
        taken = set(labels)
        for place, label in enumerate(labels):
            if counts[label] > 1:
                spelt = repr(tuple(map(str, self.levels[place])))
                while spelt in taken:
                    spelt += "'"
                labels[place] = spelt
                taken.add(spelt)
        return pd.Index(labels)

    def codes(self, table: pd.DataFrame, allow_unseen: bool = False) -> np.ndarray:
        """Find each row's place among the levels, or `UNSEEN`."""
        values = _read(table, self.columns)
        if isinstance(self.levels, pd.MultiIndex):
            each = list(map(factors.places, values, self.levels.levels))
            known = pd.MultiIndex.from_arrays(self.levels.codes)
            found = known.get_indexer(pd.MultiIndex.from_arrays(each))
        else:
            found = factors.places(values[0], self.levels)
        unseen = found == UNSEEN
        if unseen.any() and not allow_unseen:
            new = _joined(pd.MultiIndex.from_arrays([column[unseen] for column in values]).unique())
            raise factors.unseen_levels(self.name, new, self.labels, _HINT)
        return found


def _read(table: pd.DataFrame, columns: Sequence[str]) -> list[pd.Series]:
    return [complete(find_column(table, name)) for name in columns]


def _joined(levels: pd.Index) -> pd.Index:
    texts = (levels.get_level_values(i).to_series().astype(str) for i in range(levels.nlevels))
    return pd.Index([":".join(parts) for parts in zip(*texts, strict=True)])
