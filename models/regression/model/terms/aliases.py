"""Columns that the data cannot tell from others, and the rows whose predictor then has no value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....support.messages import listing
from ...formula.encoding import Encoding, Factor, Recipe

_COLLINEAR = 1e-9
"""A singular value or a column's residual counts as 0 below this, where columns have length 1."""
_INVOLVED = 1e-6
"""A column with less weight than this in a collinear combination is not named."""
_ROUNDING = 1e-8
"""A row may miss a relation between the columns by this share of its size."""


def _lengths(x: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(x, axis=0)
    return np.where(norms > 0, norms, 1)


def _triangle(x: np.ndarray) -> np.ndarray:
    """Scale the columns to length 1, and keep their angles in at most a row for each column."""
    return np.asarray(np.linalg.qr(x / _lengths(x), "r"))


def check_rank(x: np.ndarray, terms: list[str]) -> None:
    """Refuse a matrix whose columns are collinear, and name their terms."""
    if len(terms) > len(x):
        raise ValueError(f"There are more terms ({len(terms)}) than rows ({len(x)}).")
    _, strengths, directions = np.linalg.svd(_triangle(x))
    involved = (np.abs(directions[strengths < _COLLINEAR]) > _INVOLVED).any(axis=0)
    if involved.any():
        named = np.array(terms)[involved]
        advice = "Remove one."
        if "Intercept" in named and any(name.startswith(("cr(", "cs(", "cc(")) for name in named):
            advice = "A cubic spline holds a constant, unless you give it constraints='center'."
        raise ValueError(
            f"The terms {listing(named)} are collinear or all zero, so the data cannot tell their "
            f"effects apart. {advice}"
        )


@dataclass(frozen=True)
class Aliases:
    """The columns of interactions that are left out, as where a combination of levels has no row.

    In the fit's rows each is a combination of the columns that stay. A new row is estimable if the
    same holds in it.
    """

    left_out: list[Recipe]
    encoding: Encoding
    """Of those columns, and of the others in their combinations."""
    lengths: np.ndarray
    relations: np.ndarray
    """Columns over their `lengths`, times this, are 0 in an estimable row."""

    def estimable(self, table: pd.DataFrame) -> np.ndarray:
        """Mark the rows whose predictor the fit's data determines."""
        x = self.encoding.matrix(table) / self.lengths
        return np.abs(x @ self.relations).max(axis=1) <= _ROUNDING * np.abs(x).sum(axis=1)

    def check(self, table: pd.DataFrame) -> None:
        """Refuse rows that are not estimable."""
        lacking = table.index[~self.estimable(table)]
        if len(lacking):
            terms = listing(dict.fromkeys(recipe.term.text for recipe in self.left_out))
            raise ValueError(
                f"The rows {listing(lacking, 3)} are not estimable: the fit's data lacks their "
                f"combination in {terms}. Leave them out, or fit without that interaction."
            )


def without_aliases(
    encoding: Encoding, x: np.ndarray
) -> tuple[Encoding, np.ndarray, Aliases | None]:
    """Leave out each column of a factor's interaction that the earlier columns give, as R does."""
    factors = {one.node for one in encoding.variables if isinstance(one, Factor)}
    crossed = (recipe.term.variables for recipe in encoding.recipes)
    may_go = np.array([len(nodes) > 1 and not factors.isdisjoint(nodes) for nodes in crossed])
    if not may_go.any():
        return encoding, x, None
    triangle = _triangle(x)
    is_spanned = _spanned_by_earlier(triangle)
    goes = may_go & is_spanned
    kept = encoding.restricted(np.flatnonzero(~goes))
    # A variable that would lose all its columns is one to take out of the formula.
    if not goes.any() or len(kept.variables) < len(encoding.variables):
        return encoding, x, None

    relations = np.zeros((len(goes), goes.sum()))
    relations[goes] = -np.eye(goes.sum())
    relations[~is_spanned] = np.linalg.pinv(triangle[:, ~is_spanned]) @ triangle[:, goes]
    involved = np.flatnonzero(np.abs(relations).max(axis=1) > _COLLINEAR)
    left_out = [encoding.recipes[place] for place in np.flatnonzero(goes)]
    lengths = _lengths(x)[involved]
    aliases = Aliases(left_out, encoding.restricted(involved), lengths, relations[involved])
    return kept, x[:, ~goes], aliases


def _spanned_by_earlier(triangle: np.ndarray) -> np.ndarray:
    """Mark the columns that are combinations of earlier ones, by Gram and Schmidt's method."""
    spanned = np.zeros(triangle.shape[1], bool)
    if np.count_nonzero(np.abs(triangle.diagonal()) > _COLLINEAR) == len(spanned):
        return spanned
    axes = np.zeros((len(spanned), len(triangle)))
    for place, column in enumerate(triangle.T):
        earlier = axes[:place]
        rest = column - (earlier @ column) @ earlier
        rest -= (earlier @ rest) @ earlier  # a second pass takes off the first one's rounding
        length = np.linalg.norm(rest)
        spanned[place] = length <= _COLLINEAR
        if not spanned[place]:
            axes[place] = rest / length
    return spanned
