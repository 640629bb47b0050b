"""`offset(x)`: a term whose coefficient is 1."""

import re
from dataclasses import dataclass
from typing import Any

from cb_ppl.core.arrays import Array

from ..sites import Values
from .base import Context, Term


@dataclass(frozen=True)
class Offset(Term):
    pattern = r"offset\s*\((.*)\)"

    @classmethod
    def parse(cls, match: re.Match, context: Context) -> list[Term]:
        encoding, x = context.encode(f"0 + I({match[1]})")
        if x.shape[1] != 1 or encoding.levels:
            raise ValueError(f"{match[0]} must be one column of numbers.")
        return [cls((), encoding)]

    def value(self, reported: Values, design: Any) -> Array:
        return design[:, 0]
