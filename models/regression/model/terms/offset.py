"""`offset(x)`: a term whose coefficient is 1."""

from dataclasses import dataclass

import numpy as np

from cb_ppl.core.arrays import Array

from ...formula.tree import Call
from ..sites import Values
from .base import Term
from .context import Context


@dataclass(frozen=True)
class Offset(Term[np.ndarray]):
    function = "offset"

    @classmethod
    def parse(cls, node: Call, context: Context) -> list[Term]:
        if len(node.arguments) != 1 or node.keywords:
            raise ValueError(f"{node.text} must be one column of numbers, as in offset(log(z)).")
        encoding, _ = context.encode_amounts(node)
        return [cls((), encoding)]

    def value(self, reported: Values, design: np.ndarray) -> Array:
        return design[:, 0]
