"""From terms and a table to a design matrix, for the fitted rows and for new ones."""

import functools
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from ...data import factors
from ...data.checks import numbers
from ...data.parsing import look_like_dates, look_like_numbers
from ...support.messages import listing, warn_of_data
from ...support.state import ignoring
from .evaluation import Columns, Evaluator, FitState, naming_errors
from .expansion import Interaction, Piece, code_terms
from .functions import Array, Labels
from .tree import MAX_TERMS, Budget, Call, Column, Cost, Node

Prepared = np.ndarray | list[np.ndarray]
"""A factor's code for each row, or the columns of numbers."""

_MAX_COLUMNS = 4 * MAX_TERMS
"""Terms are counted with one level less for each factor, so they may have more columns."""
_TRIAL_ROWS = 50
"""About this many rows are encoded again on their own, to see if they depend on the others."""
_ROUNDING, _ROUNDING_OF_COLUMN = 1e-9, 1e-12
"""Such a row may differ by these fractions of its own value and of its column's largest."""


class Part(NamedTuple):
    """One column that a variable contributes to a term."""

    name: str
    source: np.ndarray | int
    """For a factor, the value of each level. For numbers, which of their columns it is."""

    def values(self, prepared: Prepared) -> np.ndarray:
        return prepared[self.source] if isinstance(self.source, int) else self.source[prepared]


@dataclass(frozen=True)
class Numbers:
    """One column of numbers, or several, as a spline has."""

    node: Node
    keys: tuple[Hashable, ...]
    """The names of its columns. A single one has None."""
    spans_intercept: bool

    @classmethod
    def fit(cls, node: Node, value: object) -> Self:
        metadata = getattr(value, "__formulaic_metadata__", None)
        spans_intercept = isinstance(value, dict) and bool(metadata and metadata.spans_intercept)
        return cls(node, tuple(_split(value)), spans_intercept)

    @property
    def width(self) -> int:
        return len(self.keys)

    def parts(self, reduced: bool) -> list[Part]:
        name = _name(self.node)
        names = [name if key is None else f"{name}[{key}]" for key in self.keys]
        parts = [Part(name, index) for index, name in enumerate(names)]
        return parts[1:] if reduced else parts

    def prepare(self, value: object, rows: pd.Index) -> Prepared:
        columns = _split(value)
        if tuple(columns) != self.keys:
            raise ValueError(f"The term {self.node.text!r} gives other columns than in the fit.")
        return [self._floats(column, len(rows)) for column in columns.values()]

    def _floats(self, value: object, rows: int) -> np.ndarray:
        column = _column(self.node, value, rows)
        kind = column.dtype.kind
        if kind in "mM":
            raise ValueError(_advice_on_dates(self.node.text))
        with naming_errors(self.node):
            if kind == "c":
                raise TypeError("its values are complex")
            if isinstance(column, pd.Series):
                return column.to_numpy(float, na_value=np.nan)
            return np.asarray(column, float)


@dataclass(frozen=True)
class Factor:
    """Labels, with their levels in order."""

    node: Node
    levels: pd.Index
    contrasts: Contrasts
    spans_intercept: bool

    @classmethod
    def fit(cls, node: Node, labels: Labels) -> Self:
        with naming_errors(node):
            if labels.levels is None:
                levels = pd.Series(labels.data).astype("category").cat.categories
            else:
                levels = pd.CategoricalDtype(list(labels.levels)).categories
            return cls(node, levels, _contrasts(labels.contrasts), bool(labels.spans_intercept))

    @property
    def width(self) -> int:
        return max(1, len(self.levels) - 1)

    def parts(self, reduced: bool) -> list[Part]:
        levels = list(self.levels)
        left_out = 1 if reduced else 0
        if len(levels) <= left_out:
            return []
        with naming_errors(self.node):
            coding = self.contrasts.get_coding_matrix(levels, reduced_rank=reduced)
            form = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
            names = [form.format(name=_name(self.node), field=key) for key in coding.columns]
            return list(map(Part, names, coding.to_numpy(float).T))

    def prepare(self, value: object, rows: pd.Index) -> Prepared:
        data = _column(self.node, value.data if isinstance(value, Labels) else value, len(rows))
        with naming_errors(self.node):
            labels = pd.Index(data)
            codes = self.levels.get_indexer(labels)
        missing = labels.isna()
        if missing.any():
            row = rows[int(missing.argmax())]
            raise ValueError(f"The term {self.node.text!r} has no value in row {row}.")
        if (codes < 0).any():
            raise ValueError(
                f"The term {self.node.text!r} has unknown levels: "
                f"{listing(labels[codes < 0].unique())}. Its levels are {listing(self.levels)}."
            )
        return codes


Variable = Numbers | Factor


def _fit_variable(node: Node, value: object) -> Variable:
    """Make a factor of text and of whatever stands in `C()`, and numbers of all else."""
    if isinstance(value, Labels):
        return Factor.fit(node, value)
    if isinstance(value, pd.Series) and value.dtype.kind == "O":
        return Factor.fit(node, Labels(value))
    if isinstance(value, np.ndarray) and pd.api.types.infer_dtype(np.asarray(value)) == "string":
        return Factor.fit(node, Labels(value))
    return Numbers.fit(node, value)


def _name(node: Node) -> str:
    """Name a variable. A column called Intercept is quoted, to tell it from the constant term."""
    return "`Intercept`" if node.text == "Intercept" else node.text


def _split(value: object) -> Mapping[Hashable, object]:
    """Split a value into its columns by their keys. A single column has the key None."""
    if isinstance(value, dict | pd.DataFrame):
        return dict(value.items())
    if isinstance(value, np.ndarray) and value.ndim == 2:
        metadata = getattr(value, "__formulaic_metadata__", None)
        keys = (metadata and metadata.column_names) or range(value.shape[1])
        return dict(zip(keys, np.asarray(value).T, strict=True))
    return {None: value}


def _column(node: Node, value: object, rows: int) -> Array:
    """Return a value as an array or a series, or refuse it unless it has one entry for each row."""
    if isinstance(value, list) and all(map(np.isscalar, value)):
        value = np.array(value)
    elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        value = pd.Series(value)
    if not isinstance(value, Array | list | tuple):
        raise ValueError(f"The term {node.text!r} is one value, not a column.")
    if not isinstance(value, Array) or value.shape != (rows,):
        raise ValueError(f"The term {node.text!r} must give one value for each row.")
    return value


def _contrasts(given: object) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    if isinstance(given, type) and issubclass(given, Contrasts):
        return given()
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


class Recipe(NamedTuple):
    """One column of the matrix: a multiplier, times one part of each of some variables."""

    multiplier: float
    parts: dict[Node, Part]
    term: Interaction

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts.values()) if self.parts else "Intercept"


@dataclass(frozen=True)
class Encoding:
    """Terms, with the levels, centres and knots that they learned from the fitted table."""

    variables: list[Variable]
    recipes: list[Recipe]
    state: FitState
    levels: dict[str, pd.Index]
    """The levels of each column that is a factor, in order."""
    across_rows: list[str]
    """The terms, such as lag(x), in which a row's value depends on the other rows."""

    @classmethod
    def fit(
        cls, terms: list[Interaction], table: pd.DataFrame, budget: Budget, numeric: bool = False
    ) -> tuple[Self, np.ndarray]:
        """Return the encoding and the table's matrix. `numeric` takes bare columns as numbers."""
        budget.spend(Cost.ENCODING)
        columns = Columns(table, {})
        state = FitState(budget.trusted)
        evaluator = Evaluator(columns, state, budget)
        variables, prepared = {}, {}
        for node in dict.fromkeys(node for term in terms for node in term.variables):
            is_bare = isinstance(node, Column)
            with ignoring(RuntimeWarning):  # a row that becomes NaN is named afterwards
                value = evaluator.value(node, numeric=numeric and is_bare)
            if is_bare:
                _check_accidental_factor(columns[state.uses[node]].set_axis(table.index))
            variables[node] = _fit_variable(node, value)
            prepared[node] = variables[node].prepare(value, table.index)
            if isinstance(variables[node], Factor):
                budget.spend(Cost.READING)
        _check_width(terms, variables)

        spanning = {node for node, variable in variables.items() if variable.spans_intercept}
        recipes = _recipes(code_terms(terms, spanning, budget), variables, budget)
        levels = _levels(variables.values(), columns, state)
        encoding = cls(list(variables.values()), recipes, state, levels, [])
        x = encoding._finite(_assemble(recipes, prepared, len(table)), table.index)
        return replace(encoding, across_rows=encoding._find_across_rows(columns, x)), x

    @functools.cached_property
    def names(self) -> list[str]:
        return [recipe.name for recipe in self.recipes]

    @property
    def sources(self) -> list[frozenset[str]]:
        """For each column of the matrix, the table's columns that it is computed from."""
        each = {variable.node: self.state.sources(variable.node) for variable in self.variables}
        return [frozenset().union(*(each[node] for node in one.parts)) for one in self.recipes]

    @property
    def columns(self) -> list[str]:
        return sorted({use.column for use in self.state.uses.values()})

    def restricted(self, indices: Iterable[int]) -> Self:
        """Keep some columns of the matrix, and only the variables that they need."""
        recipes = [self.recipes[index] for index in indices]
        needed = {node for recipe in recipes for node in recipe.parts}
        variables = [variable for variable in self.variables if variable.node in needed]
        across_rows = [recipe.name for recipe in recipes if recipe.name in self.across_rows]
        return replace(self, variables=variables, recipes=recipes, across_rows=across_rows)

    def check_is_by_row(self) -> None:
        """Refuse terms that have no value for a row on its own."""
        if self.across_rows:
            raise ValueError(
                f"In the terms {listing(self.across_rows)} a row's value depends on the other "
                "rows, so new rows cannot be predicted. Compute them as columns of the table."
            )

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """Compute the matrix of new rows."""
        self.check_is_by_row()
        columns = Columns(table, self.levels)
        prepared = {variable.node: self._prepare(variable, columns) for variable in self.variables}
        return self._finite(_assemble(self.recipes, prepared, len(table)), table.index)

    def _prepare(self, variable: Variable, columns: Columns) -> Prepared:
        with ignoring(RuntimeWarning):
            value = Evaluator(columns, self.state).value(variable.node)
        return variable.prepare(value, columns.table.index)

    def _finite(self, x: np.ndarray, rows: pd.Index) -> np.ndarray:
        finite = np.isfinite(x)
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(f"The term {self.names[column]!r} is not finite in row {rows[row]}.")
        return x

    def _find_across_rows(self, columns: Columns, x: np.ndarray) -> list[str]:
        """Name the terms that change, or fail, where some rows are taken on their own."""
        changed = np.zeros(x.shape[1], bool)
        step = max(2, len(x) // _TRIAL_ROWS)
        spaced_backwards = np.arange(len(x))[::-step]
        only_first = np.array([0])
        for rows in (spaced_backwards, only_first):
            some = columns.take(rows)
            prepared = {}
            for variable in self.variables:
                with suppress(ValueError):
                    prepared[variable.node] = self._prepare(variable, some)
            alone = _assemble(self.recipes, prepared, len(rows))
            expected = x[rows]
            rounding = _ROUNDING * abs(expected) + _ROUNDING_OF_COLUMN * abs(expected).max(axis=0)
            changed |= ~(abs(alone - expected) <= rounding).all(axis=0)
        return list(itertools.compress(self.names, changed))


def _check_width(terms: list[Interaction], variables: Mapping[Node, Variable]) -> None:
    """Count the columns before any memory is spent on them."""
    widths = [math.prod(variables[node].width for node in term.variables) for term in terms]
    if sum(widths) > MAX_TERMS:
        raise _too_wide(max(widths), terms[widths.index(max(widths))].text)


def _too_wide(width: int, term: str) -> ValueError:
    return ValueError(
        f"The formula gives over {MAX_TERMS} terms, {width:,} of them from {term!r}. "
        "For a factor with many levels, write (1 | name)."
    )


def _recipes(
    coded: list[tuple[Interaction, Piece]], variables: Mapping[Node, Variable], budget: Budget
) -> list[Recipe]:
    """Multiply each piece out into the columns of the matrix."""

    @functools.cache
    def parts_of(node: Node, reduced: bool) -> list[Part]:
        budget.spend(Cost.RESULT, variables[node].width)
        return variables[node].parts(reduced)

    recipes: list[Recipe] = []
    for term, piece in coded:
        nodes = [one.variable for one in piece.variables]
        parts = [parts_of(*one) for one in piece.variables]
        width = math.prod(map(len, parts))
        if len(recipes) + width > _MAX_COLUMNS:
            raise _too_wide(width, ":".join(node.text for node in nodes))
        budget.spend(Cost.PRODUCT, width * len(nodes))
        for backwards in itertools.product(*reversed(parts)):  # the first variable varies fastest
            chosen = dict(zip(nodes, reversed(backwards), strict=True))
            recipes.append(Recipe(piece.multiplier, chosen, term))
    return recipes


def _levels(
    variables: Collection[Variable], columns: Columns, state: FitState
) -> dict[str, pd.Index]:
    """Find the levels of text and boolean columns, and of those that stand alone in `C()`."""
    nodes = [variable.node for variable in variables if isinstance(variable, Factor)]
    nodes += [node.arguments[0] for node in nodes if isinstance(node, Call) and node.arguments]
    labelled = {state.uses.get(node) for node in nodes}
    return {
        use.column: factors.levels(column)
        for use, column in columns.items()
        if use in labelled or column.dtype.kind in "bO"
    }


def _assemble(recipes: list[Recipe], prepared: Mapping[Node, Prepared], rows: int) -> np.ndarray:
    """Fill the matrix. A variable that is missing from `prepared` gives NaN."""
    x = np.empty((rows, len(recipes)), order="F")
    with np.errstate(all="ignore"):
        for column, recipe in zip(x.T, recipes, strict=True):
            column[:] = recipe.multiplier
            for node, part in recipe.parts.items():
                column *= part.values(prepared[node]) if node in prepared else np.nan
    return x


def _advice_on_dates(name: Hashable) -> str:
    return (
        f"{name!r} holds dates or times. For a trend, make a column of numbers from it, such as "
        f"the days since the start. For a level for each date, write C({name})."
    )


def _check_accidental_factor(column: pd.Series) -> None:
    """Refuse or warn about a text column that seems to hold numbers or dates, not levels."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return
    name = column.name
    counts = column.astype(str).value_counts()
    as_labels = f"If they are labels, write C({name})."
    if pd.api.types.infer_dtype(column) == "decimal":  # `check_decimals` refuses it in a new fit
        return
    spellings = counts.index.to_series()
    if counts[look_like_dates(spellings)].sum() > len(column) / 2:
        raise ValueError(_advice_on_dates(name))
    numeric = look_like_numbers(spellings)
    if counts[numeric].sum() > len(column) / 2:
        try:
            numbers(column)
        except ValueError as error:
            raise ValueError(f"{error} Its other values look like numbers. {as_labels}") from None
    # Real levels recur. Up to ten are accepted, since a small table may have each only once.
    hardly_recur = len(counts) > max(10, len(column) / 2)
    if numeric.mean() > 0.5 or hardly_recur:
        warn_of_data(
            f"Column {name!r} is text, so each of its {len(counts)} values gets a level "
            f"({listing(spellings, 3)}). If they are numbers, convert them. {as_labels}"
        )
