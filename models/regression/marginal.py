"""The log posterior of the parameters, with the random effects integrated out.

For given parameters, Newton's method finds the effects' mode, and Laplace's approximation
subtracts half the log determinant of the Hessian there, as glmmTMB does. `docs/laplace.md`
derives the gradient, with the names that are used here.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import interpolate, special

from .likelihood import ByPredictor, Likelihood, Predictors, SharedOrder
from .matrices import Curvature, LinearPart, Loadings, RandomDesign
from .model import Designs, Model
from .priors import Layout

_MEAN = 0
"""The index of the mean's predictor along an axis of predictors."""
_STEP = 2e-3
"""A third difference errs by step² through truncation, and by 1e-16 / step³ through rounding. At
this step both are about 1e-6, even for a log probability that has lost two digits."""
_NUMBERS_AT_ONCE = 2**15
"""A small table is evaluated at all points in one call, which saves Python's overhead. Arrays of
this size still fit in the processor's cache."""

_INSIDE = 1e-3
"""The unconstrained values of the first and last order are infinite. A search starts this far
inside, as a fraction of log max_order, which is less than half a percent of the order."""

SAFE_GAIN = 1e-4
"""A Newton step s with gradient·s below this is a hundredth of an sd long. It is taken without a
check, since rounding may hide so small a gain in a sum over many rows."""
_CONVERGED_GAIN = 1e-12
"""The effects are then within 1e-6 sds of their mode. The determinant errs by as much, so this
keeps the error far below the differences of gradients that give the standard errors."""
_MAX_STEPS = 50
"""Newton's method needs fewer than ten. This only ends a search at absurd trial parameters."""
_FACTOR_STEP = 1e-5
"""The cube root of the rounding error, which is the best step for a central difference."""


class Derivatives(NamedTuple):
    """The rows' weighted log probabilities and their derivatives, with the rows on the last axis.

    The mean's predictor comes first among the predictors. It alone has random effects.
    """

    value: np.ndarray
    first: np.ndarray
    """The first derivatives, of shape (predictors, rows)."""
    second: np.ndarray
    """The second derivatives, of shape (predictors, predictors, rows)."""
    third: np.ndarray
    """The derivatives of `hessian` in each predictor, of shape (predictors, rows)."""

    @property
    def gradient(self) -> np.ndarray:
        """The first derivative in the mean's predictor."""
        return self.first[_MEAN]

    @property
    def cross_derivatives(self) -> np.ndarray:
        """The derivatives of `gradient` in each predictor, of shape (predictors, rows)."""
        return self.second[_MEAN]

    @property
    def hessian(self) -> np.ndarray:
        """The second derivative in the mean's predictor."""
        return self.second[_MEAN, _MEAN]


class _Stencil:
    """The log probabilities at points around the predictors, given in steps along each of them."""

    def __init__(self, likelihood: Likelihood, predictors: Predictors, unit: float) -> None:
        self.axes = np.eye(len(predictors), dtype=int)
        self.centre = np.zeros(len(predictors), dtype=int)
        self.steps = np.full(len(predictors), _STEP)
        self.steps[_MEAN] *= unit

        points = np.array(list(self._points()))
        numbers = len(points) * len(predictors.mean)
        calls = min(len(points), numbers // _NUMBERS_AT_ONCE + 1)
        self._log_probs: dict[tuple[int, ...], np.ndarray] = {}
        for batch in np.array_split(points, calls):
            shifts = batch * self.steps
            shifted = ByPredictor.of(x + shifts[:, i, None] for i, x in enumerate(predictors))
            log_probs = likelihood.log_prob(shifted)
            self._log_probs.update(zip(map(tuple, batch), log_probs, strict=True))

    def _points(self) -> Iterator[np.ndarray]:
        """Yield every point that `first`, `second` and `third` need."""
        yield self.centre
        for axis in (*self.axes, 2 * self.axes[_MEAN]):
            yield from (axis, -axis)
        for one, other in itertools.combinations(self.axes, 2):
            yield from (one + other, one - other, other - one, -one - other)

    def log_prob(self, point: np.ndarray) -> np.ndarray:
        return self._log_probs[tuple(point)]

    def first(self, i: int, around: np.ndarray) -> np.ndarray:
        rise = self.log_prob(around + self.axes[i]) - self.log_prob(around - self.axes[i])
        return rise / (2 * self.steps[i])

    def second(self, i: int, j: int, around: np.ndarray) -> np.ndarray:
        if i == j:
            sides = self.log_prob(around + self.axes[i]) + self.log_prob(around - self.axes[i])
            return (sides - 2 * self.log_prob(around)) / self.steps[i] ** 2
        rise = self.first(i, around + self.axes[j]) - self.first(i, around - self.axes[j])
        return rise / (2 * self.steps[j])

    def third(self, i: int) -> np.ndarray:
        rise = self.second(_MEAN, _MEAN, self.axes[i]) - self.second(_MEAN, _MEAN, -self.axes[i])
        return rise / (2 * self.steps[i])


def _differentiate(likelihood: Likelihood, predictors: Predictors, unit: float) -> Derivatives:
    """Differentiate each row's log probability in its predictors, by central differences.

    A row has only a few predictors, so a handful of evaluations for all rows at once replace
    automatic differentiation. `unit` is the natural scale of the mean's predictor.
    """
    stencil = _Stencil(likelihood, predictors, unit)
    centre = stencil.centre
    every = range(len(predictors))
    return Derivatives(
        value=stencil.log_prob(centre),
        first=np.array([stencil.first(i, centre) for i in every]),
        second=np.array([[stencil.second(i, j, centre) for j in every] for i in every]),
        third=np.array([stencil.third(i) for i in every]),
    )


@dataclass(frozen=True)
class _OrderPrior:
    """A user's weights for cobin's orders, as a smooth ratio to the default prior, 1/k."""

    log_weights: np.ndarray
    log_ratio: interpolate.CubicSpline
    """It passes through the integer orders, and has the curvature that the method needs."""
    index: int
    """The order's index in the vector of parameters."""

    @classmethod
    def of(cls, log_weights: np.ndarray | None, layout: Layout) -> Self | None:
        """Return None where the model has no order, or the order has its default prior."""
        if log_weights is None:
            return None
        orders = np.arange(1, len(log_weights) + 1)
        ruled_out = np.isinf(log_weights)
        if ruled_out.any():
            raise ValueError(
                f"The prior of 'order' gives a weight of 0 to the order {orders[ruled_out][0]}. "
                "Laplace's method moves smoothly between the orders, so it needs every weight "
                'above 0. Use method="nuts", or rule out the largest orders with max_order.'
            )
        log_ratios = log_weights + np.log(orders)
        if np.allclose(log_ratios, log_ratios[0]):
            return None
        spline = interpolate.CubicSpline(orders, log_ratios)
        return cls(log_weights, spline, layout.slices["order"].start)

    def log_density(self, unconstrained: float) -> np.ndarray:
        """Return the log ratio, and its first two derivatives in the unconstrained value."""
        span = np.log(len(self.log_weights))
        fraction = special.expit(unconstrained)
        order = np.exp(span * fraction)
        # The derivatives of log order, and of the order, in the unconstrained value.
        log_speed = span * fraction * (1 - fraction)
        speed = order * log_speed
        acceleration = speed * (log_speed + 1 - 2 * fraction)
        value, first, second = (self.log_ratio(order, derivative) for derivative in range(3))
        return np.array([value, first * speed, second * speed**2 + first * acceleration])

    def best_integer_order(self, likelihood: Likelihood, predictors: Predictors) -> float:
        """Find the unconstrained value of the most probable order, given the other predictors."""
        log_probs = SharedOrder.of(likelihood, self.log_weights).log_probs(predictors)
        fraction = np.log(1 + log_probs.argmax()) / np.log(len(self.log_weights))
        return float(special.logit(fraction.clip(_INSIDE, 1 - _INSIDE)))


class _Prior(NamedTuple):
    """The log prior up to a constant. Each array has a number for each parameter."""

    value: np.ndarray
    first: np.ndarray
    second: np.ndarray


class _Inner(NamedTuple):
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
    """The value, the gradient and the effects' mode, at one vector of unconstrained parameters."""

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
    """Solve for the adjoint λ, given each row's derivative of the log determinant."""
    return curvature.solve(curvature.loadings.transposed_times(direct[_MEAN]))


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
        self.layout = Layout([s for s in model.sites if s.name not in self.effects.slices])
        self.parts = paired.map(lambda terms: LinearPart.of(terms, self.layout))
        self.linear_indices = np.concatenate([part.indices for part in self.parts])
        self.scale_indices = np.setdiff1d(np.arange(self.layout.size), self.linear_indices)
        self.order_prior = _OrderPrior.of(model.order_prior, self.layout)
        # These sites have no maximum of the likelihood, so they keep their priors.
        self._has_prior = np.full(self.layout.size, not flat)
        for name in unbounded:
            self._has_prior[self.layout.slices[name]] = True

    def prior(self, vector: np.ndarray) -> _Prior:
        if not self._has_prior.any():
            return _Prior(*np.zeros((3, len(vector))))
        table = self.layout.log_prior(vector)
        if (order := self.order_prior) is not None:
            table[:, order.index] += order.log_density(vector[order.index])
        return _Prior(*np.where(self._has_prior, table, 0))

    def predictors(self, vector: np.ndarray) -> Predictors:
        """Compute the predictors with every random effect at 0."""
        return self.parts.map(lambda part: part.at(vector))

    def value_without_effects(self, vector: np.ndarray) -> float:
        log_probs = self.likelihood.log_prob(self.predictors(vector))
        return float(log_probs.sum() + self.prior(vector).value.sum())

    def without_effects(self, vector: np.ndarray) -> Point:
        """Compute the value and the gradient with every random effect at 0."""
        derivatives = _differentiate(self.likelihood, self.predictors(vector), self.unit)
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
        indices = [part.indices for part in self.parts]
        information = -np.diag(self.prior(point.vector).second)
        for i, j in np.ndindex(second.shape[:2]):
            block = np.ix_(indices[i], indices[j])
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

    def _inner(self, vector: np.ndarray, guess: np.ndarray) -> _Inner:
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
        for _ in range(_MAX_STEPS):
            derivatives = _differentiate(self.likelihood, predictors(effects), self.unit)
            try:
                curvature = Curvature.of(loadings, -derivatives.hessian)
            except np.linalg.LinAlgError:  # an outlier's log density may be convex
                curvature = Curvature.of(loadings, np.abs(derivatives.hessian))
            gradient = loadings.transposed_times(derivatives.gradient) - effects
            step = curvature.solve(gradient)
            if not _CONVERGED_GAIN < gradient @ step < np.inf:
                break
            reached = derivatives.value.sum() - effects @ effects / 2
            while gradient @ step > SAFE_GAIN and not joint(effects + step) > reached:
                step /= 2
            effects = effects + step
        return _Inner(effects, derivatives, curvature)

    def _gradient(self, vector: np.ndarray, inner: _Inner) -> np.ndarray:
        """Differentiate the log likelihood, including the log determinant."""
        effects, derivatives, curvature = inner
        loadings = curvature.loadings
        solved = curvature.solve_rows()
        leverage = solved.row_products(loadings)

        # A predictor changes its row's Hessian directly, and every row's by moving the mode.
        direct = leverage * derivatives.third / 2
        adjoint = _adjoint(curvature, direct)
        through_mode = loadings.times(adjoint) * derivatives.cross_derivatives
        gradients = derivatives.first + direct + through_mode
        gradient = self._pull_back(gradients)

        for index in self.scale_indices:
            change = self._change_of_loadings(vector, index)
            by_predictor = gradients[_MEAN] @ change.times(effects)
            by_mode = derivatives.gradient @ change.times(adjoint)
            by_determinant = derivatives.hessian @ solved.row_products(change)
            gradient[index] = by_predictor + by_mode + by_determinant
        return gradient

    def _change_of_loadings(self, vector: np.ndarray, index: int) -> Loadings:
        """Differentiate the small factors alone, since the loadings are linear in them."""
        step = np.zeros_like(vector)
        step[index] = _FACTOR_STEP
        factors = self._factors(np.array([vector + step, vector - step]))
        changes = [(above - below) / (2 * _FACTOR_STEP) for above, below in factors]
        return self.design.loadings(changes)

    def _pull_back(self, gradients: np.ndarray) -> np.ndarray:
        """Turn each row's derivative in each predictor into the gradient in the parameters."""
        gradient = np.zeros(self.layout.size)
        for part, of_rows in zip(self.parts, gradients, strict=True):
            gradient[part.indices] = part.pull_back(of_rows)
        return gradient
