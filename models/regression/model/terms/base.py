"""What a term is."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array, namespace

from ...formula.encoding import Encoding, parse
from ..sites import Priors, Site, Values

KINDS: list[type["Term"]] = []


@dataclass
class Context:
    """What a term is made from."""

    table: pd.DataFrame
    weights: np.ndarray
    priors: Priors
    unit: float
    """How much the predictor changes where the logit of the mean response changes by 1."""
    trusted: bool
    spare: list[str]
    """The columns that a dot stands for."""
    suffixes: set[str] = field(default_factory=set)

    def encode(self, formula: str, numeric: bool = False) -> tuple[Encoding, np.ndarray]:
        terms = parse(formula, self.spare, list(self.table.columns), self.trusted)
        return Encoding.fit(terms, self.table, numeric)

    def suffix(self, kind: str, detail: str) -> str:
        """Nothing for the first term of a kind, and then one that tells it from the others."""
        options = ["", *(as_suffix(f"{detail} {n}" if n > 1 else detail) for n in range(1, 99))]
        suffix = next(option for option in options if kind + option not in self.suffixes)
        self.suffixes.add(kind + suffix)
        return suffix


def as_suffix(text: str) -> str:
    return "_" + re.sub(r"\W+", "_", text).strip("_")


@dataclass(frozen=True)
class Term:
    """A part of a predictor that is linear in its sites' free coordinates.

    Fields with `compare=False` serve the user's side alone; `report` and `value` never read them,
    and are written for any array library.
    """

    sites: tuple[Site, ...]
    encoding: Encoding | None = field(compare=False)

    pattern: ClassVar[str]
    """A regular expression for the summand of a formula that asks for this term."""

    def __init_subclass__(cls) -> None:
        if "pattern" in vars(cls):
            KINDS.append(cls)

    @classmethod
    def parse(cls, match: re.Match, context: Context) -> list["Term"]:
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        """All that it reads from a table."""
        return self.encoding.columns if self.encoding else []

    def design(self, table: pd.DataFrame) -> Any:
        """The arrays that `value` needs for these rows."""
        return self.encoding.matrix(table) if self.encoding else None

    def report(self, values: Values) -> Values:
        """From the sites' values to the parameters in the user's units."""
        return {site.name: values[site.name] for site in self.sites}

    def value(self, reported: Values, design: Any) -> Array:
        """Of shape (…, rows), or (…, 1) if all rows share it."""
        raise NotImplementedError

    def axes(self) -> dict[str, dict[str, Any]]:
        """For each reported array that has one: its axis, by name, with the labels along it."""
        vectors = (site for site in self.sites if len(site.shape) == 1)
        return {site.name: {f"{site.name}_part": np.arange(*site.shape)} for site in vectors}


@dataclass(frozen=True)
class RandomTerm(Term):
    """Its last site holds standard normal numbers of shape (blocks, size), which `factor` scales.

    Laplace's method integrates that site out.
    """

    def factor(self, values: Values) -> Array:
        """Lower triangles of shape (…, blocks or 1, size, size), from the other sites."""
        raise NotImplementedError

    def basis(self, design: Any) -> Any:
        """The matrix, dense or sparse, that takes the flattened `effects` to the rows."""
        raise NotImplementedError

    def effects(self, values: Values) -> Array:
        standard = values[self.sites[-1].name]
        return namespace(standard).sum(self.factor(values) * standard[..., None, :], axis=-1)


def times(coefficients: Array, x: Array) -> Array:
    """x·coefficients, for coefficients with any leading axes."""
    return coefficients @ x.T
