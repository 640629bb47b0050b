"""The groups of a term such as `(1 | site:plot)`."""

import itertools
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...data import factors
from ...data.checks import complete
from ...data.tables import find_column
from .encoding import split_outside_brackets

UNSEEN = -1
"""The code of a level that the fit has not seen."""


def factor_names(text: str) -> list[list[str]]:
    """`a/b` is a and a:b, and `a:b` has a level for each pair."""
    nested = [split_outside_brackets(part, ":") for part in split_outside_brackets(text, "/")]
    names = [
        [re.sub(r"^(?:C|factor)\((.*)\)$", r"\1", x.strip()).strip("`") for x in p] for p in nested
    ]
    return list(itertools.accumulate(names))


def _labels(table: pd.DataFrame, names: list[str]) -> pd.Series:
    first, *others = (complete(find_column(table, name)) for name in names)
    if not others:
        return first
    joined = first.astype(str)
    for other in others:
        joined = joined + ":" + other.astype(str).to_numpy()
    return joined.rename(":".join(names))


@dataclass(frozen=True)
class Grouping:
    columns: list[str]
    levels: pd.Index

    @classmethod
    def fit(cls, columns: list[str], table: pd.DataFrame) -> Self:
        return cls(columns, factors.levels(_labels(table, columns)))

    def codes(self, table: pd.DataFrame, allow_unseen: bool = False) -> np.ndarray:
        """Each row's place among the levels, or `UNSEEN`."""
        labels = _labels(table, self.columns)
        if allow_unseen:
            return factors.places(labels, self.levels)
        hint = ' To draw effects for new levels, pass unseen="draw" (--unseen draw).'
        return factors.codes(labels, self.levels, hint)
