"""What a family of components is.

Each is an exponential family: log p(row | component) is a sum of products of the row's features
with the component's coefficients. So the E-step is a few matrix products, and its statistics add
up over blocks of rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from cb_ppl.core.arrays import Array, is_double, logsumexp, namespace
from cb_ppl.laws import Law, Noise

from ..rows import Rows

Parameters = dict[str, Array]
"""By name, each of shape (components, columns), or (columns,) if the components share it."""

Terms = Callable[[np.ndarray], list[np.ndarray]]
"""Some functions of each value in a block."""

Sums = Callable[[Terms], np.ndarray]
"""It reads the data once, and sums terms under a fit's responsibilities. NaN cells add nothing.
The result has the shape (terms, components, columns)."""


class Statistics(NamedTuple):
    """Sums under the responsibilities. They have the shape (components, …)."""

    rows: np.ndarray
    cells: np.ndarray
    """Of each column's values that are present."""
    features: np.ndarray
    """Of each feature of each column."""


def fill_missing(x: Array) -> tuple[Array, Array]:
    """The data with 1/2 for NaN, and 1 where a value is present."""
    xp = namespace(x)
    missing = xp.isnan(x)
    return xp.where(missing, 0.5, x), xp.astype(~missing, x.dtype)


def of_components(parameters: Parameters, labels: np.ndarray) -> Parameters:
    """The parameters of these components, in this order. Shared ones stay as they are."""
    return {name: value[labels] if value.ndim > 1 else value for name, value in parameters.items()}


def row_products(rows: Array, components: Array) -> Array:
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
    format_version = 2
    """That of its `mixture.json`. A release that lacks the family must find the file too new."""
    cap_advice = ""
    """What to try where logits run to a cap that is far out."""

    def law(self, parameters: Parameters) -> Law:
        """The law of each column in each component."""
        raise NotImplementedError

    def features(self, x: Array) -> list[Array]:
        return [x]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """One for each feature, and one that each present value adds."""
        raise NotImplementedError

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        """The part of each value's log density that is the same in every component, if any."""
        return None

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Any:
        """Sums over a block that no iteration changes. Other methods get their total."""
        return 0.0

    def check_values(self, data: Rows, columns: np.ndarray) -> None:
        """Raise if some value has no features. This comes before each fit and each prediction."""

    def check(self, summary: Any, columns: np.ndarray) -> None:
        """Raise if the data cannot be fitted."""

    def check_parameters(self, parameters: Parameters) -> None:
        """Raise if parameters from a user or a file belong to no distribution."""

    def start_near(self, parameters: Parameters) -> Parameters:
        """The nearest parameters from which EM can go on."""
        return parameters

    def maximise(self, statistics: Statistics, summary: Any, max_logit: float) -> Parameters:
        raise NotImplementedError

    def extra_objective(self, parameters: Parameters, summary: Any) -> float:
        """What EM maximises beside the products: the sum of `log_base`, or a log prior."""
        return 0.0

    def criticise(
        self, parameters: Parameters, summary: Any, sums: Sums, columns: np.ndarray
    ) -> None:
        """Warn where the fit does not suit the data."""

    def means(self, parameters: Parameters) -> Array:
        return self.law(parameters).mean

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """From each component of one fit to each of another, for matching their labels."""
        return cdist(self.means(one), self.means(other), "sqeuclidean")

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Any) -> np.ndarray:
        """A row from each of these components."""
        return self.law(of_components(parameters, labels)).draw(Noise(rng))

    def information(self, parameters: Parameters) -> Parameters:
        """One row's Fisher information about each latent parameter, were its component known."""
        raise NotImplementedError

    def prior(self, name: str, cbeta: Any, theirs: Any, like: Array) -> Any:
        """A latent parameter's prior, from the logits' C-Beta and a back end's distributions."""
        return cbeta

    def component(self, parameters: Parameters, ours: Any, theirs: Any) -> Any:
        """The law as a distribution, from this package's for a back end, or the back end's own."""
        raise NotImplementedError

    def standard_errors(self, weights: Array, parameters: Parameters, rows: Any) -> Parameters:
        """Guides and chains take their scale from these."""
        information = self.information(parameters)
        return {k: ((1 + rows * weights[:, None]) * v) ** -0.5 for k, v in information.items()}

    def log_prob(self, x: Array, weights: Array, parameters: Parameters) -> Array:
        """Of each row, with the assignment and any NaN cell summed out, for any array library."""
        xp, (x, present) = namespace(x), fill_missing(x)
        if self.terms_cancel and not is_double(x):
            # The law keeps its digits, at the cost of an array of rows × components × columns.
            cells = self.law(parameters).log_prob(x[..., None, :])
            return logsumexp(xp.sum(present[..., None, :] * cells, axis=-1) + xp.log(weights))
        slopes, constant = self.coefficients(parameters)
        pairs = zip(self.features(x), slopes, strict=True)
        each = row_products(present, constant) + sum(row_products(present * f, c) for f, c in pairs)
        total, base = logsumexp(each + xp.log(weights)), self.log_base(x, parameters)
        return total if base is None else total + xp.sum(present * base, axis=-1)
