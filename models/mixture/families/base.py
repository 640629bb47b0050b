"""What a family of components is.

Each is an exponential family: log p(row | component) is a sum of products of the row's features
with the component's coefficients. So the E-step is a few matrix products, and its statistics add
up over blocks of rows.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.noise import NumPyNoise
from cb_ppl.core.numerics import logsumexp

from ..rows import Rows
from ..survey import Census, Survey

Parameters = dict[str, Array]
"""Each has the shape (components, columns), or (columns,) if the components share it."""

Total = Any
"""What a family's `summarise` gives, added up over all blocks. Only that family reads it."""

Generator = np.random.Generator | np.random.RandomState


class Statistics(NamedTuple):
    """Sums under the responsibilities. They have the shape (components, …)."""

    rows: np.ndarray
    cells: np.ndarray
    """The number of each column's values that are present."""
    features: np.ndarray
    """The sum of each feature of each column."""


def fill_missing(x: Array) -> tuple[Array, Array]:
    """Give the data with 1/2 for NaN, and an array with 1 where a value is present."""
    xp = namespace(x)
    missing = xp.isnan(x)
    return xp.where(missing, 0.5, x), xp.astype(~missing, x.dtype)


def of_components(parameters: Parameters, labels: np.ndarray) -> Parameters:
    """Take the parameters of these components, in this order. Shared ones stay as they are."""
    return {name: value[labels] if value.ndim > 1 else value for name, value in parameters.items()}


def row_products(rows: Array, components: Array) -> Array:
    """Multiply each row with each component's coefficients, which may have a batch in front."""
    if components.ndim == 2:
        return rows @ components.T
    return namespace(rows).einsum("...d,...kd->...k", rows, components)


class Family:
    """A law, with EM's statistics for it and the priors of its parameters."""

    names: tuple[str, ...] = ("logits",)
    latent: tuple[str, ...] = names
    """The parameters that SVI and NUTS draw. Any others stay at EM's values."""
    terms_cancel = False
    """Whether the products grow large and cancel, so that float32 cannot hold them."""

    def law(self, parameters: Parameters) -> UnitDistribution:
        """Make the law of each column in each component."""
        raise NotImplementedError

    def features(self, x: Array) -> list[Array]:
        """Compute the functions of x that the log density is linear in."""
        return [x]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """Give one coefficient for each feature, and one that each present value adds."""
        raise NotImplementedError

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        """Give the part of each value's log density that all components share, if any."""
        return None

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Total:
        """Take the sums over a block that no iteration changes. Other methods get their total."""
        return 0.0

    def check_values(self, data: Rows, columns: np.ndarray) -> None:
        """Raise if some value has no features. This comes before each fit and each prediction."""

    def check(self, summary: Total, columns: np.ndarray) -> None:
        """Raise if the data cannot be fitted."""

    def check_parameters(self, parameters: Parameters) -> None:
        """Raise if parameters from a file belong to no distribution."""

    def start_near(self, parameters: Parameters) -> Parameters:
        """Give the nearest parameters from which EM can go on."""
        return parameters

    def maximise(self, statistics: Statistics, summary: Total, survey: Survey) -> Parameters:
        """Make EM's M-step."""
        raise NotImplementedError

    def extra_objective(self, parameters: Parameters, summary: Total, survey: Survey) -> float:
        """Give what EM maximises beside the products: the sum of `log_base`, or a log prior."""
        return 0.0

    def count_parameters(self, components: int, census: Census) -> int:
        """Count those that the data needs: none for a constant column, and at most one a value."""
        values = np.ceil(census.counts.sum(axis=0))
        shared = len(self.names) - len(self.latent)
        needed = np.minimum(components * len(self.latent) + shared, values)
        return int(needed[census.varies].sum())

    def held(self, parameters: Parameters, survey: Survey) -> Parameters:
        """Mark the latent parameters that a limit sets, not the data. SVI and NUTS leave those."""
        return {"logits": np.abs(parameters["logits"]) >= survey.max_logit}

    def criticise(self, parameters: Parameters, columns: np.ndarray) -> None:
        """Warn where the fit does not suit the data."""

    def means(self, parameters: Parameters) -> Array:
        return self.law(parameters).mean

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """Measure from each component of one fit to each of another, for matching their labels.

        Each of the columns, along the last axis, has a distance from 0 to 1.
        """
        raise NotImplementedError

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw a row from each of these components."""
        return self.law(of_components(parameters, labels)).draw(NumPyNoise(rng))

    def information(self, parameters: Parameters) -> Parameters:
        """Give one row's Fisher information about each latent parameter, given its component."""
        raise NotImplementedError

    def prior(self, name: str, cbeta: Any, theirs: ModuleType, like: Array) -> Any:
        """Make a latent parameter's prior, from the logits' C-Beta or a back end's own classes."""
        return cbeta

    def standard_errors(self, weights: Array, parameters: Parameters, rows: Array) -> Parameters:
        """Estimate the errors from so many rows. Guides and chains take their scale from these."""
        counts = 1 + rows * weights[:, None]  # the 1 keeps an empty component's errors finite
        return {name: (counts * x) ** -0.5 for name, x in self.information(parameters).items()}

    def log_prob(self, x: Array, weights: Array, parameters: Parameters) -> Array:
        """Score each row of float64 in any array library, with assignments and NaN summed out."""
        xp = namespace(x)
        x, present = fill_missing(x)
        slopes, constant = self.coefficients(parameters)
        pairs = zip(self.features(x), slopes, strict=True)
        products = (row_products(present * feature, slope) for feature, slope in pairs)
        each = row_products(present, constant) + sum(products)
        total = logsumexp(each + xp.log(weights))
        base = self.log_base(x, parameters)
        return total if base is None else total + xp.sum(present * base, axis=-1)
