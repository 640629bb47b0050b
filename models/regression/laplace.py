"""A normal approximation at the posterior's mode, in NumPy and SciPy alone, and its warnings.

A boundary such as a variance of 0 lies at infinity in the unconstrained space, and the likelihood
is flat on the way there, so normal draws would be absurd. A parameter on its boundary is therefore
held there, and one near it is drawn on another scale.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from ..support.messages import listing, progress_bar, warn_of_fit
from .groups import Group
from .marginal import SAFE_GAIN, Marginal, Point, mean_of_effects
from .priors import SD_PRIORS, Values

_MIN_INFORMATION = 1e-6
"""A flat direction counts as having an sd of 1,000, so that it can be inverted."""
_CONVERGED_GAIN = 1e-8
"""Newton's method stops when gradient·step is below this: 1e-4 sds from the mode."""
_MAX_STEPS = 100
"""An interior mode takes about ten. Towards a boundary each step adds 1 to a coordinate."""
_LONGEST_STEP = 3.0
"""The coordinates are logarithms, logits and standardised coefficients. A longer step could reach
the flat region near a boundary, from which no gradient leads back."""
_SCALE_INFORMATION = 20.0
"""A first guess for a log sd. Each well-measured level gives 2, so this stands for ten levels."""
_CONVERGED_GRADIENT = 1e-3
"""BFGS moves in coordinates whose sds are about 1, so it stops about 1e-3 sds from the mode."""
_CURVATURE_STEP = 0.02
"""The step, in sds, of the gradient's differences. It is long enough to drown the gradient's own
error, and so short that the curvature changes by under 1% along it."""


_CHART_STEP = 1e-6
"""The relative step of a central difference. The map varies on the scale of each entry itself."""
_SMALLEST = 1e-6
"""An entry below this takes the step of one of this size, since it may be exactly 0."""

_Report = Callable[[Values], Values]
"""A function from the sites' values to the parameters as users see them."""

_MIN_CURVATURE = 1e-4
"""A direction with less is flat: its sd is over 100, in coordinates whose natural size is 1."""
_FURTHEST = 0.1
"""A point more than this many sds from the mode, by its own gradient, has not converged."""
_REPORT_STEP = 1e-7
"""About the root of the rounding error, which is the best step for a forward difference."""

_EDGE = 20.0
"""The unconstrained value that stands for a boundary. At e⁻²⁰ = 2e-9 a parameter has no visible
effect, and a probability still differs from 1 by far more than rounding."""
_AS_GOOD = 0.005
"""A boundary is the estimate if its log likelihood is within this of the best one found. That is
a tenth of a standard error, and about where the search stops on its way to a boundary."""
_NO_EFFECT = 1e-6
"""A change in the log likelihood below this is within the error of its evaluation."""
_UNDETERMINED = 5.0
"""A log sd whose boundary is `_AS_GOOD` has the information 8 × 0.005, and so this standard error.
Beyond it, the measured curvature is mostly the search's own error."""
_WIDEST = 2 / 3
"""The largest standard error with which a log variance is drawn as it is. With m levels that are
measured exactly it is √(2/m), so from five levels on, a larger one means a variance near 0."""

_REACH = 2.0
"""The density is checked this many sds from the mode, where a normal log density falls by 2."""
_MIN_FALL, _MAX_FALL = 0.8, 5.0
"""These are 2 divided and multiplied by 2.5. Beyond them, that side of an interval is wrong by a
factor of more than √2.5 = 1.6."""
_INSIGNIFICANT_FALL = 1.92
"""A value at which the log likelihood has fallen by less lies within a 95% interval."""
_SURELY_NORMAL = 0.05
"""Over so small an sd of an unconstrained value, the curvature hardly changes."""
_MAX_CHECKS, _MAX_CHECKS_WITH_EFFECTS = 24, 6
"""Only the widest parameters are checked, so that the checks cost less than the fit. With random
effects each check is a search of its own."""

_WITH_PRIORS = "use the default priors"


# The search for the mode


class _Triangle(NamedTuple):
    """The indices of one covariance's parameters, which a chart fills with a factor's entries."""

    sds: np.ndarray
    """These hold the diagonal."""
    correlations: np.ndarray
    """These hold the entries below it, row by row."""


@dataclass(frozen=True)
class CholeskyChart:
    """Coordinates in which a search can pass through a variance of 0.

    As an sd shrinks, the likelihood stops depending on its correlations. A search in log sds can
    then end at 0, though a correlation of the other sign would fit better. Among the entries of a
    Cholesky factor, that is an ordinary point with a gradient. The factor is measured in the sds at
    `origin`, where it is the identity, and the coordinates are its difference from that. Parameters
    outside the `triangles` are only shifted.
    """

    origin: np.ndarray
    triangles: tuple[_Triangle, ...] = ()

    @classmethod
    def through_zero(cls, marginal: Marginal, origin: np.ndarray) -> Self:
        """Chart every correlated term by its factor. Its correlations at `origin` must be 0."""
        triangles = []
        for term in marginal.random:
            if isinstance(term, Group) and term.covariance.correlation is not None:
                *sds, correlations = term.scale_sites
                indices = marginal.layout.indices(sds), marginal.layout.indices([correlations])
                triangles.append(_Triangle(*indices))
        return cls(origin, tuple(triangles))

    def vector(self, shift: np.ndarray) -> np.ndarray:
        """Turn a point of the chart into unconstrained values."""
        vector = self.origin + shift
        for sds, correlations in self.triangles:
            below = np.tril_indices(len(sds), -1)
            factor = np.diag(1 + shift[sds])
            factor[below] = shift[correlations]
            factor *= np.where(np.diag(factor) < 0, -1, 1)  # a column's sign changes no covariance
            # The length of what is left of each row, from each column on.
            lengths = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1))[:, ::-1]
            vector[sds] = self.origin[sds] + np.log(lengths[:, 0])
            # This is the logit of (1 + partial correlation) / 2, in a form that keeps its digits.
            vector[correlations] = 2 * np.arcsinh(factor[below] / lengths[:, 1:][below])
        return vector

    def pull_back(self, shift: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient in the unconstrained values into one in the chart's."""
        pulled = gradient.copy()
        for sds, correlations in self.triangles:
            for index in (*sds, *correlations):
                entry = 1 + shift[index] if index in sds else shift[index]
                step = np.zeros_like(shift)
                step[index] = _CHART_STEP * max(abs(entry), _SMALLEST)
                change = self.vector(shift + step) - self.vector(shift - step)
                pulled[index] = gradient @ change / (2 * step[index])
        return pulled


def _replaced(vector: np.ndarray, index: int, value: float) -> np.ndarray:
    """Copy a vector, with another value at one index."""
    changed = vector.copy()
    changed[index] = value
    return changed


def root_of_inverse(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Compute R with R·Rᵀ = information⁻¹ among the `free` parameters, and 0 for all others.

    R is the symmetric root, which is unique. Eigenvectors alone could change their signs with
    rounding, and seeded draws with them. A convex direction counts as concave.
    """
    block = np.ix_(free, free)
    strengths, directions = np.linalg.eigh(information[block])
    sds = np.maximum(np.abs(strengths), _MIN_INFORMATION) ** -0.5
    root = np.zeros_like(information)
    root[block] = (directions * sds) @ directions.T
    return root


def _newton(marginal: Marginal, start: np.ndarray, free: np.ndarray, progress: bool) -> Point:
    """Find the mode in the `free` parameters, with every random effect at 0."""
    free = np.intersect1d(free, marginal.linear_indices)
    vector = start
    for _ in progress_bar(range(_MAX_STEPS), "Newton steps", progress):
        point = marginal.without_effects(vector)
        root = root_of_inverse(marginal.information_given_effects(point), free)
        step = root @ (root @ point.gradient)
        if not _CONVERGED_GAIN < point.gradient @ step < np.inf:
            break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        while point.gradient @ step > SAFE_GAIN:
            if marginal.value_without_effects(vector + step) > point.value:
                break
            step /= 2
        vector = vector + step
    return point


def _rough_information(marginal: Marginal, point: Point) -> np.ndarray:
    """Guess the information, well enough to scale the steps of a search or a difference."""
    information = marginal.information_given_effects(point)
    information[marginal.scale_indices, marginal.scale_indices] = _SCALE_INFORMATION
    return information


def climb(
    marginal: Marginal,
    start: Point,
    free: np.ndarray,
    progress: bool,
    chart: CholeskyChart | None = None,
) -> Point:
    """Find the mode in the `free` parameters, with the random effects integrated out.

    Only the gradient is known, so this takes BFGS, in coordinates that are roughly white.
    """
    if not marginal.random:
        return _newton(marginal, start.vector, free, progress)
    root = root_of_inverse(_rough_information(marginal, start), free)
    chart = chart or CholeskyChart(start.vector)
    guess = start.effects

    def loss(white: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal guess
        bar.update()
        shift = root @ white
        try:
            point = marginal.at(chart.vector(shift), guess)
        except np.linalg.LinAlgError:
            return np.inf, white
        if not np.isfinite(point.value):
            return np.inf, white
        guess = point.effects
        return -point.value, -chart.pull_back(shift, point.gradient) @ root

    with progress_bar((), "steps to the mode", progress) as bar:
        origin = np.zeros(len(root))
        best = optimize.minimize(
            loss, origin, jac=True, method="BFGS", options={"gtol": _CONVERGED_GRADIENT}
        )
    return marginal.at(chart.vector(root @ best.x), guess)


def find_mode(marginal: Marginal, progress: bool) -> Point:
    """Find the mode in all parameters, from the sites' own starts."""
    every = np.arange(marginal.layout.size)
    point = _newton(marginal, marginal.layout.start(), every, progress)
    if marginal.random:
        # A prior keeps the sds away from 0, so only the likelihood needs a way through it.
        chart = CholeskyChart.through_zero(marginal, point.vector) if marginal.flat else None
        point = climb(marginal, point, every, progress, chart)
    if (prior := marginal.order_prior) is None:
        return point

    # Uneven weights give the order several modes, so a second search starts at the best order.
    predictors = marginal.predictors(point.vector)
    if point.curvature is not None:
        of_effects = point.curvature.loadings.times(point.effects)
        predictors = predictors.with_mean(predictors.mean + of_effects)
    best = prior.best_integer_order(marginal.likelihood, predictors)
    vector = _replaced(point.vector, prior.index, best)
    second = climb(marginal, marginal.at(vector, point.effects), every, progress)
    return second if second.value > point.value else point


def _measure_information(
    marginal: Marginal, mode: Point, free: np.ndarray, progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return minus the Hessian in the `free` parameters, and `Laplace.drift`."""
    information = _rough_information(marginal, mode)
    drift = np.zeros((marginal.effects.size, len(mode.vector)))
    if not marginal.random:
        return information, drift
    sds = np.diag(information).clip(min=1) ** -0.5
    for index in progress_bar(free, "curvature", progress):
        step = _CURVATURE_STEP * sds[index]
        vector = _replaced(mode.vector, index, mode.vector[index] + step)
        near = marginal.at(vector, mode.effects)
        information[index] = (mode.gradient - near.gradient) / step
        drift[:, index] = (near.effects - mode.effects) / step
    return (information + information.T) / 2, drift


# Parameters on or near a boundary


def _nearest_edge(marginal: Marginal, vector: np.ndarray, index: int) -> float | None:
    """Return the unconstrained value of an sd's 0, or of the nearer boundary of (0, 1), or None."""
    kind = marginal.layout.kinds[index]
    if kind in SD_PRIORS:
        return -_EDGE
    if kind == "Beta":
        return _EDGE if vector[index] > 0 else -_EDGE
    return None


def _move_to_boundaries(marginal: Marginal, mode: Point) -> tuple[np.ndarray, list[int]]:
    """Put each parameter on its boundary if that fits as well. Also return their indices."""
    kinds = marginal.layout.kinds
    vector = mode.vector
    moved = []
    for index in range(len(vector)):
        if (edge := _nearest_edge(marginal, vector, index)) is None:
            continue
        value = marginal.value(_replaced(vector, index, edge), mode.effects)
        if not value > mode.value - _AS_GOOD:
            continue
        # A term's sds come first. Beside an sd of 0, a correlation has no effect at all.
        if kinds[index] == "Beta":
            middle = _replaced(vector, index, 0.0)
            if abs(value - marginal.value(middle, mode.effects)) < _NO_EFFECT:
                vector = middle
                continue
        vector = _replaced(vector, index, edge)
        moved.append(index)
    return vector, moved


def _find_undetermined(marginal: Marginal, information: np.ndarray, free: np.ndarray) -> list[int]:
    """Find the bounded parameters that must be held for the others to have standard errors.

    A smooth term's sd and range may grow together without end. Holding either settles the other,
    so they are taken one at a time, the last first: a range or a correlation before its sd.
    """
    bounded = marginal.layout.kinds != "Normal"
    held: list[int] = []
    while True:
        root = root_of_inverse(information, np.setdiff1d(free, held))
        loose = np.flatnonzero(bounded & (np.linalg.norm(root, axis=1) > _UNDETERMINED))
        if not len(loose):
            return held
        held.append(int(loose[-1]))


@dataclass(frozen=True)
class _Scale:
    """The map from normal shifts to unconstrained values, for parameters near a boundary.

    Take a variance v, beside the variance v₀ with which each level is measured. Its likelihood is
    close to normal in log(v + v₀), for any v. A shift δ of log v is one of s·δ on that scale, with
    s = v / (v + v₀), and so leads to v·(1 + (exp(s·δ) − 1) / s). That is v·exp(δ) where s is 1, and
    v·(1 + δ) where s is small. Other parameters' distances from their boundaries take v's place.
    """

    mode: np.ndarray
    inwards: np.ndarray
    """The change in the log distance from the boundary, for a unit of each coordinate."""
    ratios: np.ndarray
    """Each parameter's s, which is as large as `_WIDEST` allows. At 1 it changes nothing."""
    bounded: np.ndarray
    """Whether each parameter has a boundary."""

    @classmethod
    def of(cls, marginal: Marginal, mode: np.ndarray, errors: np.ndarray) -> Self:
        kinds = marginal.layout.kinds
        is_sd = np.isin(kinds, SD_PRIORS)
        bounded = kinds != "Normal"
        # A variance is the sd's square. Any other parameter has moved towards its boundary.
        inwards = np.where(mode > marginal.layout.start(), -1.0, 1.0)
        inwards[is_sd] = 2.0
        ratios = _WIDEST / np.maximum(np.abs(inwards) * errors, _WIDEST)
        # The priors of the others are themselves close to normal in the unconstrained value.
        rescaled = bounded if marginal.flat else is_sd
        ratios[~rescaled] = 1.0
        return cls(mode, inwards, ratios, bounded)

    def __call__(self, shifts: np.ndarray) -> np.ndarray:
        """Move the mode by these shifts. Outward ones stay as they are: they cannot overshoot."""
        near = self.ratios < 1
        inwards, ratios = self.inwards[near], self.ratios[near]
        log_ratios = shifts[..., near] * inwards
        tamed = np.log1p(np.expm1(ratios * log_ratios.clip(min=0)) / ratios)
        vectors = self.mode + shifts
        vectors[..., near] = self.mode[near] + np.where(log_ratios > 0, tamed, log_ratios) / inwards
        reach = np.where(self.bounded, np.maximum(_EDGE, np.abs(self.mode)), np.inf)
        return vectors.clip(-reach, reach)


# The approximation


@dataclass(frozen=True)
class Laplace:
    """The mode, and the normal distribution around it. Held parameters have no variance."""

    marginal: Marginal
    point: Point
    root: np.ndarray
    """The symmetric root of the parameters' covariance."""
    drift: np.ndarray
    """How the standardised effects' mode moves with each parameter: (effects, parameters)."""
    is_peak: bool
    """Whether the search ended at a maximum in all parameters that are not held."""
    at_boundary: list[int]
    """The indices of the parameters that are held at a boundary."""
    undetermined: list[int]
    """The indices of those that are held because the likelihood is flat in them."""

    @classmethod
    def fit(cls, marginal: Marginal, progress: bool, mode: Point | None = None) -> Self:
        """Find the mode, if it is not known, and its curvature.

        Raises:
            FloatingPointError: unless both are finite.
        """
        at_boundary: list[int] = []
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            point = mode or find_mode(marginal, progress)
            if marginal.flat:  # a prior keeps the mode inside
                vector, at_boundary = _move_to_boundaries(marginal, point)
            free = np.setdiff1d(np.arange(marginal.layout.size), at_boundary)
            if at_boundary:
                point = climb(marginal, marginal.at(vector, point.effects), free, progress)
            information, drift = _measure_information(marginal, point, free, progress)
        if not (np.isfinite(point.value) and np.isfinite(information).all()):
            raise FloatingPointError("No mode of the likelihood was found. Try a simpler model.")

        undetermined = _find_undetermined(marginal, information, free) if marginal.flat else []
        free = np.setdiff1d(free, undetermined)
        root = root_of_inverse(information, free)
        curvatures = np.linalg.eigvalsh(information[np.ix_(free, free)])
        is_concave = curvatures.min() > _MIN_CURVATURE
        is_peak = bool(is_concave and np.linalg.norm(root @ point.gradient) < _FURTHEST)
        return cls(marginal, point, root, drift, is_peak, at_boundary, undetermined)

    @property
    def mode(self) -> np.ndarray:
        return self.point.vector

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    @cached_property
    def scale(self) -> _Scale:
        return _Scale.of(self.marginal, self.mode, np.sqrt(np.diag(self.covariance)))

    def _values(self, vectors: np.ndarray, effects: np.ndarray) -> Values:
        """Name the sites' values. One row of either argument serves all rows of the other."""
        lead = np.broadcast_shapes(vectors.shape[:-1], effects.shape[:-1])
        vectors, effects = (np.broadcast_to(x, (*lead, x.shape[-1])) for x in (vectors, effects))
        return self.marginal.layout.values(vectors) | self.marginal.effects.values(effects)

    def linearise(self, report: _Report) -> tuple[Values, Values]:
        """Return the report at the mode, and its gradients in standard normal coordinates.

        The coordinates run along the gradients' first axis. The effects follow their mode.
        """
        # The first row takes no step, and each other one steps along one parameter.
        steps = _REPORT_STEP * np.eye(len(self.mode) + 1, len(self.mode), -1)
        effects = self.point.effects + steps @ self.drift.T
        reported = report(self._values(self.mode + steps, effects))
        centres, gradients = {}, {}
        for name, value in reported.items():
            centres[name] = value[0]
            jacobian = (value[1:] - value[0]) / _REPORT_STEP
            gradients[name] = np.tensordot(self.root, jacobian, axes=1)
        return centres, gradients

    def draw(self, report: _Report, count: int, rng: np.random.Generator) -> Values:
        """Draw the reported parameters and random effects."""
        noise = _balanced_noise(count, len(self.mode), rng)
        vectors = self.scale(noise @ self.root)
        # The effects that this reports are placeholders, which the lines below replace.
        draws = report(self._values(vectors, self.point.effects))
        if self.point.curvature is None:
            return draws

        # The effects are drawn in the predictor's units, in which the data holds them in place.
        # Multiplying standardised effects by drawn sds would tear them from the data.
        spread = self.point.curvature.correlate(rng.standard_normal((len(self.drift), count))).T
        centre = mean_of_effects(self.point.derivatives, self.point.curvature, self.point.effects)
        given_mode = self._report_effects(self._values(self.mode, centre + spread))
        _, gradients = self.linearise(self._report_effects)
        for name, effects in given_mode.items():
            draws[name] = effects + np.tensordot(noise, gradients[name], axes=1)
        return draws

    @property
    def effect_names(self) -> list[str]:
        """The names under which the random effects are reported."""
        return list(self._report_effects(self._values(self.mode[None], self.point.effects)))

    def _report_effects(self, values: Values) -> Values:
        """Report the random terms' arrays, without their single numbers such as sds."""
        reported: Values = {}
        for term in self.marginal.random:
            reported |= term.report(values)
        return {name: value for name, value in reported.items() if value.ndim > 1}


def _balanced_noise(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw standard normal rows whose mean is exactly 0 and whose covariance is exactly I."""
    noise = rng.standard_normal((count, size))
    if count <= 2 * size:  # so few rows have a covariance that is close to singular
        return noise
    noise -= noise.mean(axis=0)
    root = np.linalg.cholesky(noise.T @ noise / (count - 1))
    return noise @ np.linalg.inv(root).T


# Its warnings


def warn_of_approximation(laplace: Laplace) -> None:
    """Warn of parameters at or near a boundary, and of a posterior that is far from normal.

    A boundary affects all parameters of its term, so they get no further warning.
    """
    for message in dict.fromkeys(_on_boundary(laplace, index) for index in laplace.at_boundary):
        warn_of_fit(message)
    explained = _with_their_terms(laplace, laplace.at_boundary)

    skewed = _find_skewed(laplace, explained)
    for index in sorted([*skewed, *laplace.undetermined]):
        if index not in explained and _is_near_boundary(laplace, index):
            warn_of_fit(_near_boundary(laplace, index))
            explained |= _with_their_terms(laplace, [index])

    undetermined = set(laplace.undetermined) - explained
    if undetermined:
        warn_of_fit(
            f"The data does not determine {_listed(laplace, undetermined)}: the likelihood is as "
            "high at very different values. Each is held where the search left it, with a "
            f"standard error of 0. Simplify the model, or {_WITH_PRIORS}."
        )
        explained |= _with_their_terms(laplace, undetermined)
    poor = set(skewed) - explained
    if poor or not laplace.is_peak:
        where = f" in {_listed(laplace, poor)}" if poor else ""
        warn_of_fit(
            f"The normal approximation is poor{where}: the posterior is skewed or flat. "
            'Use method="nuts", with priors.'
        )


def _listed(laplace: Laplace, indices: Collection[int]) -> str:
    names = laplace.marginal.layout.names
    return listing(dict.fromkeys(names[index] for index in sorted(indices)))


def _with_their_terms(laplace: Laplace, indices: Collection[int]) -> set[int]:
    """Add the indices of all parameters that share a random term with one of these."""
    found = set(indices)
    for term in laplace.marginal.random:
        own = set(laplace.marginal.layout.indices(term.scale_sites).tolist())
        if own & found:
            found |= own
    return found


def _fall(laplace: Laplace, vector: np.ndarray) -> float:
    """Measure how far the log posterior at a vector lies below its peak."""
    with np.errstate(all="ignore"):
        return laplace.point.value - laplace.marginal.value(vector, laplace.point.effects)


def _find_skewed(laplace: Laplace, skipped: set[int]) -> list[int]:
    """Find the parameters along which the density falls much faster or slower than a normal."""
    sds = np.sqrt(np.diag(laplace.covariance))
    most = _MAX_CHECKS_WITH_EFFECTS if laplace.marginal.random else _MAX_CHECKS
    skewed = []
    for index in np.argsort(-sds)[:most].tolist():
        if index in skipped or sds[index] < _SURELY_NORMAL:
            continue
        # The other parameters follow, to their most probable values.
        shift = _REACH * laplace.covariance[index] / sds[index]
        falls = (_fall(laplace, laplace.scale(side * shift)) for side in (-1, 1))
        if not all(_MIN_FALL < fall < _MAX_FALL for fall in falls):
            skewed.append(index)
    return skewed


def _is_near_boundary(laplace: Laplace, index: int) -> bool:
    edge = _nearest_edge(laplace.marginal, laplace.mode, index)
    if edge is None or not laplace.marginal.flat:
        return False
    return _fall(laplace, _replaced(laplace.mode, index, edge)) < _INSIGNIFICANT_FALL


def _variance(laplace: Laplace, name: str) -> str:
    """Name the variance of an sd's site, which for a centred intercept is not the reported one."""
    groups = (term for term in laplace.marginal.random if isinstance(term, Group))
    is_centred = any(group.covariance.centred_sd == name for group in groups)
    return f"variance of {name!r}" + (", at the covariates' means," if is_centred else "")


def _on_boundary(laplace: Laplace, index: int) -> str:
    layout = laplace.marginal.layout
    name = layout.names[index]
    if layout.kinds[index] in SD_PRIORS:
        return (
            f"The {_variance(laplace, name)} is 0 by maximum likelihood: the data varies no more "
            "than it would without that term. It is held at 0, and the other results stand. "
            f"Remove the term, or {_WITH_PRIORS} to get an interval for it."
        )
    if index in laplace.marginal.scale_indices:
        is_one_of_many = layout.names.count(name) > 1
        subject = f"A partial correlation in {name!r}" if is_one_of_many else f"The {name!r}"
        return (
            f"{subject} is ±1 by maximum likelihood: one of a level's effects follows from the "
            "rest. It is held there, and the other results stand. Remove a slope, write || for "
            f"no correlation, or {_WITH_PRIORS} to get an interval for it."
        )
    side = "largest" if laplace.mode[index] > 0 else "smallest"
    return (
        f"The {name!r} is at its {side} possible value by maximum likelihood. It is held there, "
        f"with a standard error of 0. To get an interval for it, {_WITH_PRIORS}."
    )


def _near_boundary(laplace: Laplace, index: int) -> str:
    layout = laplace.marginal.layout
    name = layout.names[index]
    if layout.kinds[index] in SD_PRIORS:
        finding = f"The {_variance(laplace, name)} may be 0"
    elif index in laplace.marginal.scale_indices:
        finding = f"The {name!r} may be ±1"
    else:
        finding = f"The {name!r} may be at a limit of its range"
    return (
        f"{finding}: the likelihood is nearly as high there. Go by its interval rather than its "
        f"standard error, or {_WITH_PRIORS}."
    )
