"""The part of Python that a stored formula may use without its user's word for it."""

import ast
import re
from collections.abc import Collection

import numpy as np
from formulaic.parser.algos.tokenize import tokenize

from .expressions import FUNCTIONS, parse

_CALLS = {*FUNCTIONS, "Q"} - {"hashed", "np", "contr", "str"}
_CALLS |= {f"np.{name}" for name in dir(np) if isinstance(getattr(np, name, None), np.ufunc)}
_SUMMARIES = ("mean", "std", "median", "min", "max", "clip", "round")
_CALLS |= {f"np.{name}" for name in (*_SUMMARIES, "where")}
_CALLS |= {f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")}
_ATTRIBUTES = {*_SUMMARIES, "abs", "dt", "days", "year", "month", "dayofyear", "hour", "pi", "e"}
_PLAIN = ast.Name | ast.Constant | ast.UnaryOp | ast.Compare | ast.keyword | ast.List | ast.Tuple
_MARKS = ast.operator | ast.unaryop | ast.cmpop | ast.Load


def vet_formula(code: str, columns: Collection[str]) -> None:
    """Vet each piece of Python in one side of a formula."""
    for token in tokenize(code):
        if token.kind is token.Kind.PYTHON:
            vet(token.token, columns)


def vet(expression: str, columns: Collection[str]) -> None:
    """Raise unless an expression is arithmetic on columns, and known transforms."""
    tree, _ = parse(expression)
    if not _is_safe(tree, columns):
        raise ValueError(
            f"The stored formula holds {expression!r}, which is not among the known transforms, "
            "and a formula is code. If you trust the file, pass trust=True (--trust)."
        )


def _is_safe(node: ast.AST, columns: Collection[str]) -> bool:
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in _ATTRIBUTES
        if ast.unparse(node.func) in _CALLS:
            children.remove(node.func)
        elif not is_method:
            return False
    elif isinstance(node, ast.Attribute):
        dotted = ast.unparse(node)
        if re.fullmatch(r"[\w.]+", dotted) and dotted.casefold() in map(str.casefold, columns):
            return "__" not in dotted
        if node.attr not in _ATTRIBUTES and dotted not in _CALLS:
            return False
    elif isinstance(node, ast.BinOp):  # no tower of powers, and no repeated text or list
        sides = node.left, node.right
        if any(isinstance(getattr(side, "value", 0), str | bytes) for side in sides):
            return False
        if any(isinstance(side, ast.List | ast.Tuple) for side in sides):
            return False
        of_numbers = not any(isinstance(inner, ast.Name) for inner in ast.walk(node))
        if of_numbers and isinstance(node.op, ast.Pow | ast.LShift):
            return False
    elif not isinstance(node, _PLAIN | _MARKS):
        return False
    return all(_is_safe(child, columns) for child in children)
