"""The sds and correlations of the effects that one level of a group has."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cb_ppl.core.arrays import Array, namespace

from ..sites import Site, Values
from .base import Context

_LKJ = 2.0
"""The shape of the correlations' prior, which leans a little towards none."""


@dataclass(frozen=True)
class Covariance:
    """Its sites are each effect's sd, and any partial correlations on (0, 1)."""

    suffixes: tuple[str, ...]
    """One for each effect."""
    units: np.ndarray
    """Of each effect's sd: the predictor's unit over the typical size of its covariate."""
    correlation: str | None
    """The name of the correlations' site, if there is one."""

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
        units = context.unit / np.sqrt(np.mean(x**2, axis=0))
        scales = [
            context.priors.scale(f"group_sd{s}", u) / u
            for s, u in zip(suffixes, units, strict=True)
        ]
        sites = [
            Site.of(f"group_sd{one}", "HalfNormal", [scale], np.log(0.3 * scale))
            for one, scale in zip(suffixes, scales, strict=True)
        ]
        correlation = None
        if correlated and len(suffixes) > 1:
            # Independent betas on the partial correlations make the LKJ law (Lewandowski et al.).
            shapes = _LKJ + (len(suffixes) - 2 - np.tril_indices(len(suffixes), -1)[1]) / 2
            correlation = f"group_correlation{suffix}"
            sites.append(Site.of(correlation, "Beta", (shapes, shapes)))
        return cls(tuple(suffixes), units, correlation), sites

    def _correlation_factor(self, values: Values) -> list[list[Any]]:
        """Cholesky's, as rows of entries."""
        size, rows = len(self.suffixes), []
        partials = None if self.correlation is None else values[self.correlation]
        for i in range(size):
            row, left = [], 1.0
            for j in range(i):
                partial = 0.0 if partials is None else 2 * partials[..., i * (i - 1) // 2 + j] - 1
                row.append(partial * left)
                left = left * (1 - partial**2) ** 0.5
            rows.append([*row, left] + [0.0] * (size - i - 1))
        return rows

    def _sds(self, values: Values) -> list[Array]:
        return [self.units[i] * values[f"group_sd{one}"] for i, one in enumerate(self.suffixes)]

    def factor(self, values: Values) -> Array:
        sds, rows = self._sds(values), self._correlation_factor(values)
        xp = namespace(*sds)
        rows = [
            xp.stack([sd * entry for entry in row], axis=-1)
            for sd, row in zip(sds, rows, strict=True)
        ]
        return xp.stack(rows, axis=-2)

    def _pairs(self) -> dict[str, tuple[int, int]]:
        """The correlations' names."""
        if (name := self.correlation) is None:
            return {}
        pairs = list(itertools.combinations(range(len(self.suffixes)), 2))
        return {name + (f"_{i + 1}_{j + 1}" if len(pairs) > 1 else ""): (i, j) for i, j in pairs}

    def report(self, values: Values) -> Values:
        rows, sds = self._correlation_factor(values), self._sds(values)
        reported = {f"group_sd{one}": sd for one, sd in zip(self.suffixes, sds, strict=True)}
        for name, (i, j) in self._pairs().items():
            reported[name] = sum(a * b for a, b in zip(rows[i], rows[j], strict=True))
        return reported

    def draw(self, reported: Values, rng: np.random.Generator) -> np.ndarray:
        """A new level's effects for each reported draw, of shape (draws, effects)."""
        sds = np.stack([reported[f"group_sd{suffix}"] for suffix in self.suffixes], axis=-1)
        correlations = np.tile(np.eye(sds.shape[-1]), (len(sds), 1, 1))
        for name, (i, j) in self._pairs().items():
            correlations[:, i, j] = correlations[:, j, i] = reported[name]
        roots = np.linalg.cholesky(correlations + 1e-12 * np.eye(sds.shape[-1]))
        return sds * np.einsum("dij,dj->di", roots, rng.normal(size=sds.shape))
