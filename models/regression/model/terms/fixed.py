"""Coefficients of a formula's plain terms, and a parameter that all rows share."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cb_ppl.core.arrays import Array

from ....support.messages import listing
from ...formula.encoding import Encoding
from ..sites import Site, Values
from .base import Context, Term, times


def check_rank(x: np.ndarray, terms: list[str]) -> None:
    if len(terms) > len(x):
        raise ValueError(f"There are more terms ({len(terms)}) than rows ({len(x)}).")
    norms = np.linalg.norm(x, axis=0)
    _, strengths, directions = np.linalg.svd(np.linalg.qr(x / np.where(norms > 0, norms, 1), "r"))
    involved = (np.abs(directions[strengths < 1e-9]) > 1e-6).any(axis=0)
    if involved.any():
        named, advice = np.array(terms)[involved], "Remove one."
        if "Intercept" in named and any(name.startswith(("cr(", "cs(", "cc(")) for name in named):
            advice = "A cubic spline holds a constant, unless you give it constraints='center'."
        raise ValueError(
            f"The terms {listing(named)} are collinear or all zero, so the data cannot tell their "
            f"effects apart. {advice}"
        )


def weighted_moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's mean and sd, as if a row of weight k stood there k times."""
    averages = np.average(x, axis=0, weights=weights)
    variances = np.average((x - averages) ** 2, axis=0, weights=weights)
    varies = np.ptp(x[weights > 0], axis=0) > 0  # rounding gives a constant a variance above 0
    return averages, np.where(varies, np.sqrt(variances), 0)


@dataclass(frozen=True)
class Fixed(Term):
    """Its site holds standardised coefficients: the user's are shift + matrix · those."""

    matrix: np.ndarray
    shift: np.ndarray
    of: str = field(compare=False)
    """The name of the parameter that it predicts, unless that is the mean."""

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        x: np.ndarray,
        context: Context,
        centre: float,
        unit: float,
        of: str = "",
    ) -> Self:
        if not encoding.names:
            raise ValueError("The formula must give at least one term that is not random.")
        name = f"{of}_coefficients" if of else "coefficients"
        labels = [f"{name}[{term}]" if of else term for term in encoding.names]
        intercept = np.array([term == "Intercept" for term in encoding.names])
        # A prior that the user gives the intercept is about x = 0, so then nothing is centred.
        centred = intercept.any() and labels[intercept.argmax()] not in context.priors.given
        averages, spreads = weighted_moments(x, context.weights)
        means = np.where(intercept, 0, averages) * centred
        scales = np.hypot(spreads, averages - means)
        scales = np.where(scales > 1e-12 * np.abs(averages), scales, 1) / unit
        matrix = np.diag(1 / scales) - np.outer(intercept, means / scales)

        widths = np.where(spreads > 0, spreads, np.where(averages != 0, np.abs(averages), 1))
        pairs = map(context.priors.pair, labels, ((0, 2.5 * unit / width) for width in widths))
        start = intercept * (0 if centred else centre * scales)
        site = Site.of(name, "Normal", np.transpose(list(pairs)) * scales, start)
        return cls((site,), encoding, matrix, centre * centred * intercept, of)

    def report(self, values: Values) -> Values:
        name = self.sites[0].name
        return {name: self.shift + times(values[name], self.matrix)}

    def value(self, reported: Values, design: Any) -> Array:
        return times(reported[self.sites[0].name], design)

    def axes(self) -> dict[str, dict[str, Any]]:
        assert self.encoding is not None
        axis = f"{self.of}_term" if self.of else "term"
        return {self.sites[0].name: {axis: self.encoding.names}}


@dataclass(frozen=True)
class Constant(Term):
    def value(self, reported: Values, design: Any) -> Array:
        (site,) = self.sites
        return site.free(reported[site.name])[..., None]
