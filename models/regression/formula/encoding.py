"""From one side of a formula and a table to a matrix, for the fit's rows and for new ones."""

import ast
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term

from ...data.factors import codes as codes_of
from ...data.factors import levels as levels_of
from ...messages import listing
from ...threads import ignoring
from . import expressions, factors
from .expressions import FUNCTIONS, LABELLING, Rewriter, Use
from .vetting import vet, vet_formula

MAX_TERMS = 1000


def _plain(error: Exception) -> str:
    return " ".join(re.sub(r"\x1b\[[\d;]*m", "", str(error)).split())


def split_outside_brackets(text: str, separators: str) -> list[str]:
    """The parts between separators that stand in no brackets, quotes or backticks."""
    parts, depth = [""], 0
    for token in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (token in tuple("([{")) - (token in tuple(")]}"))
        if depth == 0 and token in tuple(separators):
            parts.append("")
        else:
            parts[-1] += token
    return parts


def summands(formula: str) -> list[tuple[str, str]]:
    """The sign and the text of each term that is added to, or taken from, one side of a formula."""
    found = []
    for part in split_outside_brackets(formula, "+"):
        first, *rest = (text.strip() for text in split_outside_brackets(part, "-"))
        found += [("+", first)] * bool(first or not rest) + [("-", text) for text in rest]
    return found


def parse(formula: str, spare: list[str], columns: list[str], trusted: bool) -> list[Term]:
    """The terms of one side of a formula, in which a dot stands for the `spare` columns."""
    # formulaic garbles a name in backticks that is part of another name, so it sees none.
    code, quoted = expressions.unquote(formula)

    def restored(text: str, form: str = "`{}`") -> str:
        names = "|".join(quoted) or "(?!)"
        return re.sub(names, lambda match: form.format(quoted[match[0]]), text)

    def as_written(factor: Factor) -> Factor:
        method = factor.eval_method.value
        expr = restored(factor.expr, "{}" if method == "lookup" else "`{}`")
        if method == "python" and not trusted:  # this very text is what is evaluated
            vet(expr, columns)
        return Factor(expr, eval_method=method)

    try:
        if not trusted:  # before formulaic sees it, since even its parser evaluates
            vet_formula(code, columns)
        parsed: Any = Formula.from_spec(
            code,
            context={
                "__formulaic_variables_available__": spare,
                "__formulaic_variables_used_lhs__": [],
            },
        )
        _check_powers(DefaultFormulaParser().get_ast(code))
        is_one_side = not isinstance(parsed, tuple) and hasattr(parsed, "ordering")
        terms = [Term(map(as_written, term.factors)) for term in parsed] if is_one_side else None
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"The formula cannot be read: {restored(_plain(error))} "
            "(A name with spaces or signs goes in `backticks`, and arithmetic in I(...).)"
        ) from error
    except ValueError as error:
        raise ValueError(restored(str(error))) from None
    if terms is None:
        raise ValueError(f"{formula!r} has a stray | or ~. Write a group's effects as (1 | site).")
    return terms


def _check_powers(node: Any) -> None:
    """In a formula a term crossed with itself is that term, so x^2 would silently be x."""
    if not isinstance(node, ASTNode):
        return
    symbol, sides = node.operator.symbol, list(node.args)
    single = len(sides) == 2 and not isinstance(sides[0], ASTNode)
    if single and (symbol in ("^", "**") or (symbol in ":*" and str(sides[0]) == str(sides[1]))):
        power = sides[1] if symbol in ("^", "**") else 2
        raise ValueError(
            f"In a formula, {sides[0]}{symbol}{sides[1]} is just {sides[0]}. "
            f"For the power, write I({sides[0]}**{power})."
        )
    for side in sides:
        _check_powers(side)


def labelled_columns(formula: str) -> list[str]:
    """The columns that stand alone in C(), and so are labels, whatever they look like."""
    names = []
    for call in re.findall(rf"\b(?:{'|'.join(LABELLING)})\(\s*(`[^`]*`|[\w.]+)\s*[,)]", formula):
        names.append(call.strip("`"))
    return names


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        # Rows that a transform makes NaN are kept, to be named afterwards.
        with ignoring(RuntimeWarning):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except DataMismatchWarning as error:
        levels = re.search(r"\{.*\}", str(error))
        raise ValueError(
            f"{what} meets levels that it does not know: {levels and levels[0]}."
        ) from None
    except (FormulaicError, TypeError, AttributeError, NameError, LookupError) as error:
        cause = _plain(error.__cause__ if isinstance(error.__cause__, Exception) else error)
        hint = " For a power, write **." if "^" in what else ""
        raise ValueError(f"{what} cannot be applied to the data: {cause}.{hint}") from error


@dataclass(frozen=True)
class Encoding:
    """Terms with the levels, centres and knots that they took from the fit's table."""

    spec: ModelSpec
    uses: dict[str, Use]
    names: list[str]
    levels: dict[str, pd.Index]
    """Of each column that is a factor, in order."""
    across_rows: list[str]
    """The terms, such as lag(x), in which a row's value depends on the other rows."""

    @classmethod
    def fit(cls, terms: Any, table: pd.DataFrame, numeric: bool = False) -> tuple[Self, np.ndarray]:
        """The encoding and the table's matrix. `numeric` takes every column as numbers."""
        rewriter, written, widths = Rewriter(table), {}, {}
        factor_columns: set[str] = set()
        rewritten: dict[Factor, Factor] = {}
        for factor in dict.fromkeys(factor for term in terms for factor in term.factors):
            if factor.eval_method.value == "literal":
                rewritten[factor] = factor
                continue
            with _explained(f"The term {factor.expr!r}"):
                code = _rewrite(factor, rewriter, numeric)
                widths[factor], is_factor = factors.width(factor.expr, rewriter.evaluate(code))
            while code in written:  # two spellings of one thing stay two terms
                code = f"I({code})"
            written[code] = "`Intercept`" if factor.expr == "Intercept" else factor.expr
            rewritten[factor] = Factor(code, eval_method="python")
            if is_factor and (column := _labelled_column(code)):
                factor_columns.add(column)
        _check_width(terms, widths)

        formula = Formula(
            [Term(map(rewritten.get, term.factors)) for term in terms], _ordering="none"
        )
        columns = pd.DataFrame(rewriter.columns, pd.RangeIndex(len(table)))
        matrix = _materialise(formula, columns)
        pattern = "|".join(map(re.escape, sorted(written, key=len, reverse=True))) or "(?!)"
        names = [re.sub(pattern, lambda match: written[match[0]], name) for name in matrix.columns]
        x = _finite(matrix, names, table.index)
        levels = {
            use.column: levels_of(columns[alias].rename(use.column))
            for alias, use in rewriter.uses.items()
            if alias in factor_columns or columns[alias].dtype.kind in "bO"
        }
        across = _across_rows(matrix.model_spec, columns, x)
        encoding = cls(
            matrix.model_spec, rewriter.uses, names, levels, list(np.array(names)[across])
        )
        return encoding, x

    @property
    def sources(self) -> list[frozenset[str]]:
        """For each column of the matrix, the table's columns that it is computed from."""
        found: list[frozenset[str]] = [frozenset()] * len(self.names)
        for term, places in self.spec.term_indices.items():
            aliases = re.findall(r"_column\d+_", str(term))
            for place in places:
                found[place] = frozenset(self.uses[alias].column for alias in aliases)
        return found

    @property
    def columns(self) -> list[str]:
        return sorted({use.column for use in self.uses.values()})

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        """For new rows."""
        if self.across_rows:
            raise ValueError(
                f"In the terms {listing(self.across_rows)} a row's value depends on the other "
                "rows, so new rows cannot be predicted. Compute them as columns of the table."
            )
        columns = {}
        for alias, use in self.uses.items():
            column = use.read(table)
            if not use.as_number and (levels := self.levels.get(use.column)) is not None:
                column = pd.Series(levels[codes_of(column, levels)])
            columns[alias] = column.reset_index(drop=True)
        matrix = _materialise(self.spec, pd.DataFrame(columns, pd.RangeIndex(len(table))))
        return _finite(matrix, self.names, table.index)


def _rewrite(factor: Factor, rewriter: Rewriter, numeric: bool) -> str:
    if factor.eval_method.value == "python":
        return rewriter.rewrite(factor.expr)
    column = Use(factor.expr, numeric).read(rewriter.table)
    if not numeric:
        factors.check_not_by_accident(column)
    return rewriter.alias(factor.expr, numeric or column.dtype.kind in "iuf")


def _labelled_column(code: str) -> str | None:
    tree, _ = expressions.parse(code)
    inner = tree.args[0] if isinstance(tree, ast.Call) and tree.args else tree
    return inner.id if isinstance(inner, ast.Name) else None


def _check_width(terms: Any, widths: dict[Factor, int]) -> None:
    """Before any memory is spent on the matrix."""
    sizes = {str(term): math.prod(widths.get(f, 1) for f in term.factors) for term in terms}
    if sum(sizes.values()) > MAX_TERMS:
        widest = max(sizes, key=sizes.__getitem__)
        raise ValueError(
            f"The formula gives over {MAX_TERMS} terms, {sizes[widest]:,} of them from {widest!r}. "
            "For a factor with many levels, write (1 | name)."
        )


def _materialise(spec: Any, columns: pd.DataFrame) -> Any:
    with _explained("The formula"):
        return spec.get_model_matrix(columns, context=FUNCTIONS, na_action="ignore")


def _finite(matrix: Any, names: list[str], rows: pd.Index) -> np.ndarray:
    x = matrix.to_numpy(float)
    if len(wrong := np.argwhere(~np.isfinite(x))):
        row, column = wrong[0]
        raise ValueError(f"The term {names[column]!r} is not finite in row {rows[row]}.")
    return x


def _across_rows(spec: ModelSpec, columns: pd.DataFrame, x: np.ndarray) -> np.ndarray:
    """Which terms change where some rows are taken on their own."""
    changed = np.zeros(x.shape[1], bool)
    for rows in (np.arange(len(x))[:: -max(2, len(x) // 50)], [0]):
        alone = _materialise(spec, columns.iloc[rows].reset_index(drop=True)).to_numpy(float)
        changed |= ~np.isclose(alone, x[rows], 1e-9, 1e-12 * abs(x[rows]).max(axis=0)).all(axis=0)
    return changed
