"""A model's terms as matrices: how parameters and random effects reach each row's predictors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..model.model import TermsWithDesigns
from ..model.sites import Layout
from ..model.terms.base import RandomTerm

MAX_DENSE_EFFECTS = 5000
"""Every Newton step factors a square matrix of this size, which takes about a second."""
MAX_DENSE_NUMBERS = 2**27
"""The loadings on the dense effects then take a gigabyte."""


class LinearPart(NamedTuple):
    """One predictor without its random terms: an offset, plus a matrix times some parameters.

    Where all rows share the predictor, the axis of the rows has length 1.
    """

    offset: np.ndarray
    matrix: np.ndarray
    """Its shape is (parameters, rows)."""
    places: np.ndarray
    """Where those parameters stand in the vector of all."""

    @classmethod
    def of(cls, pairs: TermsWithDesigns, layout: Layout) -> Self:
        """Read the matrix off the terms' values at 0 and at each unit vector."""
        linear = [(term, design) for term, design in pairs if not isinstance(term, RandomTerm)]
        own = Layout([site for term, _ in linear for site in term.sites])
        probes = own.values(np.eye(own.size + 1, own.size, -1))
        total = np.zeros((own.size + 1, 1))
        for term, design in linear:
            total = total + term.value(term.report(probes), design)
        offset = total[0].copy()
        total -= offset
        return cls(offset, total[1:], layout.indices(own.sites))

    def at(self, vector: np.ndarray) -> np.ndarray:
        return self.offset + vector[self.places] @ self.matrix

    def for_rows(self, count: int) -> np.ndarray:
        """Give the matrix a column for every row."""
        return np.broadcast_to(self.matrix, (len(self.matrix), count))

    def pull_back(self, slopes: np.ndarray) -> np.ndarray:
        """Turn each row's derivative in the predictor into the gradient in the parameters."""
        is_shared = self.matrix.shape[1] == 1
        return self.matrix @ (slopes.sum(keepdims=True) if is_shared else slopes)


class Loadings(NamedTuple):
    """A: the change of each row's predictor with each standardised random effect.

    The largest grouping has a block of effects for each level, and a row loads on one block only.
    All other effects are dense. In a vector of effects, the blocks come first.
    """

    members: sparse.csc_array
    """Ones that mark each block's rows, of shape (blocks, rows)."""
    own: np.ndarray
    """The loadings on the row's own block, of shape (rows, size of a block)."""
    dense: np.ndarray
    """The loadings on the other effects, of shape (rows, others)."""

    @property
    def codes(self) -> np.ndarray:
        """Each row's block."""
        return self.members.indices

    def by_block(self, x: np.ndarray) -> np.ndarray:
        """Sum an array of shape (rows, …) over each block's rows."""
        sums = self.members @ x.reshape(len(x), -1)
        return sums.reshape(len(sums), *x.shape[1:])

    def split(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Part the first axis into the blocks' effects, as (blocks, size), and the others."""
        blocks = self.members.shape[0]
        size = self.own.shape[1]
        in_blocks = effects[: blocks * size].reshape(blocks, size, *effects.shape[1:])
        return in_blocks, effects[blocks * size :]

    def times(self, effects: np.ndarray) -> np.ndarray:
        """Compute A·effects."""
        blocks, others = self.split(effects)
        return np.einsum("rs,rs->r", self.own, blocks[self.codes]) + self.dense @ others

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        """Compute Aᵀ·x."""
        blocks = self.by_block(self.own * x[:, None])
        return np.concatenate([blocks.ravel(), x @ self.dense])

    def row_products(self, other: "Loadings") -> np.ndarray:
        """Compute the inner product of each row with the same row of other loadings."""
        own = np.einsum("rs,rs->r", self.own, other.own)
        return own + np.einsum("ro,ro->r", self.dense, other.dense)


class _Basis(NamedTuple):
    term: RandomTerm
    matrix: np.ndarray | sparse.csr_array

    @property
    def sparse_width(self) -> int:
        """The number of a grouping's effects. A dense basis counts as having none."""
        return self.matrix.shape[1] if sparse.issparse(self.matrix) else 0


@dataclass(frozen=True)
class RandomDesign:
    """Z: the random terms' bases. Their loadings are A = Z·F, for the terms' factors F."""

    terms: list[RandomTerm]
    """The largest grouping comes first, if there is any."""
    members: sparse.csc_array
    own: np.ndarray
    """That grouping's covariates. It has no columns where there is no grouping."""
    dense: list[np.ndarray]
    """The basis of each other term."""

    @classmethod
    def of(cls, pairs: TermsWithDesigns, rows: int) -> Self:
        """Collect the random terms' bases. Raise `MemoryError` if too many effects are dense."""
        found = [_Basis(term, term.basis(x)) for term, x in pairs if isinstance(term, RandomTerm)]
        found.sort(key=lambda basis: -basis.sparse_width)
        random = [basis.term for basis in found]
        bases = [basis.matrix for basis in found]

        if bases and not isinstance(bases[0], np.ndarray):
            largest, bases = bases[0], bases[1:]
            blocks, size = random[0].effects_site.shape
            # Each row stores `size` entries, which fill the block of its level.
            codes = largest.indices[::size] // size
            own = largest.data.reshape(rows, size)
        else:  # all rows belong to one block of no effects
            blocks = 1
            codes = np.zeros(rows, int)
            own = np.zeros((rows, 0))
        members = sparse.csc_array((np.ones(rows), codes, np.arange(rows + 1)), (blocks, rows))

        others = sum(basis.shape[1] for basis in bases)
        if others > MAX_DENSE_EFFECTS or rows * others > MAX_DENSE_NUMBERS:
            raise MemoryError(
                f"Beside its largest grouping the model has {others:,} random effects. Laplace's "
                f"method takes {MAX_DENSE_EFFECTS:,}, and {MAX_DENSE_NUMBERS:,} of rows × effects."
            )
        dense = [basis if isinstance(basis, np.ndarray) else basis.toarray() for basis in bases]
        return cls(random, members, own, dense)

    def loadings(self, factors: list[np.ndarray]) -> Loadings:
        """Multiply each term's basis by its factor. The result is linear in the factors."""
        own = self.own
        rows = len(own)
        if own.size:
            (shared,), *factors = factors  # all levels have one factor
            own = own @ shared
        dense = [np.zeros((rows, 0))]
        for basis, factor in zip(self.dense, factors, strict=True):
            by_block = basis.reshape(rows, -1, factor.shape[-1])
            scaled = np.einsum("rbs,bst->rbt", by_block, factor)
            dense.append(scaled.reshape(rows, -1))
        return Loadings(self.members, own, np.hstack(dense))
