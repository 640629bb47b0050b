"""Whether one model is another with some parameters held, judged by designs and not by names."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .ends import Ordered
from .families.cobin import Cobin
from .families.micobin import Micobin
from .model import TermsWithDesigns
from .specification import Built
from .terms.base import GroupDesign, RandomTerm, Term, as_matrix
from .terms.fixed import Constant, Fixed
from .terms.gaussian_process import GaussianProcess
from .terms.group import Group
from .terms.offset import Offset

_ROUNDING = 1e-7
"""What a projection may leave of a column, as a share of its spread."""
_UNCENTRED_ROUNDING = 1e-12
"""The same as a share of its size, which for a constant is all that there is."""


def check_same_rows(one: Built, other: Built) -> None:
    """Refuse fits whose likelihoods are of different observations."""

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
    """Name what the smaller model has and the larger cannot give, for fits of the same rows."""
    own, other = smaller.model.law, larger.model.law
    if (type(own.family), own.family.link) != (type(other.family), other.family.link):
        return "another family or link"
    if isinstance(own.family, Cobin | Micobin) and own.family.max_order != other.family.max_order:
        return "another max_order"
    only_one_is_ordered = isinstance(own.ends, Ordered) != isinstance(other.ends, Ordered)
    if own.ends.with_mass != other.ends.with_mass or only_one_is_ordered:
        return "other masses at the ends"
    of_smaller = smaller.model.paired(smaller.designs)
    of_larger = larger.model.paired(larger.designs)
    for mine, theirs in zip(of_smaller, of_larger, strict=True):
        if lacking := _lacking_column(mine, theirs, len(smaller.table)):
            return lacking
    # The larger model's coefficients may make up for a difference in the offsets.
    _, basis = _fixed_columns(of_larger.mean, len(larger.table))
    if _outside((total_offset(smaller) - total_offset(larger))[:, None], basis).any():
        return "another offset"
    return lacking_random_term(smaller, larger)


def _outside(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Mark each column that is no combination of the basis's."""
    axes, _ = np.linalg.qr(basis)
    rest = np.linalg.norm(columns - axes @ (axes.T @ columns), axis=0)
    spread = np.linalg.norm(columns - columns.mean(axis=0), axis=0)
    size = np.linalg.norm(columns, axis=0)
    return rest > _ROUNDING * spread + _UNCENTRED_ROUNDING * size


def _fixed_columns(terms: TermsWithDesigns, rows: int) -> tuple[list[str], np.ndarray]:
    """Return a predictor's names and columns. A constant counts as an intercept."""
    for term, design in terms:
        if isinstance(term, Fixed):
            return term.encoding.names, as_matrix(design)
        if isinstance(term, Constant):
            return ["Intercept"], np.ones((rows, 1))
    return [], np.ones((rows, 0))


def total_offset(built: Built) -> np.ndarray:
    terms = built.model.paired(built.designs).mean
    offsets = (as_matrix(design)[:, 0] for term, design in terms if isinstance(term, Offset))
    return sum(offsets, np.zeros(len(built.table)))


def _lacking_column(mine: TermsWithDesigns, theirs: TermsWithDesigns, rows: int) -> str | None:
    names, columns = _fixed_columns(mine, rows)
    _, basis = _fixed_columns(theirs, rows)
    outside = _outside(columns, basis)
    return f"the term {names[outside.argmax()]!r}" if outside.any() else None


class _Block(NamedTuple):
    """Random effects that may be correlated with each other, and with no others."""

    name: str
    groups: np.ndarray
    """Each row's group, numbered by first appearance, so that the labels do not matter."""
    x: np.ndarray

    def holds(self, other: "_Block") -> bool:
        return np.array_equal(self.groups, other.groups) and not _outside(other.x, self.x).any()


def _blocks(terms: TermsWithDesigns) -> Iterator[_Block]:
    for term, design in terms:
        if isinstance(term, Group) and isinstance(design, GroupDesign):
            x = design.x
            groups, _ = pd.factorize(design.codes)
            parts = [x] if term.covariance.correlation else np.split(x, x.shape[1], axis=1)
            yield from (_Block(term.grouping.name, groups, one) for one in parts)


def lacking_random_term(one: Built, other: Built) -> str | None:
    """Name a random term of one model that the other cannot give."""
    mine, theirs = (built.model.paired(built.designs).mean for built in (one, other))
    available = list(_blocks(theirs))
    for block in _blocks(mine):
        if not any(larger.holds(block) for larger in available):
            return f"other random effects of {block.name!r}"
    for term, design in mine:
        if isinstance(term, RandomTerm) and not isinstance(term, Group):
            same_kind = (x for their, x in theirs if _kind(their) == _kind(term))
            if not any(np.array_equal(np.asarray(x), np.asarray(design)) for x in same_kind):
                return f"another {term.function} term"
    return None


def _kind(term: Term) -> tuple[type, float | None]:
    smoothness = term.smoothness if isinstance(term, GaussianProcess) else None
    return type(term), smoothness
