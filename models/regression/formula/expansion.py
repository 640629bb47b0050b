"""From a formula's operators to a list of terms, and the coding that gives them full rank."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .tree import MAX_TERMS, Budget, Column, Cost, Dot, Name, Node, Number, Product, Sum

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


def expand(side: Node, dot_columns: Sequence[str], budget: Budget) -> list[Interaction]:
    """List the terms, from the lowest order."""
    expansion = _Expansion(dot_columns, budget)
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
    """Multiplies out one side of a formula, and remembers the node of each key."""

    def __init__(self, dot_columns: Sequence[str], budget: Budget) -> None:
        self.dot_columns = dot_columns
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
        leaves = [Column(name) for name in self.dot_columns] if isinstance(node, Dot) else [node]
        self.budget.spend(Cost.PRODUCT, len(leaves))
        return _ordered((self._note(leaf),) for leaf in leaves)

    def interaction(self, keys: Keys) -> Interaction:
        nodes = [self.nodes[key] for key in keys]
        numbers = [node.text for node in nodes if isinstance(node, Number)]
        if "0" in numbers or (len(nodes) == 1 and numbers not in ([], ["1"])):
            raise ValueError(
                f"The formula cannot be read: the number {numbers[0]} is not a term. Write 0 "
                "or 1 for the intercept, and arithmetic in I(...)."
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


class Coded(NamedTuple):
    variable: Node
    reduced: bool
    """True if it omits the level that the intercept or a lower term represents."""


class Piece(NamedTuple):
    """Columns of the matrix: all products of one column from each variable."""

    variables: tuple[Coded, ...]
    multiplier: float


def code_terms(
    terms: list[Interaction], spanning: Collection[Node], budget: Budget
) -> list[tuple[Interaction, Piece]]:
    """Choose which factors of each term lose a level, by patsy's and formulaic's rule.

    A factor with all its levels spans the same space as the intercept and the reduced factor. So a
    term spans one piece for each subset of its factors. It keeps the pieces that no earlier term
    has, and joins them again where it can. The columns of a `spanning` variable sum to the
    intercept.
    """
    spanned: set[frozenset[Coded]] = set()
    found = []
    for term in terms:
        variables, multiplier = term
        choices = [
            (Coded(one, reduced=True), None) if one in spanning else (Coded(one, reduced=False),)
            for one in variables
        ]
        count = math.prod(map(len, choices))
        budget.spend(Cost.PRODUCT, len(variables) * count)
        subsets = (tuple(filter(None, choice)) for choice in itertools.product(*choices))
        new = [Piece(subset, multiplier) for subset in subsets if frozenset(subset) not in spanned]
        spanned.update(frozenset(piece.variables) for piece in new)
        found += [(term, piece) for piece in _joined(new, budget)]
    return found


def _joined(parts: Iterable[Piece], budget: Budget) -> list[Piece]:
    """Join pieces, from the smallest, until no two can be joined."""
    done: list[Piece] = []
    for piece in sorted(parts, key=lambda piece: len(piece.variables)):
        budget.spend(Cost.PRODUCT, 1 + len(done) // 4)
        for other in done:
            if (joined := _join(piece, other)) is not None:
                done.remove(other)
                done = _joined([*done, joined], budget)
                break
        else:
            done.append(piece)
    return done


def _join(larger: Piece, smaller: Piece) -> Piece | None:
    """Join two pieces into a full factor, if they differ only by that reduced factor."""
    if len(larger.variables) != len(smaller.variables) + 1:
        return None
    extra, *more = set(larger.variables).difference(smaller.variables)
    if more or not extra.reduced:
        return None
    full = Coded(extra.variable, reduced=False)
    variables = tuple(full if one == extra else one for one in larger.variables)
    # formulaic multiplies the two multipliers, and saved coefficients are on that scale.
    return Piece(variables, larger.multiplier * smaller.multiplier)
