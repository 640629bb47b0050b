"""The operators of a formula's arithmetic, and the limits that keep their results small."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .arguments import AMOUNTS, ANYTHING, SHORT_VALUES, VALUES, Array, Rule, Signature
from .limits import MAX_LENGTH
from .spelling import CARET

_MAX_BITS = 1024
"""A whole number with more is beyond every float."""


class Operator(NamedTuple):
    function: Callable[..., object]
    signature: Signature | None
    """It is None if the operator needs trust."""


def _two(rule: Rule) -> Signature:
    return Signature({"the left side": rule, "the right side": rule})


def _power(base: object, exponent: object) -> object:
    """Refuse huge powers. Python's whole numbers have no end, so `9**9**9` would take hours."""
    if isinstance(base, int) and isinstance(exponent, int):
        _check_bits((abs(base).bit_length() - 1) * max(exponent, 0))
    return operator.pow(base, exponent)


def _shift(number: object, places: object) -> object:
    if isinstance(places, int):
        _check_bits(places)
    return operator.lshift(number, places)


def _check_bits(bits: int) -> None:
    if bits > _MAX_BITS:
        raise OverflowError("the number is too large")


def _times(left: object, right: object) -> object:
    for items, count in ((left, right), (right, left)):
        if isinstance(items, str | list | tuple) and isinstance(count, int):
            if len(items) * count > MAX_LENGTH:
                raise OverflowError("the repeated text or list is too long")
            return items * count
    return operator.mul(left, right)


def _exclusive_or(left: object, right: object) -> object:
    kinds = {np.asarray(side).dtype.kind for side in (left, right)}
    if kinds != {"b"}:
        raise TypeError("^ is Python's exclusive or. For a power, write **")
    return operator.xor(left, right)


def _lambda() -> object:
    raise TypeError("a formula has no lambda. Write arithmetic on whole columns, as in I(x**2)")


COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC: dict[str, Callable[..., object]] = {
    "-": operator.sub,
    "*": _times,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _power,
    CARET: _power,
    "<<": _shift,
    ">>": operator.rshift,
}
"""Only numbers make sense here, whereas + also joins text."""
_SIGNS: dict[str, Callable[..., object]] = {
    "unary -": operator.neg,
    "unary +": operator.pos,
    "unary ~": operator.invert,
}
LOGIC = ("&", "|", "^", "unary ~")
COLLECTIONS: dict[str, Callable[[list[object]], object]] = {
    "list": list,
    "tuple": tuple,
    "set": set,
}

OPERATORS = {
    **{symbol: Operator(function, _two(VALUES)) for symbol, function in COMPARISONS.items()},
    **{symbol: Operator(function, _two(AMOUNTS)) for symbol, function in ARITHMETIC.items()},
    **{s: Operator(function, Signature({"it": AMOUNTS})) for s, function in _SIGNS.items()},
    **{s: Operator(function, Signature({"it": ANYTHING})) for s, function in COLLECTIONS.items()},
    "+": Operator(operator.add, _two(SHORT_VALUES)),
    "&": Operator(operator.and_, _two(AMOUNTS)),
    "|": Operator(operator.or_, _two(AMOUNTS)),
    "^": Operator(_exclusive_or, _two(AMOUNTS)),
    "dict": Operator(lambda keys, values: dict(zip(keys, values, strict=True)), _two(ANYTHING)),
    "@": Operator(operator.matmul, None),
    "lambda": Operator(_lambda, None),
    "slice": Operator(slice, None),
    "subscript": Operator(operator.getitem, None),
}


def check_shapes(values: Sequence[object]) -> None:
    """Refuse operands that would pair each row with every other.

    NumPy does so with a column and a matrix of one column, and pandas with repeated row labels.
    """
    series = [value for value in values if isinstance(value, pd.Series)]
    if len(series) > 1 and not all(one.index.is_unique for one in series):
        raise ValueError("it combines columns whose rows have repeated labels")
    shapes = [value.shape for value in values if isinstance(value, Array)]
    if len(set(shapes)) < 2:
        return
    try:
        size = math.prod(np.broadcast_shapes(*shapes))
    except ValueError:  # they are not combined cell by cell, or the function will say so itself
        return
    if size > max(map(math.prod, shapes)):
        raise ValueError(f"the shapes {shapes} would pair each row with every other")
