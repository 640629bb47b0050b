"""A model's parameters, with priors that both back ends and SciPy know by one name."""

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

from ...support.messages import listing

Values = dict[str, Array]
"""Arrays by name. Each may have leading axes, such as those of draws."""

SD_LAWS = "HalfNormal", "HalfStudentT"
_FREEDOM = 3
"""The degrees of freedom of the half-t, as in brms."""


@dataclass(frozen=True)
class Site:
    """A parameter. Its free coordinate is its logarithm if it is positive, its logit if a share."""

    name: str
    law: str
    """The prior's law: Normal, LogNormal, Beta, or for an sd one of `SD_LAWS`."""
    prior: tuple[np.ndarray, ...]
    """The law's arguments, each of the site's shape."""
    start: np.ndarray = field(compare=False)  # None in a sampler's copy; see `Term`
    """The free coordinate at which a search starts."""

    @classmethod
    def of(cls, name: str, law: str, prior: Iterable[ArrayLike], start: ArrayLike = 0.0) -> "Site":
        """Make a site of the shape to which the prior's arguments and the start broadcast."""
        *arguments, starts = (np.array(x, float) for x in np.broadcast_arrays(*prior, start))
        return cls(name, law, tuple(arguments), starts)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.prior[0].shape)

    def value(self, free: Array) -> Array:
        if self.law == "Normal":
            return free
        return sigmoid(free) if self.law == "Beta" else namespace(free).exp(free)

    def free(self, value: Array) -> Array:
        if self.law == "Normal":
            return value
        xp = namespace(value)
        return xp.log(value) - xp.log1p(-value) if self.law == "Beta" else xp.log(value)

    def log_prior(self, free: np.ndarray) -> np.ndarray:
        """Compute the free coordinate's log density up to a constant, and two derivatives.

        The density includes the Jacobian, which makes a log-normal a plain normal.
        """
        if self.law == "Beta":
            a, b = self.prior
            p = special.expit(free)
            density = a * special.log_expit(free) + b * special.log_expit(-free)
            return np.array([density, a - (a + b) * p, -(a + b) * p * (1 - p)])
        if self.law == "HalfNormal":
            (scale,) = self.prior
            square = np.exp(2 * free) / scale**2
            return np.array([free - square / 2, 1 - square, -2 * square])
        if self.law == "HalfStudentT":
            (scale,) = self.prior
            log_odds = 2 * (free - np.log(scale)) - np.log(_FREEDOM)
            p, power = special.expit(log_odds), _FREEDOM + 1
            density = free + power / 2 * special.log_expit(-log_odds)
            return np.array([density, 1 - power * p, -2 * power * p * (1 - p)])
        loc, scale = self.prior
        z = (free - loc) / scale
        return np.array([-(z**2) / 2, (loc - free) / scale**2, -(scale**-2)])

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        size = (count, *self.shape)
        if self.law == "HalfNormal":
            return np.abs(rng.normal(0, self.prior[0], size))
        if self.law == "HalfStudentT":
            return np.abs(self.prior[0] * rng.standard_t(_FREEDOM, size))
        return getattr(rng, self.law.lower())(*self.prior, size)

    def distribution(self, dist: ModuleType) -> Any:
        """Make the prior from the distributions of Pyro or of NumPyro."""
        if self.law == "HalfStudentT":
            (scale,) = self.prior
            prior = dist.FoldedDistribution(dist.StudentT(_FREEDOM, 0 * scale, scale))
        else:
            prior = getattr(dist, self.law)(*self.prior)
        return prior.to_event(len(self.shape))


class Priors:
    """The user's replacements, by the names that a summary shows."""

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
    """Some sites' free coordinates, one after the other in a vector."""

    def __init__(self, sites: list[Site]) -> None:
        sizes = (np.prod(site.shape, dtype=int) for site in sites)
        edges = np.cumsum([0, *sizes]).tolist()
        spans = itertools.starmap(slice, itertools.pairwise(edges))
        self.sites = sites
        self.size = edges[-1]
        self.places = {site.name: span for site, span in zip(sites, spans, strict=True)}

    @property
    def names(self) -> list[str]:
        """The name of each coordinate's site."""
        return [site.name for site in self.sites for _ in range(site.start.size)]

    @property
    def laws(self) -> np.ndarray:
        """The law of each coordinate's site."""
        return np.array([site.law for site in self.sites for _ in range(site.start.size)])

    def indices(self, sites: Iterable[Site]) -> np.ndarray:
        """Find these sites' coordinates in the vector."""
        every = range(self.size)
        return np.array([i for site in sites for i in every[self.places[site.name]]], dtype=int)

    def free(self, vector: Array) -> Values:
        """Split vectors into the sites' free coordinates."""
        xp = namespace(vector)
        lead = vector.shape[:-1]
        return {
            s.name: xp.reshape(vector[..., self.places[s.name]], (*lead, *s.shape))
            for s in self.sites
        }

    def values(self, vector: Array) -> Values:
        free = self.free(vector)
        return {site.name: site.value(free[site.name]) for site in self.sites}

    def start(self) -> np.ndarray:
        return np.concatenate([site.start.ravel() for site in self.sites])

    def log_prior(self, vector: np.ndarray) -> np.ndarray:
        """Compute each coordinate's log prior and its two derivatives, as three rows."""
        free = self.free(vector)
        return np.hstack([site.log_prior(free[site.name]).reshape(3, -1) for site in self.sites])
