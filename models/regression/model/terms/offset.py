"""`offset(x)`: a term whose coefficient is 1."""

from dataclasses import dataclass
from typing import Any

from cb_ppl.core.arrays import Array

from ...formula.tree import Call
from ..sites import Values
from .base import Context, Term


@dataclass(frozen=True)
class Offset(Term):
    function = "offset"

    @classmethod
    def parse(cls, node: Call, context: Context) -> list[Term]:
        if len(node.arguments) != 1 or node.keywords:
            raise ValueError(f"{node.text} must be one column of numbers, as in offset(log(z)).")
        encoding, _ = context.encode_amounts(node)
        return [cls((), encoding)]

    def value(self, reported: Values, design: Any) -> Array:
        return design[:, 0]
