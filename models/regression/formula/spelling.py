"""Nodes of arithmetic, each made with the text that names it.

The text is what `ast.unparse` would print, so `I(x**2)` and `I( (x) ** 2 )` are one term. Saved
fits and users' priors hold these names, which must therefore never change.
"""

import keyword
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from .tree import Attribute, Call, Constant, Name, Node, Operation


class Binding(IntEnum):
    """Python's order of operations, from the loosest."""

    COMPARISON = 1
    OR = 2
    XOR = 3
    AND = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    SIGN = 8
    POWER = 9
    ATOM = 10


BINDINGS = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Binding.COMPARISON),
    "|": Binding.OR,
    "^": Binding.XOR,
    "&": Binding.AND,
    **dict.fromkeys(("<<", ">>"), Binding.SHIFT),
    **dict.fromkeys(("+", "-"), Binding.SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), Binding.PRODUCT),
}
CARET = "power"
"""The operator of R's `x^2`, as against the `^` that is Python's exclusive or."""

_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")"), "set": ("{", "}")}


def _operand(node: Node, needed: int) -> str:
    """Spell a node, in brackets if it binds less tightly than is needed."""
    is_loose = isinstance(node, Operation) and node.binding < needed
    return f"({node.text})" if is_loose else node.text


def name(word: str) -> Name:
    if word.isidentifier() and not keyword.iskeyword(word):
        return Name(unicodedata.normalize("NFKC", word), word)
    return Name(f"`{word}`", word)


def constant(value: float | str | None) -> Constant:
    """Make a constant. Infinity is spelt as `ast.unparse` spells it."""
    return Constant("1e309" if value == float("inf") else repr(value), value)


def attribute(owner: Node, word: str) -> Attribute:
    text = f"{_operand(owner, Binding.ATOM)}.{unicodedata.normalize('NFKC', word)}"
    return Attribute(text, owner, word)


def call(function: Node, arguments: Sequence[Node], keywords: dict[str, Node]) -> Call:
    parts = [argument.text for argument in arguments]
    parts += [f"{key}={value.text}" for key, value in keywords.items()]
    text = f"{_operand(function, Binding.ATOM)}({', '.join(parts)})"
    return Call(text, function, tuple(arguments), keywords)


def signed(symbol: str, operand: Node) -> Operation:
    text = symbol + _operand(operand, Binding.SIGN)
    return Operation(text, f"unary {symbol}", (operand,), Binding.SIGN)


def binary(symbol: str, left: Node, right: Node) -> Operation:
    binding = BINDINGS[symbol]
    # Operators group from the left, except comparisons, which do not group at all.
    needed_on_left = binding + 1 if binding == Binding.COMPARISON else binding
    left_text = _operand(left, needed_on_left)
    text = f"{left_text} {symbol} {_operand(right, binding + 1)}"
    return Operation(text, symbol, (left, right), binding)


def power(symbol: str, base: Node, exponent: Node) -> Operation:
    is_caret = symbol == "^"
    exponent_text = _operand(exponent, Binding.SIGN if is_caret else Binding.POWER)
    text = f"{_operand(base, Binding.ATOM)} {symbol} {exponent_text}"
    return Operation(text, CARET if is_caret else symbol, (base, exponent), Binding.POWER)


def bracketed(node: Node) -> Node:
    """Keep the brackets that are written around a `^`, wherever Python would need them."""
    if isinstance(node, Operation) and _shows_caret(node):
        return replace(node, binding=min(node.binding, Binding.XOR))
    return node


def _shows_caret(node: Operation) -> bool:
    if node.binding == Binding.ATOM:
        return False
    inner = (one for one in node.operands if isinstance(one, Operation))
    exposed = (one for one in inner if one.binding >= node.binding)
    return node.operator == CARET or any(map(_shows_caret, exposed))


def function(head: str, body: Node) -> Operation:
    """Make a lambda. It is read only to be refused by name, so it has no operands."""
    return Operation(f"({head} {body.text})", "lambda", (), Binding.ATOM)


def collection(kind: str, items: Sequence[Node]) -> Operation:
    opening, closing = _BRACKETS[kind]
    comma = "," if kind == "tuple" and len(items) == 1 else ""
    text = opening + ", ".join(item.text for item in items) + comma + closing
    return Operation(text, kind, tuple(items), Binding.ATOM)


def dictionary(keys: Sequence[Node], values: Sequence[Node]) -> Operation:
    pairs = (f"{key.text}: {value.text}" for key, value in zip(keys, values, strict=True))
    operands = collection("list", keys), collection("list", values)
    return Operation("{" + ", ".join(pairs) + "}", "dict", operands, Binding.ATOM)


def part(bounds: Sequence[Node | None]) -> Operation:
    """Make a slice from its start, its stop and any step."""
    texts = [bound.text if bound else "" for bound in bounds]
    text = ":".join(texts if all(bounds[2:]) else texts[:2])
    operands = tuple(bound or constant(None) for bound in bounds)
    return Operation(text, "slice", operands, Binding.ATOM)


def subscript(owner: Node, indices: Sequence[Node]) -> Operation:
    text = f"{_operand(owner, Binding.ATOM)}[{', '.join(index.text for index in indices)}]"
    index = indices[0] if len(indices) == 1 else collection("tuple", indices)
    return Operation(text, "subscript", (owner, index), Binding.ATOM)
