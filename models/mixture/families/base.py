"""What a family of components is.

Each is an exponential family: log p(row | component) is a sum of products of the row's features
with the component's coefficients. So the E-step is a few matrix products, and its statistics add
up over blocks of rows.
"""

from typing import Any, NamedTuple

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, logsumexp, namespace

Parameters = dict[str, Array]
"""By name, each of shape (components, columns), or (columns,) if the components share it."""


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


def row_products(rows: Array, components: Array) -> Array:
    if components.ndim == 2:
        return rows @ components.T
    return namespace(rows).einsum("...d,...kd->...k", rows, components)


class Family:
    names: tuple[str, ...] = ("logits",)
    latent: tuple[str, ...] = names
    """The parameters that SVI and NUTS draw. Any others stay at EM's values."""
    has_spread = False

    def features(self, x: Array) -> list[Array]:
        return [x]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """One for each feature, and one that each present value adds."""
        raise NotImplementedError

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        """The part of each value's log density that is the same in every component, if any."""
        return None

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Any:
        """Sums over a block that no iteration changes, for `maximise` and `extra_objective`."""
        return 0.0

    def check(self, summary: Any, columns: np.ndarray) -> None:
        """Raise if the data cannot be scored."""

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

    def means(self, parameters: Parameters) -> Array:
        return core.mean(parameters["logits"])

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Any) -> np.ndarray:
        raise NotImplementedError

    def information(self, parameters: Parameters) -> Parameters:
        """One row's Fisher information about each latent parameter, were its component known."""
        return {"logits": core.variance(parameters["logits"])}

    def prior(self, name: str, cbeta: Any, laws: Any, like: Array) -> Any:
        """Of a latent parameter, from the logits' C-Beta and a back end's distributions."""
        return cbeta

    def component(self, laws: Any, parameters: Parameters) -> Any:
        """A component as a distribution of a back end's."""
        raise NotImplementedError

    def standard_errors(self, weights: Array, parameters: Parameters, rows: Any) -> Parameters:
        """Guides and chains take their scale from these."""
        information = self.information(parameters)
        return {k: ((1 + rows * weights[:, None]) * v) ** -0.5 for k, v in information.items()}

    def log_prob(self, x: Array, weights: Array, parameters: Parameters) -> Array:
        """Of each row, with the assignment and any NaN cell summed out, for any array library."""
        xp, (x, present) = namespace(x), fill_missing(x)
        slopes, constant = self.coefficients(parameters)
        pairs = zip(self.features(x), slopes, strict=True)
        each = row_products(present, constant) + sum(row_products(present * f, c) for f, c in pairs)
        total, base = logsumexp(each + xp.log(weights)), self.log_base(x, parameters)
        return total if base is None else total + xp.sum(present * base, axis=-1)
