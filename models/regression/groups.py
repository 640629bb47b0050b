"""`(1 + x | site)`: normal random effects for each level of a factor, uncorrelated with `||`."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import clamp

from ..data import factors
from ..data.checks import complete
from ..data.tables import find_column
from .formula.encoding import Encoding
from .formula.tree import Bar, Cost, Node
from .priors import Site, Values
from .terms import Axes, Context, GroupDesign, RandomTerm, Term, as_suffix, weighted_moments

UNSEEN = -1
"""The code of a level that the fit has not seen."""

_HINT = ' To draw effects for new levels, pass unseen="draw" (--unseen draw).'

_LKJ = 2.0
"""The shape of the correlations' prior, which leans a little towards none."""
_PRIOR_SCALE = 2.5
"""The scale of an sd's default prior, in the predictor's unit, as in brms."""
_START = 0.3
"""An sd starts at this, which is typical of real groups, or lower under a tight prior."""

_MAX_EFFECTS = 10
"""The most effects for each level. Ten already have 45 correlations."""


@dataclass(frozen=True)
class Grouping:
    """The columns that name a row's group, and the levels that the fit has seen."""

    columns: list[str]
    levels: pd.Index
    """The values of one column, or a MultiIndex of the tuples that several have together."""

    @classmethod
    def fit(cls, columns: Sequence[str], table: pd.DataFrame) -> Self:
        values = _read(table, columns)
        if len(values) == 1:
            return cls(list(columns), factors.levels(values[0]))
        codes, uniques = zip(*(pd.factorize(column, sort=True) for column in values), strict=True)
        tuples = pd.MultiIndex(uniques, codes, names=list(columns)).unique()
        labels = _joined(tuples)
        factors.warn_of_lookalikes(labels.unique(), ":".join(columns))
        # Saved fits hold the effects in the order of the labels. The values settle any tie.
        by_label, _ = pd.factorize(labels, sort=True)
        keys = np.array([by_label, *tuples.codes])
        order = np.lexsort(keys[::-1])  # it sorts by its last key first
        return cls(list(columns), tuples[order])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def labels(self) -> pd.Index:
        """Each level as text, such as "north:3". Two tuples may have the same."""
        return _joined(self.levels)

    @property
    def coordinates(self) -> pd.Index:
        """The levels as a posterior shows them: values, or labels that are made unique."""
        if not isinstance(self.levels, pd.MultiIndex):
            return self.levels
        labels = list(self.labels)
        counts = Counter(labels)
        taken = set(labels)
        for index, label in enumerate(labels):
            if counts[label] > 1:
                text = repr(tuple(map(str, self.levels[index])))
                while text in taken:
                    text += "'"
                labels[index] = text
                taken.add(text)
        return pd.Index(labels)

    def codes(self, table: pd.DataFrame, allow_unseen: bool = False) -> np.ndarray:
        """Return each row's index among the levels, or `UNSEEN`."""
        values = _read(table, self.columns)
        if isinstance(self.levels, pd.MultiIndex):
            each = list(map(factors.places, values, self.levels.levels))
            known = pd.MultiIndex.from_arrays(self.levels.codes)
            found = known.get_indexer(pd.MultiIndex.from_arrays(each))
        else:
            found = factors.places(values[0], self.levels)
        unseen = found == UNSEEN
        if unseen.any() and not allow_unseen:
            new = _joined(pd.MultiIndex.from_arrays([column[unseen] for column in values]).unique())
            raise factors.unseen_levels(self.name, new, self.labels, _HINT)
        return found


def _read(table: pd.DataFrame, columns: Sequence[str]) -> list[pd.Series]:
    return [complete(find_column(table, name)) for name in columns]


def _joined(levels: pd.Index) -> pd.Index:
    texts = (levels.get_level_values(i).to_series().astype(str) for i in range(levels.nlevels))
    return pd.Index([":".join(parts) for parts in zip(*texts, strict=True)])


@dataclass(frozen=True)
class Covariance:
    """The covariance of one level's effects. Its sites are sds and partial correlations.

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
            kind = "HalfNormal" if priors.label(name) in priors.given else "HalfStudentT"
            sites.append(Site.of(name, kind, [scale], np.log(_START * min(scale, 1))))
        correlation = f"group_correlation{suffix}" if correlated else None
        if correlation is not None:
            # Independent betas on the partial correlations give the LKJ prior (Lewandowski et al.).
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
        """Return the name of each correlation, with the indices of its two effects."""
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
        """Describe each reported name, given the names of the effects' terms."""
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


@dataclass(frozen=True)
class Group(RandomTerm[GroupDesign]):
    """The term `(effects | columns)`. Its sites are its covariance's, then the standard effects."""

    encoding: Encoding = field(compare=False)
    covariance: Covariance
    grouping: Grouping = field(compare=False)

    @classmethod
    def claims(cls, node: Node) -> bool:
        return isinstance(node, Bar)

    @classmethod
    def parse(cls, node: Bar, context: Context) -> list[Term]:
        return [cls._fit(node, names, context) for names in node.groupings]

    @classmethod
    def _fit(cls, bar: Bar, names: Sequence[str], context: Context) -> Self:
        """Make the term that has a level for each combination of these columns."""
        effects, correlated = bar.effects, bar.correlated
        encoding, x = context.encode(effects.summands)
        if not 1 <= x.shape[1] <= _MAX_EFFECTS or not x.any(axis=0).all():
            raise ValueError(
                f"({effects.text} | …) must give 1 to {_MAX_EFFECTS} terms that are not 0."
            )
        context.budget.spend(Cost.ENCODING, len(names))
        grouping = Grouping.fit(names, context.table)
        suffix = context.suffix("group", " ".join(names))
        suffixes = [
            suffix if term == "Intercept" else suffix + as_suffix(term) for term in encoding.names
        ]
        if len(set(suffixes)) < len(suffixes):  # some terms differ only in their punctuation
            suffixes = [f"{one}_{index}" for index, one in enumerate(suffixes, 1)]
        context.suffixes |= {"group" + one for one in suffixes}
        covariance, sites = Covariance.fit(encoding.names, x, suffix, suffixes, correlated, context)
        standard = np.zeros((len(grouping.levels), len(suffixes)))
        sites.append(Site.of(f"group_effects{suffix}", "Normal", (standard, 1)))
        return cls(tuple(sites), encoding, covariance, grouping)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *self.grouping.columns]

    @property
    def effect_names(self) -> list[str]:
        """The reported arrays, one for each column of the design."""
        return [f"group_effects{suffix}" for suffix in self.covariance.suffixes]

    def design(self, table: pd.DataFrame) -> GroupDesign:
        return GroupDesign(self.encoding.matrix(table), self.grouping.codes(table))

    def factor(self, values: Values) -> Array:
        return self.covariance.factor(values)[..., None, :, :]

    def report(self, values: Values) -> Values:
        effects = self.effects(values)
        each = {name: effects[..., i] for i, name in enumerate(self.effect_names)}
        return self.covariance.report(values) | each

    def value(self, reported: Values, design: GroupDesign) -> Array:
        each = (reported[name][..., design.codes] for name in self.effect_names)
        return sum(effects * design.x[:, i] for i, effects in enumerate(each))

    def basis(self, design: GroupDesign) -> sparse.csr_array:
        rows, size = design.x.shape
        # Each row holds its covariates in the block of its own level.
        columns = design.codes[:, None] * size + np.arange(size)
        row_starts = np.arange(rows + 1) * size
        shape = rows, len(self.grouping.levels) * size
        return sparse.csr_array((design.x.ravel(), columns.ravel(), row_starts), shape)

    def axes(self) -> Axes:
        axis = self.effects_site.name.replace("_effects", "", 1)
        coordinates = self.grouping.coordinates
        return {name: {axis: coordinates} for name in self.effect_names}
