"""From a formula and a table to a checked design matrix."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import FormulaicError

from ..data.checks import complete, numbers, unit_values
from ..data.tables import find_column
from ..messages import listing, warn_of_data

MAX_ROWS, MAX_TERMS = 1_000_000, 1000


def _parse(formula: str) -> Any:
    try:
        parsed: Any = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula cannot be read: {error}") from error
    if not hasattr(parsed, "lhs") or isinstance(parsed.rhs, tuple):
        raise ValueError(
            f"The formula must look like 'y ~ x + z', not {formula!r}. "
            "For a random intercept, give `group`."
        )
    return parsed


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """A complete column, which is either numbers throughout or a factor."""
    column = complete(find_column(table, name))
    if pd.api.types.is_numeric_dtype(column):
        if (infinite := column.isin([np.inf, -np.inf])).any():
            raise ValueError(f"Column {name!r}, row {infinite.idxmax()}: the value is infinite.")
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        if 0.5 < pd.to_numeric(column, errors="coerce").notna().mean() < 1:
            numbers(column)  # a stray word would turn a covariate into a factor; this names it
        spellings = pd.Series(column.astype(str).unique())
        if len(alike := spellings[spellings.str.casefold().duplicated(keep=False)]):
            warn_of_data(f"Column {name!r} has levels that differ only in case: {listing(alike)}.")
    return column


def _variables(part: Any) -> list[str]:
    return sorted({str(variable) for variable in part.required_variables})


def _matrix(spec: Any, table: pd.DataFrame) -> Any:
    try:
        # Rows that a transform makes NaN are kept, to be named below.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            matrix = spec.get_model_matrix(table.reset_index(drop=True), na_action="ignore")
    except FormulaicError as error:
        raise ValueError(f"The formula cannot be applied to the data: {error}") from error
    if len(wrong := np.argwhere(~np.isfinite(matrix.to_numpy(float)))):
        row, column = wrong[0]
        raise ValueError(
            f"The term {matrix.columns[column]!r} is not finite in row {table.index[row]}."
        )
    return matrix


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
    spec: ModelSpec
    terms: list[str]
    x: np.ndarray
    y: pd.Series
    covariates: pd.DataFrame
    group: str | None
    codes: np.ndarray | None
    levels: pd.Index | None

    @classmethod
    def build(cls, formula: str, data: Any, group: str | None) -> Self:
        table, parsed = pd.DataFrame(data), _parse(formula)
        if not 0 < len(table) <= MAX_ROWS:
            raise ValueError(f"The data must have 1 to {MAX_ROWS:,} rows, not {len(table):,}.")
        inputs = {
            name: numbers(complete(find_column(table, name))) for name in _variables(parsed.lhs)
        }
        response = _matrix(parsed.lhs, pd.DataFrame(inputs, table.index))
        if response.shape[1] != 1:
            raise ValueError("The formula must have one response, left of the ~.")
        y = pd.Series(response.to_numpy(float)[:, 0], table.index, name=response.columns[0])
        unit_values(y)

        covariates = pd.DataFrame(
            {v: _column(table, v) for v in _variables(parsed.rhs)}, table.index
        )
        for name, column in covariates.select_dtypes(exclude="number").items():
            if column.nunique() > MAX_TERMS:
                raise ValueError(f"The factor {name!r} has over {MAX_TERMS} levels: use `group`.")
        matrix = _matrix(parsed.rhs, covariates)
        x, terms = matrix.to_numpy(float), list(matrix.columns)
        if not 0 < len(terms) <= MAX_TERMS:
            raise ValueError(f"The formula must give 1 to {MAX_TERMS} terms, not {len(terms)}.")
        _check_rank(x, terms)
        codes, levels = None, None
        if group is not None:
            codes, levels = pd.factorize(complete(find_column(table, group)), sort=True)
        return cls(matrix.model_spec, terms, x, y, covariates, group, codes, levels)

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """The design of new rows, with the levels and transforms of the fit."""
        new = pd.DataFrame(index=table.index)
        for name, old in self.covariates.items():
            new[name] = complete(find_column(table, str(name)))
            if self.is_factor(str(name)):
                _codes(new[name], pd.Index(old.unique()))
            else:
                new[name] = numbers(new[name])
        return _matrix(self.spec, new).to_numpy(float)

    def is_factor(self, name: str) -> bool:
        column = self.covariates[name]
        coded = any(
            name in factor.required_variables
            and self.spec.encoder_state[factor.expr][0].value == "categorical"
            for factor in self.spec.factors
            if factor.expr in self.spec.encoder_state
        )
        return coded or column.dtype == bool

    def group_codes(self, table: pd.DataFrame) -> np.ndarray:
        assert self.group is not None and self.levels is not None
        hint = " To predict for new groups, pass new_groups=True."
        return _codes(complete(find_column(table, self.group)), self.levels, hint)


def _codes(column: pd.Series, levels: pd.Index, hint: str = "") -> np.ndarray:
    codes = levels.get_indexer(pd.Index(column))
    if (codes < 0).any():
        raise ValueError(
            f"Column {column.name!r} has levels that the fit has not seen: "
            f"{listing(column[codes < 0].unique())}. It knows {listing(levels)}.{hint}"
        )
    return codes
