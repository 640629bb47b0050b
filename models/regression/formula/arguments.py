"""What the known functions take as their arguments."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from .limits import MAX_TERMS, needs_trust

MAX_TEXT = 1000
"""The characters of a label that a formula makes, which every row may then hold a copy of."""
_MAX_STACKED = 100
"""The columns in a list such as that of `np.mean([a, b], axis=0)`, all of which are copied."""

Array = pd.Series | np.ndarray
_SINGLE = int | float | np.number | np.bool_ | np.datetime64 | datetime.date | datetime.timedelta


class Rule(NamedTuple):
    """What one parameter takes."""

    wanted: str
    accepts: Callable[[object], bool]
    is_limit: bool = False
    """A limit guards time and memory, so it holds for trusted formulas too."""


@dataclass(frozen=True)
class Signature:
    """The parameters of a known function. Others, such as `out=`, need trust."""

    positional: Mapping[str, Rule] = field(default_factory=dict)
    named: Mapping[str, Rule] = field(default_factory=dict)
    """Those that can only be given by name."""

    def check(
        self, text: str, arguments: Sequence[object], keywords: Mapping[str, object], trusted: bool
    ) -> None:
        """Refuse arguments that pass a limit, or that need a trust which the formula lacks."""
        rules = {**self.positional, **self.named}
        for name, value in [*zip(self.positional, arguments, strict=False), *keywords.items()]:
            rule = rules.get(name)
            if rule is not None and rule.is_limit and not rule.accepts(value):
                raise ValueError(f"In {text!r}, {name} must be {rule.wanted}.")
            if trusted:
                continue
            if rule is None:
                raise needs_trust(f"holds {text!r}, where {name}= is not a known argument")
            if not rule.accepts(value):
                raise needs_trust(f"holds {text!r}, where {name} is not {rule.wanted}")
        if len(arguments) > len(self.positional) and not trusted:
            raise needs_trust(f"holds {text!r}, which has more arguments than are known")


def is_text(value: object) -> bool:
    """Say whether this is a string, or a column of strings or other Python objects."""
    return isinstance(value, str) or (isinstance(value, Array) and value.dtype.kind in "OUST")


def _is_constant(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= MAX_TEXT
    return value is None or isinstance(value, _SINGLE)


def _is_amounts(value: object) -> bool:
    """Python's own objects are not among these: in a column, they could grow without bound."""
    if isinstance(value, Array):
        return value.dtype.kind in "biufmM"
    return value is None or isinstance(value, _SINGLE)


def _is_values(value: object) -> bool:
    return _is_constant(value) or isinstance(value, Array)


def _is_short(value: object) -> bool:
    if isinstance(value, Array) and is_text(value):
        return all(len(cell) <= MAX_TEXT for cell in np.ravel(value) if isinstance(cell, str))
    return _is_values(value)


def _is_column(value: object) -> bool:
    return isinstance(value, Array) and value.shape[1:] in ((), (1,))


def is_constants(value: object) -> bool:
    if isinstance(value, Array):
        return value.ndim == 1
    return isinstance(value, list | tuple | set | range) and all(map(_is_constant, value))


def _is_stack(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return _is_amounts(value)
    return len(value) <= _MAX_STACKED and all(map(_is_amounts, value))


def _is_few(value: object) -> bool:
    if isinstance(value, list | tuple | set | range | Array):
        return len(value) <= MAX_TERMS + 1 and is_constants(value)
    return _is_constant(value)


def _is_lookup(value: object) -> bool:
    return isinstance(value, dict) and is_constants([*value, *value.values()])


def _is_basis(value: object) -> bool:
    columns = value.values() if isinstance(value, dict) else [None]
    return all(isinstance(column, np.ndarray) and _is_amounts(column) for column in columns)


def at_most(most: int) -> Rule:
    def accepts(value: object) -> bool:
        return value is None or (isinstance(value, int | float) and abs(value) <= most)

    return Rule(f"a number of at most {most:,} in size", accepts, is_limit=True)


def one_of(*choices: object) -> Rule:
    def accepts(value: object) -> bool:
        return isinstance(value, str | type) and value in choices

    return Rule("one of " + ", ".join(repr(x) for x in choices if isinstance(x, str)), accepts)


def either(first: Rule, second: Rule) -> Rule:
    wanted = f"{first.wanted}, or {second.wanted}"
    return Rule(wanted, lambda value: first.accepts(value) or second.accepts(value))


ANYTHING = Rule("anything", lambda value: True)
CONSTANT = Rule("a number or a short string", _is_constant)
CONSTANTS = Rule("a list of numbers or strings", is_constants)
FEW = Rule(f"a list of at most {MAX_TERMS:,} numbers or strings", _is_few, is_limit=True)
LOOKUP = Rule("a dictionary of numbers or strings", _is_lookup)
AMOUNTS = Rule("made of numbers or dates", _is_amounts)
VALUES = Rule("a column or a constant", _is_values)
SHORT_VALUES = Rule(f"made of numbers, or of text of at most {MAX_TEXT:,} characters", _is_short)
COLUMN = Rule("one column", _is_column, is_limit=True)
STACK = Rule(f"numbers, or a list of at most {_MAX_STACKED} columns of them", _is_stack)
BASIS = Rule("a spline", _is_basis)
