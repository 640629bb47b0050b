"""The nodes of a formula's tree. Its leaves are columns and constants."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .limits import MAX_DEPTH


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a formula. Nodes compare by identity, so each can have a state of its own."""

    text: str
    """How it is spelt in the names of terms and in messages. It is never parsed."""
    written: str = field(default="", kw_only=True)
    """For an argument of a call, how the user spelt it."""

    def __post_init__(self) -> None:
        if self.depth > MAX_DEPTH:
            raise ValueError(
                f"The formula chains over {MAX_DEPTH} operations, in {self.text[:40]!r}…. "
                "Compute that as a column of the table."
            )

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
    """Every column that has no other part in the model."""


class Summand(NamedTuple):
    added: bool
    node: Node


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """Terms that are added and taken away in turn. A 0 is held as a 1 with the other sign."""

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
    """An operator of `operators.OPERATORS`. Lists and subscripts are operations too."""

    operator: str
    operands: tuple[Node, ...]
    binding: int
    """How tightly its text holds together, which decides where it is spelt in brackets."""

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


def dotted_name(node: Node) -> str | None:
    """Return the name that a node spells, such as `x` or `soil.depth`, if it is no more."""
    if isinstance(node, Name):
        return node.name
    if isinstance(node, Attribute) and (owner := dotted_name(node.owner)) is not None:
        return f"{owner}.{node.name}"
    return None
