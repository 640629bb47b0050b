"""H = I + AᵀWA, the curvature of the log joint density in the standardised random effects.

The largest grouping gives H a block for each level, which is inverted on its own. All other effects
are dense, and go through its Schur complement. So the cost is linear in the rows and in that
grouping's levels.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse


class Loadings(NamedTuple):
    """A: the change of each row's predictor with each effect."""

    codes: np.ndarray
    """Each row's block."""
    blocks: int
    own: np.ndarray
    """(rows, size): on the effects of that block."""
    dense: np.ndarray
    """(rows, others): on the other effects, which follow the blocks' in a vector."""

    def by_block(self, x: np.ndarray) -> np.ndarray:
        """Sums over each block's rows, for x of shape (rows, …)."""
        rows = np.arange(len(x))
        members = sparse.csc_array(
            (np.ones(len(x)), self.codes, np.r_[rows, len(x)]), (self.blocks, len(x))
        )
        return (members @ x.reshape(len(x), -1)).reshape(self.blocks, *x.shape[1:])

    def split(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = self.blocks * self.own.shape[1]
        in_blocks = effects[:count].reshape(self.blocks, self.own.shape[1], *effects.shape[1:])
        return in_blocks, effects[count:]

    def times(self, effects: np.ndarray) -> np.ndarray:
        blocks, others = self.split(effects)
        return (self.own * blocks[self.codes]).sum(axis=1) + self.dense @ others

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self.by_block(self.own * x[:, None]).ravel(), x @ self.dense])


class Curvature:
    """Raises `LinAlgError` where H is not positive definite."""

    def __init__(self, a: Loadings, weights: np.ndarray) -> None:
        self.a, weighted = a, a.own * weights[:, None]
        diagonal = np.eye(a.own.shape[1]) + a.by_block(weighted[:, :, None] * a.own[:, None, :])
        roots = np.linalg.cholesky(diagonal)
        self.inverse_roots = np.linalg.inv(roots)
        self.inverses = self.inverse_roots.swapaxes(1, 2) @ self.inverse_roots
        cross = a.by_block(weighted[:, :, None] * a.dense[:, None, :])
        self.solved = self.inverses @ cross
        schur = np.eye(a.dense.shape[1]) + (a.dense.T * weights) @ a.dense
        self.root = np.linalg.cholesky(schur - np.tensordot(cross, self.solved, ((0, 1), (0, 1))))
        pivots = np.diagonal(roots, axis1=1, axis2=2), np.diagonal(self.root)
        self.log_determinant = 2 * sum(np.log(part).sum() for part in pivots)

    def _solve_schur(self, x: np.ndarray) -> np.ndarray:
        return linalg.cho_solve((self.root, True), x, check_finite=False) if len(x) else x

    def solve(self, vector: np.ndarray) -> np.ndarray:
        blocks, others = self.a.split(vector)
        others = self._solve_schur(others - np.tensordot(blocks, self.solved, 2))
        blocks = (self.inverses @ blocks[..., None])[..., 0] - self.solved @ others
        return np.concatenate([blocks.ravel(), others])

    def solve_rows(self) -> Loadings:
        """For each row a of A, the entries of H⁻¹a at the effects that the row loads on."""
        a, solved = self.a, self.solved[self.a.codes]
        others = self._solve_schur((a.dense - np.einsum("rs,rso->ro", a.own, solved)).T).T
        own = np.einsum("rst,rt->rs", self.inverses[a.codes], a.own)
        return a._replace(own=own - np.einsum("rso,ro->rs", solved, others), dense=others)

    def colour(self, noise: np.ndarray) -> np.ndarray:
        """From standard normal columns to columns with the covariance H⁻¹."""
        blocks, others = self.a.split(noise)
        if len(others):
            others = linalg.solve_triangular(self.root.T, others, check_finite=False)
        blocks = self.inverse_roots.swapaxes(1, 2) @ blocks - self.solved @ others
        return np.concatenate([blocks.reshape(-1, noise.shape[1]), others])
