"""The matrices of Laplace's method: the terms' designs, and the Hessian of the random effects.

`docs/laplace.md` defines the symbols.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from .model import TermsWithDesigns
from .priors import Layout
from .terms import RandomTerm

_MAX_DENSE_EFFECTS = 5000
"""Every Newton step factors a square matrix of this size, which takes about a second."""
_MAX_DENSE_NUMBERS = 2**27
"""The loadings on the dense effects then take a gigabyte."""


class LinearPart(NamedTuple):
    """One predictor without its random terms: an offset, plus a matrix times some parameters.

    Where all rows share the predictor, the axis of the rows has length 1.
    """

    offset: np.ndarray
    matrix: np.ndarray
    """Its shape is (parameters, rows)."""
    indices: np.ndarray
    """The indices of those parameters in the vector of all."""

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
        return self.offset + vector[self.indices] @ self.matrix

    def for_rows(self, count: int) -> np.ndarray:
        """Broadcast the matrix to a column for every row."""
        return np.broadcast_to(self.matrix, (len(self.matrix), count))

    def pull_back(self, gradients: np.ndarray) -> np.ndarray:
        """Turn each row's derivative in the predictor into the gradient in the parameters."""
        is_shared = self.matrix.shape[1] == 1
        return self.matrix @ (gradients.sum(keepdims=True) if is_shared else gradients)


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
        """Split the first axis into the blocks' effects, as (blocks, size), and the others."""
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
        if others > _MAX_DENSE_EFFECTS or rows * others > _MAX_DENSE_NUMBERS:
            raise MemoryError(
                f"Beside its largest grouping the model has {others:,} random effects. Laplace's "
                f"method takes {_MAX_DENSE_EFFECTS:,}, and {_MAX_DENSE_NUMBERS:,} rows × effects."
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


@dataclass(frozen=True)
class Curvature:
    """H = I + AᵀWA, minus the Hessian of the log joint density in the standardised effects.

    With the largest grouping's effects first, H = [[D, C], [Cᵀ, E]], where D has a small block for
    each level. Each block is inverted on its own, and the other effects go through the Schur
    complement S = E − CᵀD⁻¹C. So the cost is linear in the rows and in that grouping's levels.
    """

    loadings: Loadings
    block_roots: np.ndarray
    """For each block, an R with R·Rᵀ = D⁻¹. The shape is (blocks, size, size)."""
    block_inverses: np.ndarray
    """D⁻¹, of the same shape."""
    coupling: np.ndarray
    """D⁻¹C, of shape (blocks, size, others)."""
    schur_root: np.ndarray
    """The lower Cholesky factor of S."""
    log_determinant: float

    @classmethod
    def of(cls, loadings: Loadings, weights: np.ndarray) -> Self:
        """Factor H for W's diagonal. Raise `LinAlgError` where H is not positive definite."""
        own, dense = loadings.own, loadings.dense
        weighted = (own * weights[:, None])[:, :, None]
        blocks = np.eye(own.shape[1]) + loadings.by_block(weighted * own[:, None, :])
        cross = loadings.by_block(weighted * dense[:, None, :])
        corner = np.eye(dense.shape[1]) + (dense.T * weights) @ dense

        lower = np.linalg.cholesky(blocks)
        roots = np.linalg.inv(lower).swapaxes(1, 2)
        inverses = roots @ roots.swapaxes(1, 2)
        coupling = inverses @ cross
        schur = corner - np.tensordot(cross, coupling, axes=((0, 1), (0, 1)))
        schur_root = np.linalg.cholesky(schur)

        # det H = det D · det S, and each is the squared product of its Cholesky factor's diagonal.
        pivots = np.append(np.diagonal(lower, axis1=1, axis2=2), np.diagonal(schur_root))
        return cls(loadings, roots, inverses, coupling, schur_root, 2 * np.log(pivots).sum())

    def _solve_schur(self, x: np.ndarray) -> np.ndarray:
        if not len(x):  # older SciPy refuses an empty matrix
            return x
        return linalg.cho_solve((self.schur_root, True), x, check_finite=False)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Compute H⁻¹·vector."""
        blocks, others = self.loadings.split(vector)
        others = self._solve_schur(others - np.tensordot(blocks, self.coupling, axes=2))
        blocks = np.einsum("bst,bt->bs", self.block_inverses, blocks) - self.coupling @ others
        return np.concatenate([blocks.ravel(), others])

    def solve_rows(self) -> Loadings:
        """Compute H⁻¹a for each row a of A, at only those effects that the row loads on."""
        rows = self.loadings
        coupling = self.coupling[rows.codes]
        reduced = rows.dense - np.einsum("rs,rso->ro", rows.own, coupling)
        others = self._solve_schur(reduced.T).T
        own = np.einsum("rst,rt->rs", self.block_inverses[rows.codes], rows.own)
        own -= np.einsum("rso,ro->rs", coupling, others)
        return rows._replace(own=own, dense=others)

    def correlate(self, noise: np.ndarray) -> np.ndarray:
        """Turn standard normal columns into columns with the covariance H⁻¹."""
        blocks, others = self.loadings.split(noise)
        if len(others):
            others = linalg.solve_triangular(self.schur_root.T, others, check_finite=False)
        blocks = self.block_roots @ blocks - self.coupling @ others
        return np.concatenate([blocks.reshape(-1, noise.shape[1]), others])
