"""The nodes of a formula's tree, and the limits on its size and its work."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

MAX_LENGTH = 100_000
"""The most characters: enough for the most terms, at a hundred each."""
MAX_BRACKETS, MAX_DEPTH = 30, 200
"""The depths of brackets and of the tree. Both keep recursion within Python's own limit."""
MAX_TERMS = 1000
"""A fit factorises square matrices of this size many times."""


def needs_trust(cause: str) -> ValueError:
    """Make the error for something that only a trusted formula may do."""
    return ValueError(
        f"The stored formula {cause}, and a formula is code. "
        "If you trust the file, pass trust=True (--trust)."
    )


def too_deep(text: str) -> ValueError:
    return ValueError(
        f"The formula chains over {MAX_DEPTH} operations, in {text[:40]!r}…. "
        "Compute that as a column of the table."
    )


class Cost(IntEnum):
    """Roughly the microseconds that each step takes on a small table."""

    PRODUCT = 3
    """Two terms are multiplied, or one way to code a term is tried."""
    RESULT = 150
    """A function computes one column."""
    READING = 500
    """A column of the table is read and checked."""
    ENCODING = 5000
    """A matrix, or a factor's levels, is set up."""


class Budget:
    """The work that one model's formulas may still do.

    Limits on single steps do not bound their number. Steps are counted, not timed, so that a
    formula is accepted or refused alike on every machine.
    """

    UNTRUSTED = 1_000_000
    """About a second: enough for the most terms, each a function of its own column."""
    TRUSTED = 30 * UNTRUSTED

    def __init__(self, trusted: bool) -> None:
        self.trusted = trusted
        self.left = self.TRUSTED if trusted else self.UNTRUSTED

    def spend(self, cost: Cost, count: int = 1) -> None:
        self.left -= cost * count
        if self.left >= 0:
            return
        if not self.trusted:
            raise needs_trust("takes very many steps")
        raise ValueError("The formula takes too many steps. Write fewer terms, or lower powers.")


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a formula. Nodes compare by identity, so each can have a state of its own."""

    text: str
    """A variable's name, or for any other node the text as written."""

    def __post_init__(self) -> None:
        if self.depth > MAX_DEPTH:
            raise too_deep(self.text)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)


# Between the terms, operators combine sets of terms.


@dataclass(frozen=True, eq=False)
class Column(Node):
    """A column that stands bare among the terms. Its text is its name."""


@dataclass(frozen=True, eq=False)
class Number(Node):
    """The intercept's 1, a term's multiplier, or a power."""


@dataclass(frozen=True, eq=False)
class Dot(Node):
    """Every column that has no other role in the model."""


class Summand(NamedTuple):
    added: bool
    node: Node


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """Terms that are added or removed, in order. `+ 0` is stored as `- 1`."""

    summands: tuple[Summand, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return tuple(summand.node for summand in self.summands)


@dataclass(frozen=True, eq=False)
class Product(Node):
    """Two sets of terms, joined by `:`, `*`, `/`, `%in%`, `^` or `**`."""

    symbol: str
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return self.left, self.right


@dataclass(frozen=True, eq=False)
class Bar(Node):
    """Effects that differ between groups, as in `(1 + x | site/plot)`."""

    effects: Sum
    groupings: tuple[tuple[str, ...], ...]
    """The columns of each grouping: `site/plot` gives (site,) and (site, plot)."""
    correlated: bool

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.effects,)


# Inside a call or braces, operators compute as Python's do.


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column or a function."""

    name: str


@dataclass(frozen=True, eq=False)
class Constant(Node):
    value: float | str | None


@dataclass(frozen=True, eq=False)
class Attribute(Node):
    """An attribute, or a column with a dot in its name where the table has one."""

    owner: Node
    name: str

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.owner,)


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: Node
    arguments: tuple[Node, ...]
    keywords: dict[str, Node] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        """The function's name, unless it is a method or belongs to a module."""
        return self.function.name if isinstance(self.function, Name) else None

    @property
    def children(self) -> tuple[Node, ...]:
        return self.function, *self.arguments, *self.keywords.values()


@dataclass(frozen=True, eq=False)
class Operation(Node):
    """An operator, by its class in `ast`. Lists and subscripts count as operators."""

    operator: type[ast.AST]
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


def dotted_name(node: Node) -> str | None:
    """Return a plain or dotted name, such as `soil.depth`, or None for any other node."""
    if isinstance(node, Name):
        return node.name
    if isinstance(node, Attribute) and (owner := dotted_name(node.owner)) is not None:
        return f"{owner}.{node.name}"
    return None
