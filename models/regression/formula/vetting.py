"""The part of Python that a stored formula may use without its user's word for it."""

import ast
import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from formulaic.parser.algos.tokenize import tokenize

from ...data.tables import column_name
from .expressions import FUNCTIONS, LABELLING, parse

_CALLS = {*FUNCTIONS, "Q"} - {"hashed", "np", "contr", "str"}
_CALLS |= {f"np.{name}" for name in dir(np) if isinstance(getattr(np, name, None), np.ufunc)}
_SUMMARIES = ("mean", "std", "median", "min", "max", "clip", "round")
_CALLS |= {f"np.{name}" for name in (*_SUMMARIES, "where")}
_CONTRASTS = {f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")}
_CALLS |= _CONTRASTS
_IN_SETTINGS = {*_CONTRASTS, "contr", "Treatment", "Sum", "Helmert", "Diff", "Poly"}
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


def _is_setting(node: ast.AST) -> bool:
    """For a later argument of C(), whose names are not taken as columns, and reach all Python."""
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name | ast.Attribute))
    return all(ast.unparse(name) in _IN_SETTINGS for name in names)


def _names_a_column(name: str, columns: Collection[str]) -> bool:
    """By the rule that the evaluation follows. It takes any other dotted name from a module."""
    return column_name(pd.DataFrame(columns=list(columns)), name) is not None


def _is_safe(node: ast.AST, columns: Collection[str]) -> bool:
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in _ATTRIBUTES
        is_labelling = ast.unparse(node.func) in LABELLING
        if is_labelling and not all(map(_is_setting, [*node.args[1:], *node.keywords])):
            return False
        if ast.unparse(node.func) in _CALLS:
            children.remove(node.func)
        elif not is_method:
            return False
    elif isinstance(node, ast.Attribute):
        dotted = ast.unparse(node)
        if re.fullmatch(r"[\w.]+", dotted) and _names_a_column(dotted, columns):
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
