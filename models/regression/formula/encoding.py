"""From terms and a table to a matrix, for the fit's rows and for new ones."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...data import factors
from ...support.messages import listing
from ...support.state import ignoring
from .coding import Piece, pieces
from .columns import Columns
from .evaluation import Evaluator, Memory
from .expansion import Interaction
from .factors import check_not_by_accident
from .limits import MAX_TERMS, Budget, Cost
from .tree import Call, Column, Node
from .variables import Factor, Part, Prepared, Variable, fit_variable

_MAX_COLUMNS = 4 * MAX_TERMS
"""Terms are counted with a level less for each factor. Without its lower terms, one has more."""
_TRIAL_ROWS = 50
"""About how many rows are computed on their own, to see whether they depend on the others."""
_ROUNDING, _ROUNDING_OF_COLUMN = 1e-9, 1e-12
"""Such a row may differ by these shares of its own value, and of its column's largest."""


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
    """Terms with the levels, centres and knots that they took from the fit's table."""

    variables: list[Variable]
    recipes: list[Recipe]
    memory: Memory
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
        memory = Memory(budget.trusted)
        evaluator = Evaluator(columns, memory, budget)
        variables, prepared = {}, {}
        for node in dict.fromkeys(node for term in terms for node in term.variables):
            is_bare = isinstance(node, Column)
            with ignoring(RuntimeWarning):  # a row that becomes NaN is named afterwards
                value = evaluator.value(node, amount=numeric and is_bare)
            if is_bare:
                check_not_by_accident(columns[memory.uses[node]].set_axis(table.index))
            variables[node] = fit_variable(node, value)
            prepared[node] = variables[node].prepare(value, table.index)
            if isinstance(variables[node], Factor):
                budget.spend(Cost.READING)
        _check_width(terms, variables)

        spanning = {node for node, variable in variables.items() if variable.spans_intercept}
        recipes = _recipes(pieces(terms, spanning, budget), variables, budget)
        levels = _levels(variables.values(), columns, memory)
        encoding = cls(list(variables.values()), recipes, memory, levels, [])
        x = encoding._finite(_assemble(recipes, prepared, len(table)), table.index)
        return replace(encoding, across_rows=encoding._find_across_rows(columns, x)), x

    @functools.cached_property
    def names(self) -> list[str]:
        return [recipe.name for recipe in self.recipes]

    @property
    def sources(self) -> list[frozenset[str]]:
        """For each column of the matrix, the table's columns that it is computed from."""
        each = {variable.node: self.memory.sources(variable.node) for variable in self.variables}
        return [frozenset().union(*(each[node] for node in one.parts)) for one in self.recipes]

    @property
    def columns(self) -> list[str]:
        return sorted({use.column for use in self.memory.uses.values()})

    def restricted(self, places: Iterable[int]) -> Self:
        """Keep some columns of the matrix, so that no other variable is computed."""
        recipes = [self.recipes[place] for place in places]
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
            value = Evaluator(columns, self.memory).value(variable.node)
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
    variables: Collection[Variable], columns: Columns, memory: Memory
) -> dict[str, pd.Index]:
    """Find the levels of the columns of text or truth values, and of those alone in `C()`."""
    nodes = [variable.node for variable in variables if isinstance(variable, Factor)]
    nodes += [node.arguments[0] for node in nodes if isinstance(node, Call) and node.arguments]
    labelled = {memory.uses.get(node) for node in nodes}
    return {
        use.column: factors.levels(column)
        for use, column in columns.items()
        if use in labelled or column.dtype.kind in "bO"
    }


def _assemble(recipes: list[Recipe], prepared: Mapping[Node, Prepared], rows: int) -> np.ndarray:
    """Fill the matrix in place. A variable that is not among the prepared gives NaN."""
    x = np.empty((rows, len(recipes)), order="F")
    with np.errstate(all="ignore"):
        for column, recipe in zip(x.T, recipes, strict=True):
            column[:] = recipe.multiplier
            for node, part in recipe.parts.items():
                column *= part.values(prepared[node]) if node in prepared else np.nan
    return x
