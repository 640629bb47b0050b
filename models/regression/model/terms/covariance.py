"""The sds and correlations of the effects that one level of a group has."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import clamp

from ..sites import Site, Values
from .context import Context
from .fixed import weighted_moments

_LKJ = 2.0
"""The shape of the correlations' prior, which leans a little towards none."""
_PRIOR_SCALE = 2.5
"""The scale of an sd's default prior, in the predictor's unit, as in brms."""
_START = 0.3
"""An sd starts at this, which is typical of real groups, or lower under a tight prior."""


@dataclass(frozen=True)
class Covariance:
    """Its sites are each effect's sd, and any partial correlations on (0, 1).

    Far from the data, an intercept and a slope have a correlation of nearly ±1, which defeats both
    a search and a prior. So the sites of correlated effects describe the intercept at the
    covariates' means. All that is reported describes it at 0, as the formula does.
    """

    suffixes: tuple[str, ...]
    """One for each effect."""
    units: np.ndarray
    """The unit of each effect's sd: the predictor's unit over the typical size of its covariate."""
    correlation: str | None
    """The name of the correlations' site, if there is one."""
    uncentring: np.ndarray | None
    """The matrix that takes centred effects to the user's, if any covariate is centred."""

    @classmethod
    def fit(
        cls,
        terms: list[str],
        x: np.ndarray,
        suffix: str,
        suffixes: list[str],
        correlated: bool,
        context: Context,
    ) -> tuple[Self, list[Site]]:
        """Make the covariance of the effects with the covariates `x`, and its sites."""
        priors = context.priors
        size = len(suffixes)
        names = [f"group_sd{one}" for one in suffixes]
        correlated = correlated and size > 1
        # A prior that the user gives the intercept is about x = 0, so then nothing is centred.
        centred = correlated and terms[0] == "Intercept"
        centred = centred and priors.label(names[0]) not in priors.given

        averages, spreads = weighted_moments(x, context.weights)
        centres = np.where(centred & (spreads > 0), averages, 0)
        widths = np.hypot(spreads, averages - centres)
        units = context.unit / np.where(widths > 0, widths, 1)
        uncentring = None
        if centred:
            uncentring = np.eye(size)
            uncentring[0] -= centres

        sites = []
        for name, unit in zip(names, units, strict=True):
            scale = priors.scale(name, _PRIOR_SCALE * unit) / unit
            # A user who gives a scale means it, whereas the default must let the data overrule it.
            law = "HalfNormal" if priors.label(name) in priors.given else "HalfStudentT"
            sites.append(Site.of(name, law, [scale], np.log(_START * min(scale, 1))))
        correlation = f"group_correlation{suffix}" if correlated else None
        if correlation is not None:
            # Independent betas on the partial correlations make the LKJ law (Lewandowski et al.).
            _, columns = np.tril_indices(size, -1)
            shapes = _LKJ + (size - 2 - columns) / 2
            sites.append(Site.of(correlation, "Beta", (shapes, shapes)))
        return cls(tuple(suffixes), units, correlation, uncentring), sites

    @property
    def _sd_names(self) -> list[str]:
        return [f"group_sd{suffix}" for suffix in self.suffixes]

    @property
    def centred_sd(self) -> str | None:
        """The name of the sd whose site differs from what is reported, if there is one."""
        return None if self.uncentring is None else self._sd_names[0]

    def _correlation_row(self, values: Values, i: int) -> list[Array | float]:
        """Compute a row of the correlations' Cholesky factor, from the partial correlations."""
        row: list[Array | float] = [0.0] * len(self.suffixes)
        length_left = 1.0
        if self.correlation is not None:
            first = i * (i - 1) // 2  # the site holds the lower triangle, row by row
            for j in range(i):
                partial = 2 * values[self.correlation][..., first + j] - 1
                row[j] = partial * length_left
                length_left = length_left * (1 - partial**2) ** 0.5
        row[i] = length_left
        return row

    def centred_factor(self, values: Values) -> Array:
        """Compute the lower Cholesky factor of the centred effects' covariance."""
        rows = []
        for i, name in enumerate(self._sd_names):
            sd = self.units[i] * values[name]
            xp = namespace(sd)
            entries = [sd * entry for entry in self._correlation_row(values, i)]
            rows.append(xp.stack(entries, axis=-1))
        return xp.stack(rows, axis=-2)

    def factor(self, values: Values) -> Array:
        """Compute F, with F·Fᵀ the covariance in the user's units. It need not be triangular."""
        centred = self.centred_factor(values)
        return centred if self.uncentring is None else self.uncentring @ centred

    def _pairs(self) -> dict[str, tuple[int, int]]:
        """Name each correlation, and give the places of its two effects."""
        if self.correlation is None:
            return {}
        pairs = list(itertools.combinations(range(len(self.suffixes)), 2))
        if len(pairs) == 1:
            return {self.correlation: pairs[0]}
        return {f"{self.correlation}_{i + 1}_{j + 1}": (i, j) for i, j in pairs}

    def report(self, values: Values) -> Values:
        """Turn the sites' values into the sds and correlations that users see."""
        factor = self.factor(values)
        xp = namespace(factor)
        sds = xp.sqrt(xp.sum(factor**2, axis=-1))
        reported = {name: sds[..., i] for i, name in enumerate(self._sd_names)}
        for name, (i, j) in self._pairs().items():
            covariance = xp.sum(factor[..., i, :] * factor[..., j, :], axis=-1)
            reported[name] = clamp(covariance / (sds[..., i] * sds[..., j]), -1.0, 1.0)
        return reported

    def labels(self, terms: list[str]) -> dict[str, str]:
        """Say what each reported name means, given the names of the effects' terms."""
        sds = {name: f"sd of {term}" for name, term in zip(self._sd_names, terms, strict=True)}
        pairs = self._pairs().items()
        return sds | {name: f"correlation of {terms[i]} and {terms[j]}" for name, (i, j) in pairs}

    def _sds_and_correlations(self, reported: Values) -> tuple[np.ndarray, np.ndarray]:
        sds = np.stack([reported[name] for name in self._sd_names], axis=-1)
        correlations = np.tile(np.eye(len(self.suffixes)), (len(sds), 1, 1))
        for name, (i, j) in self._pairs().items():
            correlations[:, i, j] = correlations[:, j, i] = reported[name]
        return sds, correlations

    def matrices(self, reported: Values) -> np.ndarray:
        """Compute the effects' covariance for each reported draw."""
        sds, correlations = self._sds_and_correlations(reported)
        return sds[:, :, None] * correlations * sds[:, None, :]

    def draw(self, reported: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw a new level's effects for each reported draw, in the shape (draws, effects)."""
        sds, correlations = self._sds_and_correlations(reported)
        # Far from the origin a correlation is ±1 but for its last digits, and those matter. So
        # nothing may be added to the diagonal, as Cholesky's method would need.
        variances, axes = np.linalg.eigh(correlations)
        roots = (axes * np.sqrt(variances.clip(0))[:, None, :]) @ axes.transpose(0, 2, 1)
        return sds * np.einsum("dij,dj->di", roots, rng.normal(size=sds.shape))
