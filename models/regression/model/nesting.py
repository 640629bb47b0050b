"""Whether one model is another with some parameters held, judged by designs and not by names."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .ends import Ordered
from .specification import Built
from .terms.base import RandomTerm, Term
from .terms.fixed import Constant, Fixed
from .terms.gaussian_process import GaussianProcess
from .terms.group import Group
from .terms.offset import Offset

_ROUNDING = 1e-7
"""What a projection may leave of a column, as a share of its spread."""
_UNCENTRED_ROUNDING = 1e-12
"""The same as a share of its size, which for a constant is all that there is."""


def check_same_rows(one: Built, other: Built) -> None:
    def observed(built: Built) -> np.ndarray:
        return np.c_[built.response.y, built.response.weights, *built.response.edges()]

    if len(one.table) != len(other.table):
        raise ValueError(
            f"The fits have {len(one.table):,} and {len(other.table):,} rows. Fit both to the same "
            "rows: drop those with a missing value beforehand."
        )
    if not np.array_equal(observed(one), observed(other)):
        raise ValueError("The fits must have the same response, weights and rounding, row for row.")


def why_not_nested(smaller: Built, larger: Built) -> str | None:
    """For fits of the same rows: what the smaller model has, and the larger cannot give."""
    own, other = smaller.model.law, larger.model.law
    if (own.family.name, own.family.link) != (other.family.name, other.family.link):
        return "another family or link"
    if own.family.name.endswith("cobin") and own.family.max_order != other.family.max_order:
        return "another max_order"
    is_ordered = (isinstance(law.ends, Ordered) for law in (own, other))
    if own.ends.labels != other.ends.labels or len(set(is_ordered)) > 1:
        return "other masses at the ends"
    for place in range(len(smaller.model.predictors)):
        mine, theirs = (_terms(built, place) for built in (smaller, larger))
        if lacking := _lacking_column(mine, theirs, len(smaller.table)):
            return lacking
    return _lacking_random_term(_terms(smaller, 0), _terms(larger, 0))


Terms = list[tuple[Term, Any]]
"""Each with its design."""


def _terms(built: Built, predictor: int) -> Terms:
    return list(zip(built.model.predictors[predictor], built.designs[predictor], strict=True))


def _outside(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """For each column, whether it is no combination of the basis's."""
    axes, _ = np.linalg.qr(basis)
    rest = np.linalg.norm(columns - axes @ (axes.T @ columns), axis=0)
    spread, size = (np.linalg.norm(x, axis=0) for x in (columns - columns.mean(axis=0), columns))
    return rest > _ROUNDING * spread + _UNCENTRED_ROUNDING * size


def _lacking_column(mine: Terms, theirs: Terms, rows: int) -> str | None:
    def fixed(terms: Terms) -> np.ndarray:
        designs = (x for term, x in terms if isinstance(term, Fixed))
        is_constant = any(isinstance(term, Constant) for term, _ in terms)
        return next(designs, np.ones((rows, int(is_constant))))

    def offset(terms: Terms) -> np.ndarray:
        return sum((x for term, x in terms if isinstance(term, Offset)), np.zeros((rows, 1)))

    if (outside := _outside(fixed(mine), fixed(theirs))).any():
        encoding = mine[0][0].encoding
        return f"the term {encoding.names[outside.argmax()] if encoding else 'Intercept'!r}"
    return "another offset" if _outside(offset(mine) - offset(theirs), fixed(theirs))[0] else None


class _Block(NamedTuple):
    """Random effects that may be correlated with each other, and with no others."""

    name: str
    groups: np.ndarray
    """Numbered in the order in which they come, so that their labels do not matter."""
    x: np.ndarray

    def holds(self, other: "_Block") -> bool:
        return np.array_equal(self.groups, other.groups) and not _outside(other.x, self.x).any()


def _blocks(terms: Terms) -> Iterator[_Block]:
    for term, design in terms:
        if isinstance(term, Group):
            x, codes = design
            parts = [x] if term.covariance.correlation else np.split(x, x.shape[1], axis=1)
            yield from (_Block(term.grouping.name, pd.factorize(codes)[0], one) for one in parts)


def _lacking_random_term(mine: Terms, theirs: Terms) -> str | None:
    available = list(_blocks(theirs))
    for block in _blocks(mine):
        if not any(other.holds(block) for other in available):
            return f"other random effects of {block.name!r}"
    for term, design in mine:
        if isinstance(term, RandomTerm) and not isinstance(term, Group):
            same_kind = (x for other, x in theirs if _kind(other) == _kind(term))
            if not any(np.array_equal(x, design) for x in same_kind):
                return f"another {term.function} term"
    return None


def _kind(term: Term) -> tuple[type, float | None]:
    return type(term), term.smoothness if isinstance(term, GaussianProcess) else None
