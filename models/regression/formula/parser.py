"""The grammar of a formula: its sides, and the operators between its terms."""

import itertools
import re
from typing import NamedTuple

from . import expressions
from .scanner import LETTER, QUOTED, Scanner
from .tree import Bar, Column, Dot, Node, Number, Product, Sum, Summand

_WORD = rf"(?:{LETTER}|\.)+"
_CALL = rf"(?![\d.])(?:{QUOTED}|{LETTER}++)(?:\.{LETTER}++)*+(?:\s*\(|\[)"
"""The start of a term that is computed, such as `log(x)` or `x.round()`."""
_PRODUCTS = (r"\*(?!\*)|/|%in%", ":")
"""These run from the loosest. Powers bind more tightly still."""
_GROUP = r"(?:[^:/|()`]|\([^()]*\))+"
"""After a bar no arithmetic can stand, so a name may have spaces and signs without backticks."""
_MAX_GROUP_COLUMNS = 20
"""That is far more than any design nests. Each of them makes a grouping with all before it."""


class Formula(NamedTuple):
    response: Node | None
    """It is None where the left side only names the response."""
    response_name: str
    """The left side as it is written, less any backticks around it."""
    predictor: Sum


def parse_formula(text: str, only_named: bool = False) -> Formula:
    """Read `y ~ x`. With `only_named`, the left side is any text, and may be empty."""
    scanner = Scanner(text)
    left = None
    misshapen = ValueError(f"The formula must look like 'y ~ x + z', not {text!r}.")
    if only_named:
        scanner.take(rf"(?:{QUOTED}|[^~`])*")
    elif scanner.ended or scanner.sees("~"):
        raise misshapen
    else:
        left = _sum(scanner)
    name = scanner.since(0).strip().strip("`")
    if not scanner.take("~"):
        raise misshapen if scanner.ended else _leftover(scanner)
    response = None if left is None else _response(left)
    return Formula(response, name, _last_side(scanner, misshapen))


def parse_predictor(text: str, option: str) -> Sum:
    """Read the `~ z` of an option such as `dispersion`. The tilde may be left out."""
    scanner = Scanner(text)
    scanner.take("~")
    return _last_side(scanner, ValueError(f"{option} must look like '~ z', not {text!r}."))


def _response(side: Sum) -> Node:
    *before, (added, last) = side.summands
    if not added or any(one.added or one.node.text != "1" for one in before):  # `0 + y` is y
        raise ValueError(
            "The formula must have one response, left of the ~. "
            f"For arithmetic, write I({side.text})."
        )
    return last


def _last_side(scanner: Scanner, misshapen: ValueError) -> Sum:
    side = _sum(scanner)
    if not scanner.ended:
        raise misshapen if scanner.sees("~") else _leftover(scanner)
    return side


def _leftover(scanner: Scanner) -> ValueError:
    """Make the error for text that follows a complete sum."""
    if scanner.sees(r"\|"):
        return scanner.fault("it has a stray |", "Write a group's effects as (1 | site).")
    return scanner.fault("a bracket is not opened" if scanner.sees(r"\)") else "a + is missing")


def _sum(scanner: Scanner) -> Sum:
    start = scanner.position
    summands: list[Summand] = []
    while (signs := scanner.take(r"[-+][-+\s]*")) or not summands:
        added = signs.count("-") % 2 == 0
        node = _product(scanner)
        if isinstance(node, Number) and node.text == "0":
            added = not added  # + 0 means − 1
            node = Number("1")
        summands.append(Summand(added, node))
    return Sum(scanner.since(start), tuple(summands))


def _product(scanner: Scanner, level: int = 0) -> Node:
    if level == len(_PRODUCTS):
        return _power(scanner)
    start = scanner.position
    node = _product(scanner, level + 1)
    while symbol := scanner.take(_PRODUCTS[level]):
        right = _product(scanner, level + 1)
        node = Product(scanner.since(start), symbol, node, right)
    return node


def _power(scanner: Scanner) -> Node:
    start = scanner.position
    node = _atom(scanner)
    if symbol := scanner.take(r"\*\*|\^"):
        exponent = _atom(scanner)
        node = Product(scanner.since(start), symbol, node, exponent)
    return node


def _atom(scanner: Scanner) -> Node:
    if scanner.sees(_CALL):
        return expressions.primary(scanner)
    if quoted := scanner.take(QUOTED):
        return Column(quoted[1:-1])
    if word := scanner.take(_WORD):
        if word == ".":
            return Dot(word)
        return Number(word) if re.fullmatch(r"[0-9]*\.?[0-9]*", word) else Column(word)
    if scanner.take(r"\{"):
        node = expressions.expression(scanner)
        scanner.expect(r"\}", "an operator or }")
        return node
    with scanner.nested():
        return _in_brackets(scanner)


def _in_brackets(scanner: Scanner) -> Node:
    start = scanner.position
    opening = scanner.expect(r"[(\[]", "a term")
    closing = ")" if opening == "(" else "]"
    inner = Sum("", ()) if scanner.sees(r"\|") else _sum(scanner)
    bar = scanner.take(r"\|\|?")
    groupings = _groupings(scanner) if bar else ()
    scanner.expect("\\" + closing, f"a + or {closing}")
    if bar:
        return Bar(scanner.since(start), inner, groupings, correlated=bar == "|")
    (added, first), *others = inner.summands
    return first if added and not others else inner


def _groupings(scanner: Scanner) -> tuple[tuple[str, ...], ...]:
    """Read what follows a bar: `a/b` is a and a:b, and `a:b` has a level for each pair."""
    nested = [[_group_column(scanner)]]
    while symbol := scanner.take("[:/]"):
        if symbol == "/":
            nested.append([])
        nested[-1].append(_group_column(scanner))
        if sum(map(len, nested)) > _MAX_GROUP_COLUMNS:
            raise scanner.fault(f"a group has over {_MAX_GROUP_COLUMNS} columns", "Use fewer.")
    return tuple(map(tuple, itertools.accumulate(nested)))


def _group_column(scanner: Scanner) -> str:
    in_call = scanner.take(r"(?:C|factor)\(")
    name = scanner.take(QUOTED)[1:-1] or scanner.expect(_GROUP, "a group's column").strip()
    if in_call:
        scanner.expect(r"\)", "a )")
    return name
