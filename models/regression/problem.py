"""A regression in the form that the models take: standardised, with its priors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from cb_ppl.core import cobin
from cb_ppl.core.arrays import Array

from ..messages import listing
from . import links
from .design import Design

_DISPERSION_PRIORS = {
    "micobin": ("dispersion", (1.0, 1.0)),
    "beta": ("precision", (3.0, 3.0)),
    "cobin": ("order", None),
}


@dataclass(frozen=True)
class Problem:
    """The linear predictor is offset + x·coefficients + unit·group_sd·group_effects[groups]."""

    family: str
    link: str
    x: Array
    y: Array
    offset: float
    unit: float
    """How much the predictor changes where the logit of the mean response changes by 1."""
    coefficient_loc: Array
    coefficient_scale: Array
    dispersion_prior: Array
    """Beta shapes for micobin's ψ; log-normal loc and scale for beta's precision; for cobin, each
    order's log prior plus the sum of its log hₖ(y), which no coefficient changes."""
    max_order: int
    groups: Array | None
    group_count: int
    group_scale: float

    def convert(self, array: Callable[[np.ndarray], Array]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{k: array(v) for k, v in values.items() if isinstance(v, np.ndarray)}
        )

    def predictor(self, coefficients: Array) -> Array:
        return self.offset + (coefficients[..., None, :] @ self.x.T)[..., 0, :]


@dataclass(frozen=True)
class Scaling:
    """Coefficients in the user's units are shift + matrix · standardised ones."""

    matrix: np.ndarray
    shift: np.ndarray

    def to_user(self, standardised: np.ndarray) -> np.ndarray:
        return self.shift + standardised @ self.matrix.T


def _pair(priors: Mapping[str, Any], name: str, default: Any, signed: bool = True) -> np.ndarray:
    pair = np.asarray(priors.get(name, default), dtype=float)
    if pair.shape != (2,) or not np.isfinite(pair).all() or (pair[int(signed) :] <= 0).any():
        form = "(mean, sd) with sd > 0" if signed else "two shapes above 0"
        raise ValueError(f"The prior of {name!r} must be {form}, not {priors[name]!r}.")
    return pair


def _dispersion_prior(
    design: Design, family: str, priors: Mapping[str, Any], max_order: int
) -> np.ndarray:
    if family == "cb":
        return np.empty(0)
    name, default = _DISPERSION_PRIORS[family]
    name, y = design.label(name), design.y.to_numpy()
    if family != "cobin":
        return _pair(priors, name, default, signed=family == "beta")
    weights = np.asarray(priors.get(name, 1 / np.arange(1, max_order + 1)), dtype=float)
    if weights.shape != (max_order,) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise ValueError(f"The prior of 'order' must be {max_order} weights of at least 0.")
    with np.errstate(divide="ignore"):
        return np.log(weights / weights.sum()) + cobin.log_base_table(y, max_order).sum(axis=0)


def pose(
    design: Design, family: str, link: str, priors: Mapping[str, Any], max_order: int
) -> tuple[Problem, Scaling]:
    others = [*_DISPERSION_PRIORS.get(family, ())[:1], *(["group_sd"] if design.group else [])]
    known = [*design.terms, *map(design.label, others)]
    if unknown := set(priors) - set(known):
        raise ValueError(f"There is no prior for {listing(unknown)}. Choose from {listing(known)}.")

    y = design.y.to_numpy()
    typical = (y.sum() + 0.5 / len(y)) / (len(y) + 1 / len(y))
    centre, slope = links.linearise(link, typical)
    unit = typical * (1 - typical) / slope

    intercept = np.array([term == "Intercept" for term in design.terms])
    # A prior that the user gives the intercept is about x = 0, so then nothing is centred.
    centred = intercept.any() and "Intercept" not in priors
    means = np.where(intercept, 0, design.x.mean(axis=0)) * centred
    scales = np.sqrt(((design.x - means) ** 2).mean(axis=0)) / unit
    x = (design.x - means) / scales
    matrix = np.diag(1 / scales) - np.outer(intercept, means / scales)
    offset = centre * centred

    spreads = design.x.std(axis=0)
    defaults = 2.5 * unit / np.where(spreads > 0, spreads, np.abs(design.x[0]))
    pairs = [_pair(priors, term, (0, sd)) for term, sd in zip(design.terms, defaults, strict=True)]
    loc, scale = np.transpose(pairs) * scales
    group_scale = float(priors.get(design.label("group_sd"), unit)) / unit
    if not 0 < group_scale < np.inf:
        raise ValueError("The prior of 'group_sd' must be the scale of a half-normal, above 0.")
    dispersion = _dispersion_prior(design, family, priors, max_order)
    groups = design.codes, 0 if design.levels is None else len(design.levels), group_scale
    problem = Problem(family, link, x, y, offset, unit, loc, scale, dispersion, max_order, *groups)
    return problem, Scaling(matrix, offset * intercept)


def starting_point(problem: Problem, rng: np.random.Generator, jitter: float) -> dict[str, Any]:
    """Near the least-squares fit, with the link taken as a straight line."""
    typical = float(np.clip(problem.y.mean(), 1e-6, 1 - 1e-6))
    centre, slope = links.linearise(problem.link, typical)
    target = centre - problem.offset + (problem.y - typical) / slope
    coefficients = np.linalg.lstsq(problem.x, target)[0]
    spread = 1 / np.sqrt(len(coefficients))
    start = {"coefficients": coefficients + jitter * spread * rng.normal(size=len(coefficients))}
    positive = {"micobin": {"dispersion": 0.2}, "beta": {"precision": 10.0}}.get(problem.family, {})
    if problem.group_count:
        positive["group_sd"] = 0.2
        start["group_effects"] = jitter * rng.normal(size=problem.group_count)
    for name, value in positive.items():
        start[name] = np.array(value * np.exp(jitter * rng.uniform(-2, 2)))
    return start
