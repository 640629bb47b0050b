"""H = I + AᵀWA, the curvature of the log joint density in the standardised random effects.

With the largest grouping's effects first, H = [[D, C], [Cᵀ, E]], where D has a small block for each
level. Each block is inverted on its own, and the other effects go through the Schur complement
S = E − CᵀD⁻¹C. So the cost is linear in the rows and in that grouping's levels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from .design import Loadings


@dataclass(frozen=True)
class Curvature:
    """H in factored form."""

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

    def colour(self, noise: np.ndarray) -> np.ndarray:
        """Turn standard normal columns into columns with the covariance H⁻¹."""
        blocks, others = self.loadings.split(noise)
        if len(others):
            others = linalg.solve_triangular(self.schur_root.T, others, check_finite=False)
        blocks = self.block_roots @ blocks - self.coupling @ others
        return np.concatenate([blocks.reshape(-1, noise.shape[1]), others])
