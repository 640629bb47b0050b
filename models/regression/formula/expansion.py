"""A formula's operators, multiplied out into a list of terms."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .limits import MAX_TERMS, Budget, Cost
from .tree import Column, Dot, Name, Node, Number, Product, Sum

MAX_POWER = 20
"""The largest n in `(a + b + c)**n`. No data informs an interaction of more variables."""

Key = tuple[str, str]
"""The kind and the text of a variable or a number. Two with the same key are one."""
Keys = tuple[Key, ...]
Terms = dict[frozenset[Key], Keys]
"""An ordered set, in which `a:b` and `b:a` are one term, whose first spelling stays."""


class Interaction(NamedTuple):
    """A product of variables. The intercept has none."""

    variables: tuple[Node, ...]
    multiplier: float

    @property
    def text(self) -> str:
        return ":".join(variable.text for variable in self.variables) or "1"


def expand(side: Node, spare: Sequence[str], budget: Budget) -> list[Interaction]:
    """List the terms, from the lowest order. A dot stands for the `spare` columns."""
    expansion = _Expansion(spare, budget)
    terms = expansion.terms(side)
    if len(terms) > MAX_TERMS:
        raise ValueError(f"The formula gives over {MAX_TERMS} terms: {len(terms):,}. Write fewer.")
    interactions = [expansion.interaction(keys) for keys in terms.values()]
    seen = set()
    for interaction in interactions:
        if interaction.variables in seen:
            raise ValueError(
                f"The formula has the term {interaction.text!r} twice, with different multipliers. "
                "Arithmetic goes in I(...)."
            )
        seen.add(interaction.variables)
    return sorted(interactions, key=lambda interaction: len(interaction.variables))


def _key(leaf: Node) -> Key:
    if isinstance(leaf, Column | Name):
        return "column", leaf.name if isinstance(leaf, Name) else leaf.text
    return "number" if isinstance(leaf, Number) else "computed", leaf.text


def _ordered(terms: Iterable[Keys]) -> Terms:
    found: Terms = {}
    for keys in terms:
        found.setdefault(frozenset(keys), keys)
    return found


def _times(left: Keys, right: Keys) -> Keys:
    return tuple(dict.fromkeys(left + right))


class _Expansion:
    """It multiplies out one side of a formula, and remembers the node of each key."""

    def __init__(self, spare: Sequence[str], budget: Budget) -> None:
        self.spare = spare
        self.budget = budget
        self.nodes: dict[Key, Node] = {}

    def terms(self, node: Node) -> Terms:
        if isinstance(node, Sum):
            return self._sum(node)
        if isinstance(node, Product):
            _refuse_arithmetic(node)
            left = self.terms(node.left)
            if node.symbol in ("^", "**"):
                return functools.reduce(self._crossed, [left] * _exponent(node))
            return self._product(node, left, self.terms(node.right))
        leaves = [Column(name) for name in self.spare] if isinstance(node, Dot) else [node]
        self.budget.spend(Cost.PRODUCT, len(leaves))
        return _ordered((self._note(leaf),) for leaf in leaves)

    def interaction(self, keys: Keys) -> Interaction:
        nodes = [self.nodes[key] for key in keys]
        numbers = [node.text for node in nodes if isinstance(node, Number)]
        if "0" in numbers or (len(nodes) == 1 and numbers not in ([], ["1"])):
            raise ValueError(
                f"The formula cannot be read: the number {numbers[0]} is no term. Write 0 or 1 "
                "for the intercept, and arithmetic in I(...)."
            )
        variables = tuple(node for node in nodes if not isinstance(node, Number))
        return Interaction(variables, math.prod(map(float, numbers)))

    def _note(self, leaf: Node) -> Key:
        key = _key(leaf)
        self.nodes.setdefault(key, leaf)
        return key

    def _sum(self, node: Sum) -> Terms:
        total: Terms = {}
        for added, summand in node.summands:
            terms = self.terms(summand)
            self.budget.spend(Cost.PRODUCT, len(terms))
            for term, keys in terms.items():
                if added:
                    total.setdefault(term, keys)
                else:
                    total.pop(term, None)
        return total

    def _product(self, node: Product, left: Terms, right: Terms) -> Terms:
        if node.symbol == ":":
            return self._crossed(left, right)
        if node.symbol == "*":
            return _ordered([*left.values(), *right.values(), *self._crossed(left, right).values()])
        outer, inner = (left, right) if node.symbol == "/" else (right, left)
        if not outer:
            raise ValueError(f"In {node.text!r} there is no term to nest the others in.")
        common = tuple(dict.fromkeys(itertools.chain(*outer.values())))
        return _ordered([*outer.values(), *self._crossed(_ordered([common]), inner).values()])

    def _crossed(self, left: Terms, right: Terms) -> Terms:
        # Multiplying two terms takes time in proportion to their variables.
        size = len(right) * sum(map(len, left)) + len(left) * sum(map(len, right))
        self.budget.spend(Cost.PRODUCT, size // 2 + len(left) + len(right))
        pairs = itertools.product(left.values(), right.values())
        return _ordered(itertools.starmap(_times, pairs))


def _exponent(node: Product) -> int:
    allowed = [str(power) for power in range(1, MAX_POWER + 1)]
    if not isinstance(node.right, Number) or node.right.text not in allowed:
        raise ValueError(
            f"In {node.text!r} the power is the highest order of interaction, and must be a whole "
            f"number from 1 to {MAX_POWER}. Arithmetic goes in I(...)."
        )
    return int(node.right.text)


def _refuse_arithmetic(node: Product) -> None:
    """Refuse `x^2` and `x:x`. A term crossed with itself is that term, so they would be `x`."""
    left, right = node.left, node.right
    if isinstance(left, Sum | Product | Dot):
        return
    is_power = node.symbol in ("^", "**")
    is_square = node.symbol in (":", "*") and _key(left) == _key(right)
    if is_power or is_square:
        is_plain = not isinstance(left, Column) or left.text.isidentifier()
        base = left.text if is_plain else f"`{left.text}`"
        exponent = right.text if is_power else "2"
        raise ValueError(
            f"In a formula, {node.text} is just {base}. For the power, write I({base}**{exponent})."
        )
