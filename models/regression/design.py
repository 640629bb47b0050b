"""From a formula and a table to a checked design matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.checks import complete, unit_values
from ..data.factors import codes as codes_of
from ..data.tables import column_name, find_column
from ..messages import listing
from .formula import Encoding, parse

MAX_ROWS = 1_000_000


def as_table(data: Any) -> pd.DataFrame:
    return pd.DataFrame(data).rename(columns=str)


def _check_rank(x: np.ndarray, terms: list[str]) -> None:
    if len(terms) > len(x):
        raise ValueError(f"There are more terms ({len(terms)}) than rows ({len(x)}).")
    norms = np.linalg.norm(x, axis=0)
    _, strengths, directions = np.linalg.svd(x / np.where(norms > 0, norms, 1), full_matrices=False)
    involved = (np.abs(directions[strengths < 1e-9]) > 1e-6).any(axis=0)
    if involved.any():
        raise ValueError(
            f"The terms {listing(np.array(terms)[involved])} are collinear or all zero, so the "
            "data cannot tell their effects apart. Remove one."
        )


@dataclass(frozen=True)
class Design:
    encoding: Encoding
    x: np.ndarray
    y: pd.Series
    covariates: pd.DataFrame
    group: str | None
    codes: np.ndarray | None
    levels: pd.Index | None

    @classmethod
    def build(cls, formula: str, data: Any, group: str | None) -> Self:
        table = as_table(data)
        if not 0 < len(table) <= MAX_ROWS:
            raise ValueError(f"The data must have 1 to {MAX_ROWS:,} rows, not {len(table):,}.")
        taken = {
            column_name(table, name.strip(" `")) for name in (group or "", formula.split("~")[0])
        }
        lhs, rhs = parse(formula, [name for name in table.columns if name not in taken])
        if lhs is None:
            raise ValueError(f"The formula must look like 'y ~ x + z', not {formula!r}.")
        left, response = Encoding.fit(lhs, table, numeric=True)
        if len(left.names) != 1:
            raise ValueError("The formula must have one response, left of the ~.")
        y = pd.Series(response[:, 0], table.index, name=left.names[0])
        y[:] = unit_values(y)

        encoding, x = Encoding.fit(rhs, table)
        if not encoding.names:
            raise ValueError("The formula must give at least one term.")
        _check_rank(x, encoding.names)
        covariates = pd.DataFrame(index=table.index)
        for name in encoding.columns:
            covariates[name] = find_column(table, name).array
        codes, levels = None, None
        if group is not None:
            codes, levels = pd.factorize(complete(find_column(table, group)), sort=True)
        return cls(encoding, x, y, covariates, group, codes, levels)

    @property
    def terms(self) -> list[str]:
        return self.encoding.names

    def label(self, parameter: str) -> str:
        """A parameter's name in priors and summaries: in brackets, if a term has that name."""
        return f"({parameter})" if parameter in self.terms else parameter

    def group_codes(self, table: pd.DataFrame) -> np.ndarray:
        assert self.group is not None and self.levels is not None
        hint = " To predict for new groups, pass new_groups=True."
        return codes_of(complete(find_column(table, self.group)), self.levels, hint)
