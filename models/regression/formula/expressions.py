"""The Python inside a formula, rewritten so that it means what it says on any table.

formulaic looks columns and functions up in one namespace, and computes in each column's own type.
Here each column gets a private name, and arithmetic gets floats.
"""

import ast
import itertools
import keyword
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ...data.checks import complete, numbers
from ...data.tables import column_name, find_column

FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **{name: getattr(np, name) for name in ("sqrt", "abs", "log1p", "expm1", "sin", "cos")},
    "exp10": lambda x: 10.0**x,  # formulaic's raises x to the tenth power
    "factor": TRANSFORMS["C"],
    **{kind.__name__: kind for kind in (int, float, str)},
}
LABELLING = ("C", "factor", "hashed")
_MODULES = ("np", "contr")
_FROM_R = {"ns": "cr(x, df=4)", "s": "gp(x)", "ifelse": "np.where(test, yes, no)"}
_BITWISE = ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert
_STRING = r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""


class Use(NamedTuple):
    """A column, as a formula reads it."""

    column: str
    as_number: bool

    def read(self, table: pd.DataFrame) -> pd.Series:
        column = complete(find_column(table, self.column))
        if isinstance(column.dtype, pd.CategoricalDtype) and not self.as_number:
            return column.cat.remove_unused_categories()
        if not (self.as_number or pd.api.types.is_numeric_dtype(column)):
            return column.astype(object) if pd.api.types.is_string_dtype(column) else column
        values = pd.Series(numbers(column), column.index, float, self.column)
        if (infinite := np.isinf(values)).any():
            place = f"Column {self.column!r}, row {values.index[infinite.argmax()]}"
            raise ValueError(f"{place}: the value is infinite.")
        if self.as_number:
            return values
        return column.astype(np.int64) if column.dtype.kind in "iu" else column


def unquote(code: str) -> tuple[str, dict[str, str]]:
    """The code with a plain name for each one in backticks, and what those names stand for."""
    names: dict[str, str] = {}
    # No text of the user's, such as a string, may be mistaken for one of these names.
    stems = (f"_quoted{n}_" for n in itertools.count())
    stem = next(stem for stem in stems if stem not in code)

    def replace(match: re.Match) -> str:
        if match[1] or (match[2].isidentifier() and not keyword.iskeyword(match[2])):
            return match[1] or match[2]
        return names.setdefault(match[2], f"{stem}{len(names)}_")

    return re.sub(f"{_STRING}|`([^`]*)`", replace, code), {v: k for k, v in names.items()}


def parse(code: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the names that stood in backticks. As in R, x^2 is a square."""
    code, quoted = unquote(code)
    code = re.sub(rf"{_STRING}|\^(?=\s*-?\s*[\d.])", lambda match: match[1] or "**", code)
    return ast.parse(code.strip(), mode="eval").body, quoted


class Rewriter(ast.NodeTransformer):
    """Rewrites the expressions of one formula, and collects the columns that they use."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.uses: dict[str, Use] = {}
        self.columns: dict[str, pd.Series] = {}
        self._quoted: dict[str, str] = {}
        self._exact = False

    def alias(self, column: str, as_number: bool) -> str:
        use = Use(column, as_number)
        name = next((k for k, v in self.uses.items() if v == use), f"_column{len(self.uses)}_")
        if name not in self.uses:
            self.uses[name], self.columns[name] = use, use.read(self.table).reset_index(drop=True)
        return name

    def rewrite(self, code: str) -> str:
        tree, self._quoted = parse(code)
        # Backticks are left only in strings, where formulaic could take them for quotes.
        return ast.unparse(self.visit(tree)).replace("`", r"\x60")

    def evaluate(self, code: str) -> Any:
        return eval(code, dict(FUNCTIONS), self.columns)

    def _column(self, name: str) -> ast.Name:
        numeric = pd.api.types.is_numeric_dtype(find_column(self.table, name))
        return ast.Name(self.alias(name, numeric and not self._exact))

    def _amount(self, node: ast.expr) -> ast.expr:
        """Where only numbers make sense, a column of text is read as numbers, or named."""
        name = self._quoted.get(node.id, node.id) if isinstance(node, ast.Name) else ""
        found = column_name(self.table, name)
        is_text = found is not None and self.table[found].dtype.kind == "O"
        return ast.Name(self.alias(name, as_number=True)) if is_text else node

    def _keeping_types(self, visit: Callable[[Any], Any], node: Any, exact: bool = True) -> Any:
        """Levels are named after their values, and & and | need truth values."""
        before, self._exact = self._exact, self._exact or exact
        try:
            return visit(node)
        finally:
            self._exact = before

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self._quoted.get(node.id, node.id)
        is_function = name in FUNCTIONS and column_name(self.table, name) is None
        return node if is_function or name in self.uses else self._column(name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        if column_name(self.table, dotted) is not None:
            return self._column(dotted)
        if dotted.partition(".")[0] in _MODULES and re.fullmatch(r"[\w.]+", dotted):
            return node
        return self._keeping_types(self.generic_visit, node, exact=node.attr == "astype")

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._keeping_types(self.generic_visit, node, isinstance(node.op, _BITWISE))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor):
            sides = (
                ast.unparse(self._keeping_types(self.visit, s)) for s in (node.left, node.right)
            )
            code = "({}) ^ ({})".format(*sides)
            if getattr(self.evaluate(f"({code})"), "dtype", None) != np.dtype(bool):
                raise TypeError("^ is Python's exclusive or")
            return ast.parse(code, mode="eval").body
        if not isinstance(node.op, _BITWISE | ast.Add):  # Python would repeat text times 2
            node.left, node.right = self._amount(node.left), self._amount(node.right)
        self._keeping_types(self.generic_visit, node, isinstance(node.op, _BITWISE))
        if isinstance(node.op, ast.Add | ast.Sub) and isinstance(node.left, ast.Compare):
            node.left = ast.BinOp(ast.Constant(1), ast.Mult(), node.left)  # True + True is True
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            if isinstance(getattr(np, ast.unparse(node.func).removeprefix("np."), None), np.ufunc):
                node.args = list(map(self._amount, node.args))
            return self._frozen(self.generic_visit(node))
        name, arguments = node.func.id, node.args
        if name == "Q" and arguments and isinstance(arguments[0], ast.Constant):
            return self._column(str(arguments[0].value))
        if name not in FUNCTIONS:
            advice = _FROM_R.get(name, f"np.{name}(x)" if hasattr(np, name) else None)
            raise ValueError(
                f"The formula calls {name!r}, which is no function here. "
                + (f"Write {advice}." if advice else "There are C, I, scale, poly, bs, cr and np.")
            )
        if name in LABELLING:  # what follows the first argument names contrasts, not columns
            node.args[:1] = [self._keeping_types(self.visit, first) for first in arguments[:1]]
            return node
        node.args = [self.visit(one if name == "I" else self._amount(one)) for one in arguments]
        node.keywords = list(map(self.visit, node.keywords))
        return node

    def _frozen(self, call: Any) -> ast.AST:
        """A summary such as x.mean() keeps the value that it has in the fit."""
        value = self.evaluate(ast.unparse(call))
        if isinstance(value, int | float | np.number) and np.isfinite(value):
            return ast.parse(f"({np.asarray(value).item()!r})", mode="eval").body
        if isinstance(value, pd.Timestamp) and value.tz is None:
            return ast.parse(f"np.datetime64({value.isoformat()!r})", mode="eval").body
        return call
