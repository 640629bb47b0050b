"""The log posterior of the parameters, with the random effects integrated out.

For given parameters, Newton's method finds the effects' mode, and Laplace's approximation
subtracts half the log determinant of the curvature there, as glmmTMB does. `docs/laplace.md`
derives the gradient, with the names that are used here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..model.likelihood import Likelihood
from ..model.model import Designs, Model
from ..model.predictors import Predictors
from ..model.sites import Layout
from .curvature import Curvature
from .derivatives import MEAN, Derivatives, differentiate
from .design import LinearPart, Loadings, RandomDesign
from .order_prior import OrderPrior

SAFE_GAIN = 1e-4
"""A Newton step s with gradient·s below this is a hundredth of an sd long. It is taken without a
check, since rounding may hide so small a gain in a sum over many rows."""
_CONVERGED_GAIN = 1e-12
"""The effects are then within 1e-6 sds of their mode. The determinant errs by as much, so this
keeps the error far below the differences of gradients that give the standard errors."""
_MOST_STEPS = 50
"""Newton's method needs fewer than ten. This only ends a search at absurd trial parameters."""
_FACTOR_STEP = 1e-5
"""The cube root of the rounding error, which is the best step for a central difference."""


class Prior(NamedTuple):
    """The log prior up to a constant. Each array has a number for each parameter."""

    value: np.ndarray
    first: np.ndarray
    second: np.ndarray


class Inner(NamedTuple):
    """The standardised random effects at their mode, for given parameters."""

    effects: np.ndarray
    derivatives: Derivatives
    curvature: Curvature

    @property
    def log_likelihood(self) -> float:
        """Laplace's approximation to the integral over the effects. The powers of 2π cancel."""
        joint = self.derivatives.value.sum() - self.effects @ self.effects / 2
        return float(joint - self.curvature.log_determinant / 2)


class Point(NamedTuple):
    """All that is known at one vector of the parameters' free coordinates."""

    vector: np.ndarray
    value: float
    """The log likelihood plus the log prior."""
    gradient: np.ndarray
    log_likelihood: float
    derivatives: Derivatives
    effects: np.ndarray
    curvature: Curvature | None
    """None where no effects were integrated out."""


def _adjoint(curvature: Curvature, direct: np.ndarray) -> np.ndarray:
    """Solve for the pull of the determinant on the effects, given each row's share of it."""
    return curvature.solve(curvature.loadings.transposed_times(direct[MEAN]))


def mean_of_effects(derivatives: Derivatives, curvature: Curvature, mode: np.ndarray) -> np.ndarray:
    """Move from the standardised effects' mode to their mean, to the first order in their skew."""
    leverage = curvature.solve_rows().row_products(curvature.loadings)
    return mode + _adjoint(curvature, leverage * derivatives.third / 2)


class Marginal:
    """The function that Laplace's method maximises. It holds no state between evaluations.

    Attributes:
        flat: whether the priors are left out, which gives maximum likelihood.
        layout: the parameters, which are all sites but the random effects.
        effects: the standardised random effects.
        linear_places: the parameters that the predictors are linear in.
        scale_places: the other parameters: the random terms' sds, correlations and ranges.
    """

    def __init__(
        self,
        model: Model,
        designs: Designs,
        likelihood: Likelihood,
        flat: bool,
        unit: float,
        unbounded: Sequence[str] = (),
    ) -> None:
        self.likelihood = likelihood
        self.flat = flat
        self.unit = unit
        paired = model.paired(designs)
        self.design = RandomDesign.of(paired.mean, len(likelihood.weights))
        self.random = self.design.terms
        self.effects = Layout([term.effects_site for term in self.random])
        self.layout = Layout([s for s in model.sites if s.name not in self.effects.places])
        self.parts = paired.map(lambda terms: LinearPart.of(terms, self.layout))
        self.linear_places = np.concatenate([part.places for part in self.parts])
        self.scale_places = np.setdiff1d(np.arange(self.layout.size), self.linear_places)
        self.order_prior = OrderPrior.of(model.order_prior, self.layout)
        # These sites have no maximum of the likelihood, so they keep their priors.
        self._has_prior = np.full(self.layout.size, not flat)
        for name in unbounded:
            self._has_prior[self.layout.places[name]] = True

    def prior(self, vector: np.ndarray) -> Prior:
        if not self._has_prior.any():
            return Prior(*np.zeros((3, len(vector))))
        table = self.layout.log_prior(vector)
        if (order := self.order_prior) is not None:
            table[:, order.place] += order.log_density(vector[order.place])
        return Prior(*np.where(self._has_prior, table, 0))

    def predictors(self, vector: np.ndarray) -> Predictors:
        """Compute the predictors with every random effect at 0."""
        return self.parts.map(lambda part: part.at(vector))

    def value_without_effects(self, vector: np.ndarray) -> float:
        scores = self.likelihood.log_prob(self.predictors(vector))
        return float(scores.sum() + self.prior(vector).value.sum())

    def without_effects(self, vector: np.ndarray) -> Point:
        """Compute the value and the gradient with every random effect at 0."""
        derivatives = differentiate(self.likelihood, self.predictors(vector), self.unit)
        log_likelihood = float(derivatives.value.sum())
        prior = self.prior(vector)
        value = log_likelihood + prior.value.sum()
        gradient = self._pull_back(derivatives.first) + prior.first
        effects = np.zeros(self.effects.size)
        return Point(vector, value, gradient, log_likelihood, derivatives, effects, None)

    def information_given_effects(self, point: Point) -> np.ndarray:
        """Compute minus the Hessian with the effects held fixed. It is exact without any."""
        second = point.derivatives.second
        matrices = [part.for_rows(second.shape[-1]) for part in self.parts]
        places = [part.places for part in self.parts]
        information = -np.diag(self.prior(point.vector).second)
        for i, j in np.ndindex(second.shape[:2]):
            block = np.ix_(places[i], places[j])
            information[block] -= (matrices[i] * second[i, j]) @ matrices[j].T
        return information

    def value(self, vector: np.ndarray, guess: np.ndarray) -> float:
        """Compute the value alone, which is −∞ where the parameters are absurd."""
        if not self.random:
            return self.value_without_effects(vector)
        try:
            inner = self._inner(vector, guess)
        except np.linalg.LinAlgError:
            return -np.inf
        return inner.log_likelihood + self.prior(vector).value.sum()

    def at(self, vector: np.ndarray, guess: np.ndarray) -> Point:
        """Compute the value and the gradient. The search for the effects starts at `guess`."""
        if not self.random:
            return self.without_effects(vector)
        inner = self._inner(vector, guess)
        prior = self.prior(vector)
        value = inner.log_likelihood + prior.value.sum()
        gradient = self._gradient(vector, inner) + prior.first
        effects, derivatives, curvature = inner
        return Point(vector, value, gradient, inner.log_likelihood, derivatives, effects, curvature)

    def _factors(self, vector: np.ndarray) -> list[np.ndarray]:
        values = self.layout.values(vector)
        return [term.factor(values) for term in self.random]

    def _inner(self, vector: np.ndarray, guess: np.ndarray) -> Inner:
        """Find the effects' mode by Newton's method."""
        loadings = self.design.loadings(self._factors(vector))
        fixed = self.predictors(vector)

        def predictors(effects: np.ndarray) -> Predictors:
            return fixed.with_mean(fixed.mean + loadings.times(effects))

        def joint(effects: np.ndarray) -> float:
            return self.likelihood.log_prob(predictors(effects)).sum() - effects @ effects / 2

        # After a long trial step of the parameters, the guess may be worse than none.
        zeros = np.zeros_like(guess)
        effects = guess if joint(guess) >= joint(zeros) else zeros
        for _ in range(_MOST_STEPS):
            derivatives = differentiate(self.likelihood, predictors(effects), self.unit)
            try:
                curvature = Curvature.of(loadings, -derivatives.bend)
            except np.linalg.LinAlgError:  # an outlier's score may be convex
                curvature = Curvature.of(loadings, np.abs(derivatives.bend))
            gradient = loadings.transposed_times(derivatives.slope) - effects
            step = curvature.solve(gradient)
            if not _CONVERGED_GAIN < gradient @ step < np.inf:
                break
            reached = derivatives.value.sum() - effects @ effects / 2
            while gradient @ step > SAFE_GAIN and not joint(effects + step) > reached:
                step /= 2
            effects = effects + step
        return Inner(effects, derivatives, curvature)

    def _gradient(self, vector: np.ndarray, inner: Inner) -> np.ndarray:
        """Differentiate the log likelihood, whose determinant moves with each row's bend."""
        effects, derivatives, curvature = inner
        loadings = curvature.loadings
        solved = curvature.solve_rows()
        leverage = solved.row_products(loadings)

        # A predictor changes its row's bend directly, and all rows' bends by moving the mode.
        direct = leverage * derivatives.third / 2
        adjoint = _adjoint(curvature, direct)
        through_mode = loadings.times(adjoint) * derivatives.changes_of_slope
        slopes = derivatives.first + direct + through_mode
        gradient = self._pull_back(slopes)

        for place in self.scale_places:
            change = self._change_of_loadings(vector, place)
            by_predictor = slopes[MEAN] @ change.times(effects)
            by_mode = derivatives.slope @ change.times(adjoint)
            by_determinant = derivatives.bend @ solved.row_products(change)
            gradient[place] = by_predictor + by_mode + by_determinant
        return gradient

    def _change_of_loadings(self, vector: np.ndarray, place: int) -> Loadings:
        """Differentiate the small factors alone, since the loadings are linear in them."""
        step = np.zeros_like(vector)
        step[place] = _FACTOR_STEP
        factors = self._factors(np.array([vector + step, vector - step]))
        changes = [(above - below) / (2 * _FACTOR_STEP) for above, below in factors]
        return self.design.loadings(changes)

    def _pull_back(self, slopes: np.ndarray) -> np.ndarray:
        """Turn each row's slope in each predictor into the gradient in the parameters."""
        gradient = np.zeros(self.layout.size)
        for part, slope in zip(self.parts, slopes, strict=True):
            gradient[part.places] = part.pull_back(slope)
        return gradient
