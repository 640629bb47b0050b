"""The log posterior of the fixed parameters, with the random effects integrated out.

For given parameters, Newton's method finds the effects' mode, and Laplace's approximation
subtracts half the log determinant of the curvature there, as glmmTMB does.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.sites import Layout
from ..model.terms.base import RandomTerm
from .curvature import Curvature, Loadings
from .derivatives import Derivatives, differentiate

MAX_DENSE_EFFECTS, MAX_DENSE_NUMBERS = 5000, 2**27


class Point(NamedTuple):
    value: float
    gradient: np.ndarray
    log_likelihood: float
    derivatives: Derivatives
    effects: np.ndarray
    curvature: Curvature | None


class Marginal:
    def __init__(
        self, model: Model, designs: Designs, likelihood: Likelihood, flat: bool, unit: float
    ) -> None:
        self.likelihood, self.flat, self.unit = likelihood, flat, unit
        pairs = zip(model.predictors[0], designs[0], strict=True)
        bases = [(term, term.basis(rows)) for term, rows in pairs if isinstance(term, RandomTerm)]
        bases.sort(key=lambda pair: -pair[1].shape[1] * sparse.issparse(pair[1]))
        self.random = [term for term, _ in bases]
        self.effects = Layout([term.sites[-1] for term in self.random])
        self.layout = Layout([site for site in model.sites if site.name not in self.effects.places])
        self._set_linear_parts(model, designs)
        self._set_bases([basis for _, basis in bases])
        self._last = np.zeros(self.effects.size)

    def _set_linear_parts(self, model: Model, designs: Designs) -> None:
        """Each predictor is an offset plus a matrix times some of the free coordinates."""
        self.offsets, self.matrices, self.places = [], [], []
        for terms, rows in zip(model.predictors, designs, strict=True):
            linear = [
                pair
                for pair in zip(terms, rows, strict=True)
                if not isinstance(pair[0], RandomTerm)
            ]
            own = Layout([site for term, _ in linear for site in term.sites])
            values = own.values(np.eye(own.size + 1, own.size, -1))
            total = sum(
                (t.value(t.report(values), x) for t, x in linear), np.zeros((own.size + 1, 1))
            )
            self.offsets.append(total[0].copy())
            self.matrices.append(np.subtract(total[1:], total[0], out=total[1:]))
            every = np.arange(self.layout.size)
            self.places.append(
                np.r_[(*(every[self.layout.places[s.name]] for s in own.sites), every[:0])]
            )

    def _set_bases(self, bases: list) -> None:
        rows = len(self.likelihood.weights)
        self._blocked = bool(bases) and sparse.issparse(bases[0])
        self._codes, self._blocks, self._own = np.zeros(rows, int), 1, np.zeros((rows, 0))
        if self._blocked:
            (self._blocks, size), first = self.effects.sites[0].shape, bases[0]
            self._codes, self._own = first.indices[::size] // size, first.data.reshape(rows, size)
        others = sum(basis.shape[1] for basis in bases[self._blocked :])
        if others > MAX_DENSE_EFFECTS or rows * others > MAX_DENSE_NUMBERS:
            raise MemoryError(
                f"Beside its largest grouping the model has {others:,} random effects. Laplace's "
                f"method takes {MAX_DENSE_EFFECTS:,}, and {MAX_DENSE_NUMBERS:,} of rows × effects."
            )
        self._dense = [
            b if isinstance(b, np.ndarray) else b.toarray() for b in bases[self._blocked :]
        ]

    def loadings(self, vector: np.ndarray) -> Loadings:
        values = self.layout.values(vector)
        factors = [term.factor(values) for term in self.random]
        own = self._own @ factors[0][0] if self._blocked else self._own
        dense = [
            np.einsum("rbs,bst->rbt", basis.reshape(len(basis), -1, factor.shape[-1]), factor)
            for basis, factor in zip(self._dense, factors[self._blocked :], strict=True)
        ]
        joined = np.hstack([own[:, :0], *(part.reshape(len(own), -1) for part in dense)])
        return Loadings(self._codes, self._blocks, own, joined)

    def predictors(self, vector: np.ndarray) -> list[np.ndarray]:
        parts = zip(self.offsets, self.matrices, self.places, strict=True)
        return [offset + vector[places] @ matrix for offset, matrix, places in parts]

    def log_prior(self, vector: np.ndarray) -> np.ndarray:
        return self.layout.log_prior(vector) * (not self.flat)

    def pull_back(self, slopes: np.ndarray) -> np.ndarray:
        """From each row's slope in each predictor to the gradient in the free coordinates."""
        gradient = np.zeros(self.layout.size)
        for matrix, places, slope in zip(self.matrices, self.places, slopes, strict=True):
            gradient[places] = matrix @ (slope if matrix.shape[1] > 1 else [slope.sum()])
        return gradient

    def information(self, vector: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Minus the Hessian with the random effects held fixed; exact where there are none."""
        information = -np.diag(self.log_prior(vector)[2])
        wide = [np.broadcast_to(x, (len(x), second.shape[-1])) for x in self.matrices]
        for i, j in np.ndindex(second.shape[:2]):
            block = np.ix_(self.places[i], self.places[j])
            information[block] -= (wide[i] * second[i, j]) @ wide[j].T
        return information

    def value_without_effects(self, vector: np.ndarray) -> float:
        return (
            self.likelihood.log_prob(self.predictors(vector)).sum()
            + self.log_prior(vector)[0].sum()
        )

    def without_effects(self, vector: np.ndarray) -> Point:
        d = differentiate(self.likelihood, self.predictors(vector), self.unit)
        prior = self.log_prior(vector)
        gradient = self.pull_back(d.first) + prior[1]
        return Point(d.value.sum() + prior[0].sum(), gradient, d.value.sum(), d, self._last, None)

    def _mode(
        self, a: Loadings, predictors: list[np.ndarray]
    ) -> tuple[np.ndarray, Derivatives, Curvature]:
        """Of the standardised effects, by Newton's method from the last one."""

        def moved(effects: np.ndarray) -> list[np.ndarray]:
            return [predictors[0] + a.times(effects), *predictors[1:]]

        def joint(effects: np.ndarray) -> float:
            return self.likelihood.log_prob(moved(effects)).sum() - effects @ effects / 2

        effects = max(
            self._last, 0 * self._last, key=lambda x: np.nan_to_num(joint(x), nan=-np.inf)
        )
        for _ in range(50):
            d = differentiate(self.likelihood, moved(effects), self.unit)
            try:
                curvature = Curvature(a, -d.second[0, 0])
            except np.linalg.LinAlgError:  # an outlier's score may be convex
                curvature = Curvature(a, np.abs(d.second[0, 0]))
            gradient = a.transposed_times(d.first[0]) - effects
            step, reached = curvature.solve(gradient), d.value.sum() - effects @ effects / 2
            if not gradient @ step > 1e-12:
                break
            while gradient @ step > 1e-4 and not joint(effects + step) > reached:
                step /= 2
            effects = effects + step
        return effects, d, curvature

    def at(self, vector: np.ndarray) -> Point:
        if not self.random:
            return self.without_effects(vector)
        a, prior = self.loadings(vector), self.log_prior(vector)
        effects, d, curvature = self._mode(a, self.predictors(vector))
        log_likelihood = d.value.sum() - (effects @ effects + curvature.log_determinant) / 2
        self._last = effects if np.isfinite(log_likelihood) else self._last

        # The determinant changes with each row's curvature: directly, and as the mode moves.
        solved = curvature.solve_rows()
        leverage = (solved.own * a.own).sum(axis=1) + (solved.dense * a.dense).sum(axis=1)
        adjoint = curvature.solve(a.transposed_times(leverage * d.third[0] / 2))
        slopes = d.first + a.times(adjoint) * d.second[0] + leverage * d.third / 2
        gradient = self.pull_back(slopes) + prior[1]
        for place in np.setdiff1d(np.arange(len(vector)), np.concatenate(self.places)):
            further = self.loadings(vector + 1e-7 * np.eye(1, len(vector), place)[0])
            change = a._replace(
                own=(further.own - a.own) / 1e-7, dense=(further.dense - a.dense) / 1e-7
            )
            overlap = (solved.own * change.own).sum(axis=1) + (solved.dense * change.dense).sum(
                axis=1
            )
            gradient[place] += slopes[0] @ change.times(effects) + d.first[0] @ change.times(
                adjoint
            )
            gradient[place] += d.second[0, 0] @ overlap
        return Point(
            log_likelihood + prior[0].sum(), gradient, log_likelihood, d, effects, curvature
        )
