"""Which factors of each term lose a level, so that the matrix has full rank.

A factor with all its levels spans the same as the factor less one level, and the intercept. So a
term spans one piece for each subset of its factors. It keeps the pieces that no earlier term has,
and joins them again where it can. This is patsy's and formulaic's rule, and gives their columns.
"""

import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .expansion import Interaction
from .limits import Budget, Cost
from .tree import Node


class Coded(NamedTuple):
    variable: Node
    reduced: bool
    """It leaves out the level that the intercept, or a lower term, stands for."""


class Piece(NamedTuple):
    """Columns of the matrix: all products of one column from each variable."""

    variables: tuple[Coded, ...]
    multiplier: float


def pieces(
    terms: list[Interaction], spanning: Collection[Node], budget: Budget
) -> list[tuple[Interaction, Piece]]:
    """Code the terms in turn. The `spanning` variables have columns that sum to the intercept."""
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
    """Join two pieces into a full factor, if the larger has just that reduced factor more."""
    if len(larger.variables) != len(smaller.variables) + 1:
        return None
    extra, *more = set(larger.variables).difference(smaller.variables)
    if more or not extra.reduced:
        return None
    full = Coded(extra.variable, reduced=False)
    variables = tuple(full if one == extra else one for one in larger.variables)
    # formulaic multiplies the two multipliers, and saved coefficients are on that scale.
    return Piece(variables, larger.multiplier * smaller.multiplier)
