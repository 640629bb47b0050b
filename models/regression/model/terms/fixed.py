"""Coefficients of a formula's plain terms, and a parameter that all rows share."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array

from ...formula.encoding import Encoding
from ..sites import Site, Values
from .aliases import Aliases
from .base import Axes, Term, times
from .context import Context

_ROUNDING = 1e-12
"""A column's scale counts as 0 if it is below this share of its mean."""
_PRIOR_SD = 2.5
"""The default prior's sd, in the predictor's unit, for a change of one sd in the covariate."""


def weighted_moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's mean and sd, as if a row of weight k stood there k times."""
    averages = np.average(x, axis=0, weights=weights)
    variances = np.average((x - averages) ** 2, axis=0, weights=weights)
    varies = np.ptp(x[weights > 0], axis=0) > 0  # rounding gives a constant a variance above 0
    return averages, np.where(varies, np.sqrt(variances), 0)


@dataclass(frozen=True)
class Fixed(Term[np.ndarray]):
    """Its site holds standardised coefficients: the user's are shift + matrix · those."""

    encoding: Encoding = field(compare=False)  # None in a sampler's copy
    matrix: np.ndarray
    shift: np.ndarray
    of: str = field(compare=False)  # None in a sampler's copy
    """The name of the parameter that it predicts, unless that is the mean."""
    aliases: Aliases | None = field(default=None, compare=False)

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        x: np.ndarray,
        context: Context,
        centre: float,
        unit: float,
        of: str = "",
        aliases: Aliases | None = None,
    ) -> Self:
        """Standardise the columns of `x`. The intercept's prior and start lie at `centre`."""
        if not encoding.names:
            raise ValueError("The formula must give at least one term that is not random.")
        name = f"{of}_coefficients" if of else "coefficients"
        labels = [f"{name}[{term}]" if of else term for term in encoding.names]
        intercept = np.array([term == "Intercept" for term in encoding.names])
        # A prior that the user gives the intercept is about x = 0, so then nothing is centred.
        centred = intercept.any() and labels[intercept.argmax()] not in context.priors.given
        averages, spreads = weighted_moments(x, context.weights)
        means = np.where(intercept, 0, averages) * centred
        sizes = np.hypot(spreads, averages - means)  # the root mean square about `means`
        scales = np.where(sizes > _ROUNDING * np.abs(averages), sizes, 1) / unit
        matrix = np.diag(1 / scales) - np.outer(intercept, means / scales)

        # A constant column has no sd, so its value sets the width of its prior.
        of_constants = np.where(averages != 0, np.abs(averages), 1)
        widths = np.where(spreads > 0, spreads, of_constants)
        priors = [
            context.priors.pair(label, (0, _PRIOR_SD * unit / width))
            for label, width in zip(labels, widths, strict=True)
        ]
        # The centre goes into the shift where the intercept is centred, and else into its start.
        shift = centre * centred * intercept
        start = intercept * (0 if centred else centre * scales)
        site = Site.of(name, "Normal", np.transpose(priors) * scales, start)
        return cls((site,), encoding, matrix, shift, of, aliases)

    @property
    def name(self) -> str:
        """The name of its coefficients, as a site and in the posterior."""
        (site,) = self.sites
        return site.name

    def design(self, table: pd.DataFrame) -> np.ndarray:
        x = self.encoding.matrix(table)
        if self.aliases:
            self.aliases.check(table)
        return x

    def report(self, values: Values) -> Values:
        return {self.name: self.shift + times(values[self.name], self.matrix)}

    def value(self, reported: Values, design: np.ndarray) -> Array:
        return times(reported[self.name], design)

    def axes(self) -> Axes:
        axis = f"{self.of}_term" if self.of else "term"
        return {self.name: {axis: self.encoding.names}}


@dataclass(frozen=True)
class Constant(Term[None]):
    """A predictor that all rows share: the free coordinate of its one site."""

    def value(self, reported: Values, design: None) -> Array:
        (site,) = self.sites
        return site.free(reported[site.name])[..., None]
