"""The grammar inside a call or braces: Python's arithmetic, with `backticks` and R's `x^2`."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from . import spelling
from .scanner import LETTER, QUOTED, Scanner
from .spelling import BINDINGS, Binding
from .tree import Node

Item = TypeVar("Item")

_WORD = rf"(?!\d){LETTER}+"
_NUMBER = r"0[xXoObB]\w+|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_STRING = r"""[rR]?(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_BINARY = r"[=!<>]=|<<|>>|//|[-+*/%@&|^<>]"
_POWER = r"\*\*|\^(?=\s*(?:-\s*)?[\d.]|\s*\([-+*/.\d\s]+\))"
"""A `^` before a number is a power, as in R. Any other is Python's exclusive or."""
_CONSTANTS = {"True": True, "False": False, "None": None}
_STATEMENT = rf"(?:and|or|not|if|in|is|for)(?!{LETTER})"
_INSTEAD = "On columns, write &, | and ~, np.where(test, yes, no), or x.isin([...])."


def expression(scanner: Scanner) -> Node:
    with scanner.nested():
        node = _operations(scanner, Binding.COMPARISON)
    if word := scanner.sees(_STATEMENT):
        raise scanner.fault(f"Python's {word!r} has no place in it", _INSTEAD)
    return node


def _operations(scanner: Scanner, loosest: int) -> Node:
    """Read operands for as long as the operators between them bind at least this tightly."""
    node = _signed(scanner)
    while (symbol := scanner.sees(_BINARY)) and BINDINGS[symbol] >= loosest:
        scanner.take(_BINARY)
        node = spelling.binary(symbol, node, _operations(scanner, BINDINGS[symbol] + 1))
        if BINDINGS[symbol] == Binding.COMPARISON and scanner.sees(_BINARY):
            raise scanner.fault("comparisons are chained", "Write (a < x) & (x < b).")
    return node


def _signed(scanner: Scanner) -> Node:
    if sign := scanner.take(r"[-+~]"):
        with scanner.nested():
            return spelling.signed(sign, _signed(scanner))
    base = primary(scanner)
    if symbol := scanner.take(_POWER):
        with scanner.nested():
            return spelling.power(symbol, base, _signed(scanner))
    return base


def primary(scanner: Scanner) -> Node:
    """Read an atom, with the attributes, calls and subscripts that follow it."""
    node = _atom(scanner)
    while symbol := scanner.take(r"[.(\[]"):
        if symbol == ".":
            node = spelling.attribute(node, scanner.expect(_WORD, "a name"))
        elif symbol == "(":
            node = _call(scanner, node)
        elif indices := _items(scanner, _index, "]"):
            node = spelling.subscript(node, indices)
        else:
            raise scanner.fault("an index is missing")
    return node


def _atom(scanner: Scanner) -> Node:
    if quoted := scanner.take(QUOTED):
        return spelling.name(quoted[1:-1])
    if scanner.sees(_STRING):
        pieces = iter(lambda: scanner.take(_STRING), "")
        return spelling.constant("".join(str(_literal(scanner, piece)) for piece in pieces))
    if number := scanner.take(_NUMBER):
        return spelling.constant(_literal(scanner, number))
    if scanner.sees(r"not[\s(]"):
        raise scanner.fault("Python's 'not' has no place in it", _INSTEAD)
    if head := scanner.take(rf"lambda(?!{LETTER})[\w\s,]*+:"):
        return spelling.function(head, expression(scanner))
    if word := scanner.take(_WORD):
        return spelling.constant(_CONSTANTS[word]) if word in _CONSTANTS else spelling.name(word)
    opening = scanner.expect(r"[(\[{]", "a value")
    if opening == "[":
        return spelling.collection("list", _items(scanner, expression, "]"))
    return _in_brackets(scanner) if opening == "(" else _in_braces(scanner)


def _literal(scanner: Scanner, token: str) -> float | str:
    """Return the value of one number or one string."""
    try:
        return ast.literal_eval(token)
    except (SyntaxError, ValueError):
        raise scanner.fault(f"{token[:30]!r} is neither a number nor a string") from None


def _items(scanner: Scanner, read: Callable[[Scanner], Item], closing: str) -> list[Item]:
    """Read items between commas, and the bracket that closes them."""
    items = []
    while not scanner.take("\\" + closing):
        items.append(read(scanner))
        if not scanner.sees("\\" + closing):
            scanner.expect(",", f"an operator, a comma or {closing}")
    return items


def _in_brackets(scanner: Scanner) -> Node:
    if scanner.take(r"\)"):
        return spelling.collection("tuple", [])
    first = expression(scanner)
    if scanner.take(","):
        return spelling.collection("tuple", [first, *_items(scanner, expression, ")")])
    scanner.expect(r"\)", "an operator or )")
    return spelling.bracketed(first)


def _in_braces(scanner: Scanner) -> Node:
    entries = _items(scanner, _entry, "}")
    keys = [key for key, _ in entries]
    values = [value for _, value in entries if value is not None]
    if len(values) == len(keys):
        return spelling.dictionary(keys, values)
    if values:
        raise scanner.fault("a key has no value")
    return spelling.collection("set", keys)


def _entry(scanner: Scanner) -> tuple[Node, Node | None]:
    key = expression(scanner)
    value = expression(scanner) if scanner.take(":") else None
    return key, value


def _index(scanner: Scanner) -> Node:
    """Read one index, or a slice of up to three bounds."""

    def bound() -> Node | None:
        return None if scanner.sees(r"[:,\]]") else expression(scanner)

    bounds = [bound()]
    while len(bounds) < 3 and scanner.take(":"):
        bounds.append(bound())
    if len(bounds) > 1:
        return spelling.part(bounds)
    if bounds[0] is None:
        raise scanner.fault("an index is missing")
    return bounds[0]


def _call(scanner: Scanner, function: Node) -> Node:
    arguments, keywords = [], {}
    for key, value in _items(scanner, _argument, ")"):
        if key in keywords:
            raise scanner.fault(f"{key}= is given twice", "Remove one.")
        if key:
            keywords[key] = value
        else:
            arguments.append(value)
    return spelling.call(function, arguments, keywords)


def _argument(scanner: Scanner) -> tuple[str, Node]:
    """Read an argument with its keyword, which is empty for a positional one."""
    key = scanner.take(rf"{_WORD}(?=\s*=(?!=))")
    if key:
        scanner.take("=")
    start = scanner.position
    value = expression(scanner)
    return key, replace(value, written=scanner.since(start))
