"""What terms are made from: the table, the priors, and the names that are taken."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ...formula.encoding import Encoding
from ...formula.expansion import expand
from ...formula.tree import Budget, Call, Name, Node, Number, Sum, Summand
from ..sites import Priors


@dataclass
class Context:
    """All terms of a model are made from one context, in turn."""

    table: pd.DataFrame
    weights: np.ndarray
    priors: Priors
    budget: Budget
    """The work that the formulas may still ask for, and whether they are trusted."""
    kind_of: Callable[[Node], type | None]
    """It finds the kind of term, if any, that claims a node."""
    unit: float = 1.0
    """The change in the predictor where the logit of the mean response changes by 1."""
    spare: list[str] = field(default_factory=list)
    """The columns that a dot stands for."""
    suffixes: set[str] = field(default_factory=set)
    """The suffixes that are taken, each after the kind of its term."""

    def encode(
        self, summands: Sequence[Summand], intercept: bool = True, numeric: bool = False
    ) -> tuple[Encoding, np.ndarray]:
        """Return the encoding of plain terms, and its matrix for the fit's rows."""
        start = [Summand(True, Number("1"))] if intercept else []
        side = Sum("", (*start, *summands))
        for node in side.walk():
            if self.kind_of(node):
                raise ValueError(
                    f"{node.text} must stand alone between + signs, in the formula of the mean. "
                    "It cannot be part of another term."
                )
        terms = expand(side, self.spare, self.budget)
        return Encoding.fit(terms, self.table, self.budget, numeric)

    def encode_amounts(self, call: Call) -> tuple[Encoding, np.ndarray]:
        """Encode each positional argument of a call as one column of numbers."""
        inside = (Call(f"I({one.text})", Name("I", "I"), (one,)) for one in call.arguments)
        encoding, x = self.encode([Summand(True, node) for node in inside], intercept=False)
        if encoding.levels or x.shape[1] != len(call.arguments):
            raise ValueError(f"Each argument of {call.text} must be its own column of numbers.")
        return encoding, x

    def suffix(self, kind: str, detail: str) -> str:
        """Take a suffix that tells a term from others of its kind. The first one's is empty."""
        numbered = (as_suffix(f"{detail} {n}") for n in itertools.count(2))
        options = itertools.chain(["", as_suffix(detail)], numbered)
        suffix = next(option for option in options if kind + option not in self.suffixes)
        self.suffixes.add(kind + suffix)
        return suffix


def as_suffix(text: str) -> str:
    return "_" + re.sub(r"\W+", "_", text).strip("_")
