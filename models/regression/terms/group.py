"""`(1 + x | site)`: normal effects for each level of a factor. `||` leaves them uncorrelated."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array, namespace

from ...data import factors
from ...data.checks import complete
from ...data.tables import find_column
from ..formula import split_outside_brackets
from ..sites import Site, Values
from .base import Context, RandomTerm, Term, as_suffix

MAX_EFFECTS = 10
_LKJ = 2.0
"""The shape of the correlations' prior, which leans a little towards none."""


def factor_names(text: str) -> list[list[str]]:
    """`a/b` is a and a:b, and `a:b` has a level for each pair."""
    nested = [split_outside_brackets(part, ":") for part in split_outside_brackets(text, "/")]
    names = [
        [re.sub(r"^(?:C|factor)\((.*)\)$", r"\1", x.strip()).strip("`") for x in p] for p in nested
    ]
    return list(itertools.accumulate(names))


def _labels(table: pd.DataFrame, names: list[str]) -> pd.Series:
    first, *others = (complete(find_column(table, name)) for name in names)
    if not others:
        return first
    joined = first.astype(str)
    for other in others:
        joined = joined + ":" + other.astype(str).to_numpy()
    return joined.rename(":".join(names))


@dataclass(frozen=True)
class Group(RandomTerm):
    """Sites: each effect's sd, any partial correlations on (0, 1), and the standard effects."""

    suffixes: tuple[str, ...]
    """One for each effect."""
    units: np.ndarray
    """Of each effect's sd: the predictor's unit over the typical size of its covariate."""
    factors: list[str] = field(compare=False)
    levels: pd.Index = field(compare=False)

    pattern = r"\(([^|]*)(\|\|?)([^|]*)\)"

    @classmethod
    def parse(cls, match: re.Match, context: Context) -> list[Term]:
        return [
            cls.fit(match[1], names, match[2] == "|", context) for names in factor_names(match[3])
        ]

    @classmethod
    def fit(cls, formula: str, names: list[str], correlated: bool, context: Context) -> Self:
        encoding, x = context.encode(formula)
        if not 1 <= x.shape[1] <= MAX_EFFECTS or not x.any(axis=0).all():
            raise ValueError(f"({formula}| …) must give 1 to {MAX_EFFECTS} terms that are not 0.")
        levels = factors.levels(_labels(context.table, names))
        suffix = context.suffix("group", " ".join(names))
        suffixes = [suffix + ("" if x == "Intercept" else as_suffix(x)) for x in encoding.names]
        if len(set(suffixes)) < len(suffixes):
            suffixes = [f"{one}_{place}" for place, one in enumerate(suffixes, 1)]
        context.suffixes |= {"group" + one for one in suffixes}
        units = context.unit / np.sqrt(np.mean(x**2, axis=0))
        scales = [
            context.priors.scale(f"group_sd{s}", u) / u
            for s, u in zip(suffixes, units, strict=True)
        ]
        sites = [
            Site.of(f"group_sd{one}", "HalfNormal", [scale], np.log(0.3 * scale))
            for one, scale in zip(suffixes, scales, strict=True)
        ]
        if correlated and len(suffixes) > 1:
            # Independent betas on the partial correlations make the LKJ law (Lewandowski et al.).
            shapes = _LKJ + (len(suffixes) - 2 - np.tril_indices(len(suffixes), -1)[1]) / 2
            sites.append(Site.of(f"group_correlation{suffix}", "Beta", (shapes, shapes)))
        standard = np.zeros((len(levels), len(suffixes)))
        sites.append(Site.of(f"group_effects{suffix}", "Normal", (standard, 1)))
        return cls(tuple(sites), encoding, tuple(suffixes), units, names, levels)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *self.factors]

    def design(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        hint = " To predict for new groups, pass new_groups=True."
        return super().design(table), factors.codes(_labels(table, self.factors), self.levels, hint)

    def _correlation_factor(self, values: Values) -> list[list[Any]]:
        """Cholesky's, as rows of entries."""
        size, rows = len(self.suffixes), []
        partials = values[self.sites[size].name] if len(self.sites) > size + 1 else None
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
        return xp.stack(rows, axis=-2)[..., None, :, :]

    def _pairs(self) -> dict[str, tuple[int, int]]:
        """The correlations' names."""
        if len(self.sites) == len(self.suffixes) + 1:
            return {}
        name = self.sites[-2].name
        pairs = list(itertools.combinations(range(len(self.suffixes)), 2))
        return {name + (f"_{i + 1}_{j + 1}" if len(pairs) > 1 else ""): (i, j) for i, j in pairs}

    def report(self, values: Values) -> Values:
        effects, rows = self.effects(values), self._correlation_factor(values)
        reported: Values = {}
        for i, (suffix, sd) in enumerate(zip(self.suffixes, self._sds(values), strict=True)):
            reported |= {f"group_sd{suffix}": sd, f"group_effects{suffix}": effects[..., i]}
        for name, (i, j) in self._pairs().items():
            reported[name] = sum(a * b for a, b in zip(rows[i], rows[j], strict=True))
        return reported

    def value(self, reported: Values, design: Any) -> Array:
        x, codes = design
        each = (reported[f"group_effects{suffix}"][..., codes] for suffix in self.suffixes)
        return sum(effects * x[:, i] for i, effects in enumerate(each))

    def value_in_a_new_group(self, reported: Values, x: np.ndarray, seed: Any) -> np.ndarray:
        sds = np.stack([reported[f"group_sd{suffix}"] for suffix in self.suffixes], axis=-1)
        correlations = np.tile(np.eye(sds.shape[-1]), (len(sds), 1, 1))
        for name, (i, j) in self._pairs().items():
            correlations[:, i, j] = correlations[:, j, i] = reported[name]
        roots = np.linalg.cholesky(correlations + 1e-12 * np.eye(sds.shape[-1]))
        noise = np.random.default_rng(seed).normal(size=sds.shape)
        return (sds * np.einsum("dij,dj->di", roots, noise)) @ x.T

    def basis(self, design: Any) -> sparse.csr_array:
        x, codes = design
        columns = codes[:, None] * x.shape[1] + np.arange(x.shape[1])
        starts, shape = np.arange(len(x) + 1) * x.shape[1], (len(x), len(self.levels) * x.shape[1])
        return sparse.csr_array((x.ravel(), columns.ravel(), starts), shape)

    def axes(self) -> dict[str, dict[str, Any]]:
        axis = self.sites[-1].name.replace("_effects", "", 1)
        return {f"group_effects{suffix}": {axis: self.levels} for suffix in self.suffixes}
