"""A model's sample sites, their priors, and their layout in one vector of unconstrained values."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import sigmoid

from ..support.messages import listing

Values = dict[str, Array]
"""Arrays by name. Each may have leading axes, such as those of draws."""

SD_PRIORS = "HalfNormal", "HalfStudentT"
_DEGREES_OF_FREEDOM = 3
"""The degrees of freedom of the half-t, as in brms."""


@dataclass(frozen=True)
class Site:
    """A parameter. Its unconstrained value is its log if it is positive, or its logit on (0, 1)."""

    name: str
    kind: str
    """The prior's distribution: Normal, LogNormal, Beta, or for an sd one of `SD_PRIORS`."""
    prior: tuple[np.ndarray, ...]
    """The prior's arguments, each of the site's shape."""
    start: np.ndarray = field(compare=False)  # None in a sampler's copy; see `Term`
    """The unconstrained value at which a search starts."""

    @classmethod
    def of(cls, name: str, kind: str, prior: Iterable[ArrayLike], start: ArrayLike = 0.0) -> "Site":
        """Make a site of the shape to which the prior's arguments and the start broadcast."""
        *arguments, starts = (np.array(x, float) for x in np.broadcast_arrays(*prior, start))
        return cls(name, kind, tuple(arguments), starts)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.prior[0].shape)

    def value(self, unconstrained: Array) -> Array:
        if self.kind == "Normal":
            return unconstrained
        return (
            sigmoid(unconstrained)
            if self.kind == "Beta"
            else namespace(unconstrained).exp(unconstrained)
        )

    def unconstrain(self, value: Array) -> Array:
        if self.kind == "Normal":
            return value
        xp = namespace(value)
        return xp.log(value) - xp.log1p(-value) if self.kind == "Beta" else xp.log(value)

    def log_prior(self, unconstrained: np.ndarray) -> np.ndarray:
        """Return the unconstrained value's log prior, up to a constant, and two derivatives.

        The density includes the Jacobian, which makes a log-normal a plain normal.
        """
        if self.kind == "Beta":
            a, b = self.prior
            p = special.expit(unconstrained)
            density = a * special.log_expit(unconstrained) + b * special.log_expit(-unconstrained)
            return np.array([density, a - (a + b) * p, -(a + b) * p * (1 - p)])
        if self.kind == "HalfNormal":
            (scale,) = self.prior
            square = np.exp(2 * unconstrained) / scale**2
            return np.array([unconstrained - square / 2, 1 - square, -2 * square])
        if self.kind == "HalfStudentT":
            (scale,) = self.prior
            log_odds = 2 * (unconstrained - np.log(scale)) - np.log(_DEGREES_OF_FREEDOM)
            p, power = special.expit(log_odds), _DEGREES_OF_FREEDOM + 1
            density = unconstrained + power / 2 * special.log_expit(-log_odds)
            return np.array([density, 1 - power * p, -2 * power * p * (1 - p)])
        loc, scale = self.prior
        z = (unconstrained - loc) / scale
        return np.array([-(z**2) / 2, (loc - unconstrained) / scale**2, -(scale**-2)])

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        size = (count, *self.shape)
        if self.kind == "HalfNormal":
            return np.abs(rng.normal(0, self.prior[0], size))
        if self.kind == "HalfStudentT":
            return np.abs(self.prior[0] * rng.standard_t(_DEGREES_OF_FREEDOM, size))
        return getattr(rng, self.kind.lower())(*self.prior, size)

    def distribution(self, dist: ModuleType) -> Any:
        """Make the prior from the distributions of Pyro or of NumPyro."""
        if self.kind == "HalfStudentT":
            (scale,) = self.prior
            prior = dist.FoldedDistribution(dist.StudentT(_DEGREES_OF_FREEDOM, 0 * scale, scale))
        else:
            prior = getattr(dist, self.kind)(*self.prior)
        return prior.to_event(len(self.shape))


class Priors:
    """The user's priors, by the names that a summary shows."""

    def __init__(self, given: Mapping[str, ArrayLike]) -> None:
        self.given = given
        self.known: list[str] = []  # the names that have been asked for
        self.terms: list[str] = []  # the names of the mean's coefficients

    def label(self, parameter: str) -> str:
        """Put a parameter's name in brackets, if a term of the formula has that name."""
        return f"({parameter})" if parameter in self.terms else parameter

    def get(self, name: str, default: ArrayLike) -> ArrayLike:
        self.known.append(name)
        return self.given.get(name, default)

    def pair(self, name: str, default: ArrayLike, signed: bool = True) -> np.ndarray:
        """Read a prior's mean and sd, or, unless it is `signed`, its two positive shapes."""
        pair = np.asarray(self.get(name, default), dtype=float)
        first_positive = 1 if signed else 0
        if pair.shape != (2,) or not np.isfinite(pair).all() or (pair[first_positive:] <= 0).any():
            form = "(mean, sd) with sd > 0" if signed else "two shapes above 0"
            raise ValueError(f"The prior of {name!r} must be {form}, not {self.given[name]!r}.")
        return pair

    def scale(self, name: str, default: float) -> float:
        """Read the scale of a half-normal prior."""
        scale = np.asarray(self.get(self.label(name), default), dtype=float)
        if scale.shape or not 0 < scale < np.inf:
            raise ValueError(f"The prior of {name!r} must be the scale of a half-normal, above 0.")
        return float(scale)

    def check_all_used(self) -> None:
        if unknown := set(self.given) - set(self.known):
            raise ValueError(
                f"There is no prior for {listing(unknown)}. Choose from {listing(self.known)}."
            )


class Layout:
    """The positions of some sites' unconstrained values in one vector."""

    def __init__(self, sites: list[Site]) -> None:
        sizes = (np.prod(site.shape, dtype=int) for site in sites)
        edges = np.cumsum([0, *sizes]).tolist()
        spans = itertools.starmap(slice, itertools.pairwise(edges))
        self.sites = sites
        self.size = edges[-1]
        self.slices = {site.name: span for site, span in zip(sites, spans, strict=True)}

    @property
    def names(self) -> list[str]:
        """The name of each coordinate's site."""
        return [site.name for site in self.sites for _ in range(site.start.size)]

    @property
    def kinds(self) -> np.ndarray:
        """The kind of prior of each coordinate."""
        return np.array([site.kind for site in self.sites for _ in range(site.start.size)])

    def indices(self, sites: Iterable[Site]) -> np.ndarray:
        """Find these sites' coordinates in the vector."""
        every = range(self.size)
        return np.array([i for site in sites for i in every[self.slices[site.name]]], dtype=int)

    def split(self, vector: Array) -> Values:
        """Split vectors into the sites' unconstrained values."""
        xp = namespace(vector)
        lead = vector.shape[:-1]
        return {
            s.name: xp.reshape(vector[..., self.slices[s.name]], (*lead, *s.shape))
            for s in self.sites
        }

    def values(self, vector: Array) -> Values:
        unconstrained = self.split(vector)
        return {site.name: site.value(unconstrained[site.name]) for site in self.sites}

    def start(self) -> np.ndarray:
        return np.concatenate([site.start.ravel() for site in self.sites])

    def log_prior(self, vector: np.ndarray) -> np.ndarray:
        """Compute each coordinate's log prior and its two derivatives, as three rows."""
        unconstrained = self.split(vector)
        return np.hstack(
            [site.log_prior(unconstrained[site.name]).reshape(3, -1) for site in self.sites]
        )
