"""The functions, methods and operators that an untrusted formula may use, and their arguments."""

import ast
import datetime
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts

from .tree import MAX_LENGTH, MAX_TERMS, needs_trust

_MAX_TEXT = 1000
"""The longest label that a formula may make, since every row may hold a copy."""
_MAX_STACKED = 100
"""The most columns in a list such as that of `np.mean([a, b], axis=0)`, which copies them."""

Array = pd.Series | np.ndarray
_Functions = dict[type[ast.AST], Callable[..., object]]
_SINGLE = int | float | np.number | np.bool_ | np.datetime64 | datetime.date | datetime.timedelta

LABELLING = ("C", "factor", "hashed")
"""Their first argument keeps its type, and their other arguments name contrasts."""
MODULES = {"np": np, "contr": TRANSFORMS["contr"]}
_NUMBER_TYPES = ("int32", "int64", "float32", "float64")
NUMBERS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "np.nan": np.nan}
DATE_PARTS = (
    *("year", "quarter", "month", "day", "hour", "minute", "second", "date", "days", "seconds"),
    *("dayofyear", "day_of_year", "dayofweek", "day_of_week", "weekday"),
)

_TEXT = type(pd.Series([""]).str)

_FROM_R = {
    "ns": "Write cr(x, df=4, constraints='center').",
    "s": "Write gp(x).",
    "ifelse": "Write np.where(test, yes, no).",
    "cbind": "For k successes in n trials, write the proportion, as in I(k / n) ~ x. Where n "
    "is small, a binomial model suits such counts better.",
}

_MAX_BITS = 1024
"""A larger integer overflows every float."""

COMPARISONS: _Functions = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
COLLECTIONS: _Functions = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
_SIGNS: _Functions = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}


class Rule(NamedTuple):
    """The values that one parameter accepts."""

    wanted: str
    accepts: Callable[[object], bool]
    is_limit: bool = False
    """A limit guards time and memory, so it holds for trusted formulas too."""


@dataclass(frozen=True)
class Signature:
    """The parameters of a known function. Others, such as `out=`, need trust."""

    positional: Mapping[str, Rule] = field(default_factory=dict)
    named: Mapping[str, Rule] = field(default_factory=dict)
    """The keyword-only parameters."""

    def check(
        self, text: str, arguments: Sequence[object], keywords: Mapping[str, object], trusted: bool
    ) -> None:
        """Refuse arguments that exceed a limit, or that an untrusted formula may not pass."""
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


def _is_text(value: object) -> bool:
    """True for a string, or a column of strings or other Python objects."""
    return isinstance(value, str) or (isinstance(value, Array) and value.dtype.kind in "OUST")


def _is_constant(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _MAX_TEXT
    return value is None or isinstance(value, _SINGLE)


def _is_numeric(value: object) -> bool:
    """True for numbers and dates. Columns of Python objects could grow without bound."""
    if isinstance(value, Array):
        return value.dtype.kind in "biufmM"
    return value is None or isinstance(value, _SINGLE)


def _is_values(value: object) -> bool:
    return _is_constant(value) or isinstance(value, Array)


def _is_short_text(value: object) -> bool:
    if isinstance(value, Array) and _is_text(value):
        return all(len(cell) <= _MAX_TEXT for cell in np.ravel(value) if isinstance(cell, str))
    return _is_values(value)


def _is_column(value: object) -> bool:
    return isinstance(value, Array) and value.shape[1:] in ((), (1,))


def _is_constants(value: object) -> bool:
    if isinstance(value, Array):
        return value.ndim == 1
    return isinstance(value, list | tuple | set | range) and all(map(_is_constant, value))


def _is_stack(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return _is_numeric(value)
    return len(value) <= _MAX_STACKED and all(map(_is_numeric, value))


def _is_short_list(value: object) -> bool:
    if isinstance(value, list | tuple | set | range | Array):
        return len(value) <= MAX_TERMS + 1 and _is_constants(value)
    return _is_constant(value)


def _is_lookup(value: object) -> bool:
    return isinstance(value, dict) and _is_constants([*value, *value.values()])


def _is_basis(value: object) -> bool:
    columns = value.values() if isinstance(value, dict) else [None]
    return all(isinstance(column, np.ndarray) and _is_numeric(column) for column in columns)


def _at_most(most: int) -> Rule:
    def accepts(value: object) -> bool:
        return value is None or (isinstance(value, int | float) and abs(value) <= most)

    return Rule(f"a number of at most {most:,} in size", accepts, is_limit=True)


def _one_of(*choices: object) -> Rule:
    def accepts(value: object) -> bool:
        return isinstance(value, str | type) and value in choices

    return Rule("one of " + ", ".join(repr(x) for x in choices if isinstance(x, str)), accepts)


def _either(first: Rule, second: Rule) -> Rule:
    wanted = f"{first.wanted}, or {second.wanted}"
    return Rule(wanted, lambda value: first.accepts(value) or second.accepts(value))


ANYTHING = Rule("anything", lambda value: True)
CONSTANT = Rule("a number or a short string", _is_constant)
CONSTANTS = Rule("a list of numbers or strings", _is_constants)
SHORT_LIST = Rule(
    f"a list of at most {MAX_TERMS:,} numbers or strings", _is_short_list, is_limit=True
)
LOOKUP = Rule("a dictionary of numbers or strings", _is_lookup)
NUMERIC = Rule("made of numbers or dates", _is_numeric)
VALUES = Rule("a column or a constant", _is_values)
SHORT_VALUES = Rule(
    f"made of numbers, or of text of at most {_MAX_TEXT:,} characters", _is_short_text
)
COLUMN = Rule("one column", _is_column, is_limit=True)
STACK = Rule(f"numbers, or a list of at most {_MAX_STACKED} columns of them", _is_stack)
BASIS = Rule("a spline", _is_basis)


@dataclass(frozen=True)
class Labels:
    """The value of `C(data, contrasts, levels=…)`."""

    data: Array
    contrasts: object = None
    _: KW_ONLY
    levels: Iterable[Hashable] | None = None
    spans_intercept: bool = True


def _hashed(
    data: Array, levels: int, contrasts: object = None, *, spans_intercept: bool = False
) -> Labels:
    """Put the labels into a fixed number of buckets."""
    buckets = np.asarray(TRANSFORMS["hashed"](data, levels))
    return Labels(buckets, contrasts, levels=range(levels), spans_intercept=spans_intercept)


_COUNT = _at_most(MAX_TERMS)
_SPLINE_DEGREE, _POLYNOMIAL_DEGREE = _at_most(20), _at_most(100)
"""These are far beyond any use. A spline's work grows with its degree times its columns."""
_DECIMALS = _at_most(308)
"""A float has no digit further from the point."""


class Known(NamedTuple):
    function: Callable[..., object]
    signature: Signature
    has_state: bool = False
    """True if it keeps centres or knots from the fit, in a dictionary passed as `_state`."""


def _constants(*names: str) -> dict[str, Rule]:
    return dict.fromkeys(names, CONSTANT)


def _is_contrasts(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        rows = value.values() if isinstance(value, dict) else value
        return all(isinstance(row, list | tuple) and _is_constants(row) for row in rows)
    is_kind = isinstance(value, type) and issubclass(value, Contrasts)
    return value is None or is_kind or isinstance(value, Contrasts)


def _stateful(name: str, **parameters: Rule) -> dict[str, Known]:
    return {name: Known(TRANSFORMS[name], Signature(parameters), has_state=True)}


def _numpy(names: str, signature: Signature) -> dict[str, Known]:
    return {f"np.{name}": Known(getattr(np, name), signature) for name in names.split()}


def _contrasts(names: str, /, **parameters: Rule) -> dict[str, Known]:
    """Declare contrasts by names such as `contr.sum`, and by patsy's such as `Sum`."""
    found = {}
    for name in names.split():
        kind = TRANSFORMS.get(name) or getattr(MODULES["contr"], name.removeprefix("contr."))
        found[name] = Known(kind, Signature(parameters))
    return found


_CONTRASTS = Rule("a kind of contrasts, or their matrix", _is_contrasts)
_LABELS = Signature(
    {"data": VALUES, "contrasts": _CONTRASTS}, {"levels": SHORT_LIST, "spans_intercept": CONSTANT}
)
_HASHED = Signature(
    {"data": COLUMN, "levels": _COUNT, "contrasts": _CONTRASTS}, _constants("spans_intercept")
)
_SCALED = _either(NUMERIC, BASIS)
_MIN_MAX = {"min": NUMERIC, "max": NUMERIC}
_KNOTS = {"x": COLUMN, "df": _COUNT, "knots": SHORT_LIST}
_BOUNDS = _constants("lower_bound", "upper_bound")
_CUBIC = {
    **_KNOTS,
    **_BOUNDS,
    "constraints": _either(SHORT_LIST, _CONTRASTS),
    **_constants("cyclic", "extrapolation"),
}
_TIME_UNIT = _one_of("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns")
_TYPE = _one_of(
    *(int, float, bool, str, "int", "float", "bool", "str", "category"),
    *_NUMBER_TYPES,
    *(getattr(np, name) for name in _NUMBER_TYPES),
)
_UFUNCS = {
    name: Known(function, Signature(dict.fromkeys(("x", "y", "z")[: function.nin], NUMERIC)))
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None  # elementwise
}

FUNCTIONS: dict[str, Known] = {
    "I": Known(lambda data: data, Signature({"data": ANYTHING})),
    "C": Known(Labels, _LABELS),
    "factor": Known(Labels, _LABELS),
    "hashed": Known(_hashed, _HASHED),
    "lag": Known(TRANSFORMS["lag"], Signature({"data": NUMERIC, "offset": CONSTANT})),
    **_stateful("center", data=_SCALED),
    **_stateful("scale", data=_SCALED, center=NUMERIC, scale=NUMERIC, ddof=CONSTANT),
    **_stateful("standardize", x=_SCALED, center=NUMERIC, rescale=NUMERIC, ddof=CONSTANT),
    **_stateful("poly", x=COLUMN, degree=_POLYNOMIAL_DEGREE, raw=CONSTANT),
    **_stateful(
        "bs",
        **_KNOTS,
        degree=_SPLINE_DEGREE,
        include_intercept=CONSTANT,
        **_BOUNDS,
        extrapolation=CONSTANT,
    ),
    **_stateful("cr", **_CUBIC),
    **_stateful("cs", **_CUBIC),
    **_stateful("cc", **_CUBIC),
    **_contrasts("Treatment", reference=CONSTANT),
    **_contrasts("contr.treatment contr.SAS", base=CONSTANT),
    **_contrasts("contr.sum Sum"),
    **_contrasts("contr.helmert Helmert", reverse=CONSTANT, scale=CONSTANT),
    **_contrasts("contr.diff Diff", backward=CONSTANT),
    **_contrasts("contr.poly Poly", scores=SHORT_LIST),
    **_contrasts("contr.custom", contrasts=_CONTRASTS, names=SHORT_LIST),
    **{name: _UFUNCS[name] for name in ("log", "log2", "log10", "log1p", "sqrt", "abs")},
    **{name: _UFUNCS[name] for name in ("exp", "exp2", "expm1", "sin", "cos")},
    "exp10": Known(lambda x: 10.0**x, Signature({"x": NUMERIC})),
    **{kind.__name__: Known(kind, Signature(_constants("x"))) for kind in (int, float, bool, str)},
    "range": Known(range, Signature(dict.fromkeys(("start", "stop", "step"), _at_most(10_000)))),
    "list": Known(list, Signature({"items": SHORT_LIST})),
    **{f"np.{name}": known for name, known in _UFUNCS.items()},
    **_numpy("mean median sum", Signature({"a": STACK, "axis": CONSTANT})),
    **_numpy("min max", Signature({"a": _either(VALUES, STACK), "axis": CONSTANT})),
    **_numpy("std var", Signature({"a": STACK, "axis": CONSTANT}, _constants("ddof"))),
    **_numpy("quantile percentile", Signature({"a": NUMERIC, "q": SHORT_LIST})),
    **_numpy("round", Signature({"a": NUMERIC, "decimals": _DECIMALS})),
    **_numpy("clip", Signature({"a": NUMERIC, "a_min": NUMERIC, "a_max": NUMERIC}, _MIN_MAX)),
    **_numpy("where", Signature({"condition": NUMERIC, "x": VALUES, "y": VALUES})),
    **_numpy("digitize", Signature({"x": NUMERIC, "bins": SHORT_LIST, "right": CONSTANT})),
    **_numpy("isin", Signature({"element": VALUES, "test_elements": SHORT_LIST})),
    **_numpy(" ".join(_NUMBER_TYPES), Signature({"x": NUMERIC})),
    **_numpy("datetime64", Signature(_constants("date"))),
    **_numpy("timedelta64", Signature({"count": CONSTANT, "unit": _TIME_UNIT})),
}


def _methods(names: str, signature: Signature) -> dict[str, Signature]:
    return dict.fromkeys(names.split(), signature)


METHODS = {
    **_methods("mean median min max", Signature(_constants("axis"), _constants("skipna"))),
    **_methods("std var", Signature(_constants("axis"), _constants("ddof", "skipna"))),
    **_methods("abs sum count nunique isna notna cumsum", Signature()),
    **_methods("eq ne lt le gt ge fillna", Signature({"value": VALUES})),
    **_methods("where mask", Signature({"cond": NUMERIC, "other": VALUES})),
    **_methods("shift diff", Signature(_constants("periods"))),
    "rank": Signature({}, _constants("method", "ascending", "pct")),
    "quantile": Signature({"q": SHORT_LIST, "interpolation": CONSTANT}),
    "round": Signature({"decimals": _DECIMALS}),
    "clip": Signature({"lower": NUMERIC, "upper": NUMERIC}, _MIN_MAX),
    "between": Signature({"left": VALUES, "right": VALUES, "inclusive": CONSTANT}),
    "isin": Signature({"values": CONSTANTS}),
    "astype": Signature({"dtype": _TYPE}),
    "map": Signature({"arg": LOOKUP}),
}
"""The methods of a column."""
TEXT_METHODS = {
    **_methods("lower upper strip len", Signature()),
    **_methods("startswith endswith", Signature(_constants("pat"))),
}
"""The methods of a column's `.str`."""
DATE_METHODS = _methods("total_seconds normalize day_name month_name", Signature())
"""The methods of a column's `.dt`, and of a single date or duration."""


def _is_dates(owner: object) -> bool:
    """True for a date, a duration, or a `.dt` accessor, whose class depends on the dtype."""
    kind = type(owner)
    is_accessor = kind.__module__.startswith("pandas") and kind.__name__.endswith("Properties")
    return is_accessor or isinstance(owner, pd.Timestamp | pd.Timedelta)


def method_signature(owner: object, name: str) -> Signature | None:
    """Look a method up by its owner's type, since `.str.replace` is not a column's `.replace`."""
    if isinstance(owner, pd.Series | np.ndarray):
        # The sum of text joins all of it, and a running sum does so in every row.
        joins_text = name in ("sum", "cumsum", "mean", "std", "var") and not NUMERIC.accepts(owner)
        return None if joins_text else METHODS.get(name)
    if _is_dates(owner):
        return DATE_METHODS.get(name)
    return TEXT_METHODS.get(name) if isinstance(owner, _TEXT) else None


def is_known_attribute(owner: object, name: str) -> bool:
    if isinstance(owner, pd.Series):
        return name in ("dt", "str")
    return _is_dates(owner) and name in DATE_PARTS


def unknown_function(name: str) -> ValueError:
    """Make the error for a call of an unknown name, with what to write instead."""
    advice = "There are C, I, scale, poly, bs, cr and np."
    if name in vars(np):
        advice = f"Write np.{name}(x)."
    advice = _FROM_R.get(name, advice)
    return ValueError(f"The formula calls {name!r}, which is not a known function. {advice}")


def _two(rule: Rule) -> Signature:
    return Signature({"the left side": rule, "the right side": rule})


def _power(base: object, exponent: object) -> object:
    """Refuse huge powers. Python's integers are unbounded, so `9**9**9` would take hours."""
    if isinstance(base, int) and isinstance(exponent, int):
        _check_bits((abs(base).bit_length() - 1) * max(exponent, 0))
    return operator.pow(base, exponent)


def _shift(number: object, bits: object) -> object:
    if isinstance(bits, int):
        _check_bits(bits)
    return operator.lshift(number, bits)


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


ARITHMETIC: _Functions = {
    ast.Sub: operator.sub,
    ast.Mult: _times,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.RShift: operator.rshift,
}
"""These take only numbers, whereas + also joins text."""
LOGIC: _Functions = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: _exclusive_or}

OPERATORS: dict[type[ast.AST], tuple[Callable[..., object], Signature | None]] = {
    **{kind: (function, _two(VALUES)) for kind, function in COMPARISONS.items()},
    **{kind: (function, _two(NUMERIC)) for kind, function in (ARITHMETIC | LOGIC).items()},
    **{kind: (function, Signature({"it": NUMERIC})) for kind, function in _SIGNS.items()},
    **{kind: (function, Signature({"it": ANYTHING})) for kind, function in COLLECTIONS.items()},
    ast.Add: (operator.add, _two(SHORT_VALUES)),
    ast.Dict: (lambda keys, values: dict(zip(keys, values, strict=True)), _two(ANYTHING)),
    ast.MatMult: (operator.matmul, None),
    ast.Slice: (slice, None),
    ast.Subscript: (operator.getitem, None),
}
"""Each operator's function and signature. One without a signature needs trust."""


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
    except ValueError:  # they are not combined elementwise, or the function will say so itself
        return
    if size > max(map(math.prod, shapes)):
        raise ValueError(f"the shapes {shapes} would pair each row with every other")
