"""`(1 + x | site)`: normal effects for each level of a factor. `||` leaves them uncorrelated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array

from ...formula.encoding import Encoding
from ...formula.grouping import Grouping
from ...formula.tree import Bar, Cost, Node, Sum
from ..sites import Site, Values
from .base import Axes, GroupDesign, RandomTerm, Term
from .context import Context, as_suffix
from .covariance import Covariance

MAX_EFFECTS = 10
"""The most effects for each level. So many already have 45 correlations."""


@dataclass(frozen=True)
class Group(RandomTerm[GroupDesign]):
    """Its sites are those of its covariance, and then the standard effects."""

    encoding: Encoding = field(compare=False)  # None in a sampler's copy
    covariance: Covariance
    grouping: Grouping = field(compare=False)  # None in a sampler's copy

    @classmethod
    def claims(cls, node: Node) -> bool:
        return isinstance(node, Bar)

    @classmethod
    def parse(cls, node: Bar, context: Context) -> list[Term]:
        return [cls.fit(node.effects, names, node.correlated, context) for names in node.groupings]

    @classmethod
    def fit(cls, effects: Sum, names: Sequence[str], correlated: bool, context: Context) -> Self:
        """Make the term `(effects | names)`, with a level for each combination of those columns."""
        encoding, x = context.encode(effects.summands)
        if not 1 <= x.shape[1] <= MAX_EFFECTS or not x.any(axis=0).all():
            raise ValueError(
                f"({effects.text} | …) must give 1 to {MAX_EFFECTS} terms that are not 0."
            )
        context.budget.spend(Cost.ENCODING, len(names))
        grouping = Grouping.fit(names, context.table)
        suffix = context.suffix("group", " ".join(names))
        suffixes = [
            suffix if term == "Intercept" else suffix + as_suffix(term) for term in encoding.names
        ]
        if len(set(suffixes)) < len(suffixes):  # some terms differ only in their punctuation
            suffixes = [f"{one}_{place}" for place, one in enumerate(suffixes, 1)]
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
