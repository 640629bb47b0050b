"""`(1 + x | site)`: normal effects for each level of a factor. `||` leaves them uncorrelated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array

from ...formula.grouping import Grouping
from ...formula.limits import Cost
from ...formula.tree import Bar, Node, Sum
from ..sites import Site, Values
from .base import Context, RandomTerm, Term, as_suffix
from .covariance import Covariance

MAX_EFFECTS = 10


@dataclass(frozen=True)
class Group(RandomTerm):
    """Its sites are those of its covariance, and then the standard effects."""

    covariance: Covariance
    grouping: Grouping = field(compare=False)

    @classmethod
    def claims(cls, node: Node) -> bool:
        return isinstance(node, Bar)

    @classmethod
    def parse(cls, node: Bar, context: Context) -> list[Term]:
        return [cls.fit(node.effects, names, node.correlated, context) for names in node.groupings]

    @classmethod
    def fit(cls, effects: Sum, names: Sequence[str], correlated: bool, context: Context) -> Self:
        encoding, x = context.encode(effects.summands)
        if not 1 <= x.shape[1] <= MAX_EFFECTS or not x.any(axis=0).all():
            raise ValueError(
                f"({effects.text} | …) must give 1 to {MAX_EFFECTS} terms that are not 0."
            )
        context.budget.spend(Cost.ENCODING, len(names))
        grouping = Grouping.fit(names, context.table)
        suffix = context.suffix("group", " ".join(names))
        suffixes = [suffix + ("" if x == "Intercept" else as_suffix(x)) for x in encoding.names]
        if len(set(suffixes)) < len(suffixes):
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

    def design(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return super().design(table), self.grouping.codes(table)

    def factor(self, values: Values) -> Array:
        return self.covariance.factor(values)[..., None, :, :]

    def report(self, values: Values) -> Values:
        effects = self.effects(values)
        each = {name: effects[..., i] for i, name in enumerate(self.effect_names)}
        return self.covariance.report(values) | each

    def value(self, reported: Values, design: Any) -> Array:
        x, codes = design
        each = (reported[name][..., codes] for name in self.effect_names)
        return sum(effects * x[:, i] for i, effects in enumerate(each))

    def basis(self, design: Any) -> sparse.csr_array:
        x, codes = design
        columns = codes[:, None] * x.shape[1] + np.arange(x.shape[1])
        starts, shape = (
            np.arange(len(x) + 1) * x.shape[1],
            (len(x), len(self.grouping.levels) * x.shape[1]),
        )
        return sparse.csr_array((x.ravel(), columns.ravel(), starts), shape)

    def axes(self) -> dict[str, dict[str, Any]]:
        axis = self.sites[-1].name.replace("_effects", "", 1)
        coordinates = self.grouping.coordinates
        return {name: {axis: coordinates} for name in self.effect_names}
