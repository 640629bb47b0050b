"""What a term is."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array, namespace

from ....support.choices import REGRESSION_TERMS
from ....support.registry import Registry
from ...formula import spelling
from ...formula.encoding import Encoding
from ...formula.expansion import expand
from ...formula.limits import Budget
from ...formula.tree import Call, Node, Number, Sum, Summand
from ..sites import Priors, Site, Values

_KINDS: Registry[type["Term"]] = REGRESSION_TERMS


@dataclass
class Context:
    """What a term is made from."""

    table: pd.DataFrame
    weights: np.ndarray
    priors: Priors
    unit: float
    """How much the predictor changes where the logit of the mean response changes by 1."""
    budget: Budget
    """The work that the formulas may still ask for, and whether they are trusted."""
    spare: list[str]
    """The columns that a dot stands for."""
    suffixes: set[str] = field(default_factory=set)

    def encode(
        self, summands: Sequence[Summand], intercept: bool = True, numeric: bool = False
    ) -> tuple[Encoding, np.ndarray]:
        """Return the encoding of plain terms, and its matrix for the fit's rows."""
        start = [Summand(True, Number("1"))] if intercept else []
        side = Sum("", (*start, *summands))
        for node in side.walk():
            if kind_of(node) is not None:
                raise ValueError(
                    f"{node.text} must stand alone between + signs, in the formula of the mean. "
                    "It cannot be part of another term."
                )
        terms = expand(side, self.spare, self.budget)
        return Encoding.fit(terms, self.table, self.budget, numeric)

    def encode_amounts(self, call: Call) -> tuple[Encoding, np.ndarray]:
        """Encode each positional argument of a call as one column of numbers."""
        inside = (spelling.call(spelling.name("I"), [one], {}) for one in call.arguments)
        encoding, x = self.encode([Summand(True, node) for node in inside], intercept=False)
        if encoding.levels or x.shape[1] != len(call.arguments):
            raise ValueError(f"Each argument of {call.text} must be its own column of numbers.")
        return encoding, x

    def suffix(self, kind: str, detail: str) -> str:
        """Nothing for the first term of a kind, and then one that tells it from the others."""
        numbered = (as_suffix(f"{detail} {n}") for n in itertools.count(2))
        options = itertools.chain(["", as_suffix(detail)], numbered)
        suffix = next(option for option in options if kind + option not in self.suffixes)
        self.suffixes.add(kind + suffix)
        return suffix


def kind_of(node: Node) -> type["Term"] | None:
    """Find the kind of term that claims a node of a formula."""
    return next((kind for kind in _KINDS.values() if kind.claims(node)), None)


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

    function: ClassVar[str]
    """The name of the call that asks for this term, unless it has a `claims` of its own."""

    @classmethod
    def claims(cls, node: Node) -> bool:
        """Say whether a summand of a formula asks for this term."""
        return isinstance(node, Call) and node.name == cls.function

    @classmethod
    def parse(cls, node: Any, context: Context) -> list["Term"]:
        """Make the terms of a summand, whose type is whichever `claims` accepts."""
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
        """Roots of covariances, of shape (…, blocks or 1, size, size), from the other sites."""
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
