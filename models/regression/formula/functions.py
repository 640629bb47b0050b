"""The functions, methods and attributes that any formula may use, with what each takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts

from .arguments import (
    AMOUNTS,
    ANYTHING,
    BASIS,
    COLUMN,
    CONSTANT,
    CONSTANTS,
    FEW,
    LOOKUP,
    STACK,
    VALUES,
    Rule,
    Signature,
    at_most,
    either,
    is_constants,
    one_of,
)
from .factors import Labels, hashed
from .limits import MAX_TERMS

LABELLING = ("C", "factor", "hashed")
"""Their first argument keeps its type, and the others name contrasts, not columns."""
MODULES = {"np": np, "contr": TRANSFORMS["contr"]}

_COUNT = at_most(MAX_TERMS)
_SPLINE_DEGREE, _POLYNOMIAL_DEGREE = at_most(20), at_most(100)
"""These are far beyond any use. A spline's work grows with its degree times its columns."""
_DECIMALS = at_most(308)
"""A float has no digit further from the point."""


class Known(NamedTuple):
    function: Callable[..., object]
    signature: Signature
    has_state: bool = False
    """It keeps centres or knots from the fit, in a dictionary that it takes as `_state`."""


def _constants(*names: str) -> dict[str, Rule]:
    return dict.fromkeys(names, CONSTANT)


def _is_contrasts(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        rows = value.values() if isinstance(value, dict) else value
        return all(isinstance(row, list | tuple) and is_constants(row) for row in rows)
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
    {"data": VALUES, "contrasts": _CONTRASTS}, {"levels": FEW, "spans_intercept": CONSTANT}
)
_HASHED = Signature(
    {"data": COLUMN, "levels": _COUNT, "contrasts": _CONTRASTS}, _constants("spans_intercept")
)
_SCALED = either(AMOUNTS, BASIS)
_MIN_MAX = {"min": AMOUNTS, "max": AMOUNTS}
_KNOTS = {"x": COLUMN, "df": _COUNT, "knots": FEW}
_BOUNDS = _constants("lower_bound", "upper_bound")
_CUBIC = {
    **_KNOTS,
    **_BOUNDS,
    "constraints": either(FEW, _CONTRASTS),
    **_constants("cyclic", "extrapolation"),
}
_TIME_UNIT = one_of("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns")
_NUMBER_TYPES = ("int32", "int64", "float32", "float64")
_TYPE = one_of(
    *(int, float, bool, str, "int", "float", "bool", "str", "category"),
    *_NUMBER_TYPES,
    *(getattr(np, name) for name in _NUMBER_TYPES),
)
_UFUNCS = {
    name: Known(function, Signature(dict.fromkeys(("x", "y", "z")[: function.nin], AMOUNTS)))
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None  # cell by cell
}

FUNCTIONS: dict[str, Known] = {
    "I": Known(lambda data: data, Signature({"data": ANYTHING})),
    "C": Known(Labels, _LABELS),
    "factor": Known(Labels, _LABELS),
    "hashed": Known(hashed, _HASHED),
    "lag": Known(TRANSFORMS["lag"], Signature({"data": AMOUNTS, "offset": CONSTANT})),
    **_stateful("center", data=_SCALED),
    **_stateful("scale", data=_SCALED, center=AMOUNTS, scale=AMOUNTS, ddof=CONSTANT),
    **_stateful("standardize", x=_SCALED, center=AMOUNTS, rescale=AMOUNTS, ddof=CONSTANT),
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
    **_contrasts("contr.poly Poly", scores=FEW),
    **_contrasts("contr.custom", contrasts=_CONTRASTS, names=FEW),
    **{name: _UFUNCS[name] for name in ("log", "log2", "log10", "log1p", "sqrt", "abs")},
    **{name: _UFUNCS[name] for name in ("exp", "exp2", "expm1", "sin", "cos")},
    "exp10": Known(lambda x: 10.0**x, Signature({"x": AMOUNTS})),
    **{kind.__name__: Known(kind, Signature(_constants("x"))) for kind in (int, float, bool, str)},
    "range": Known(range, Signature(dict.fromkeys(("start", "stop", "step"), at_most(10_000)))),
    "list": Known(list, Signature({"items": FEW})),
    **{f"np.{name}": known for name, known in _UFUNCS.items()},
    **_numpy("mean median sum", Signature({"a": STACK, "axis": CONSTANT})),
    **_numpy("min max", Signature({"a": either(VALUES, STACK), "axis": CONSTANT})),
    **_numpy("std var", Signature({"a": STACK, "axis": CONSTANT}, _constants("ddof"))),
    **_numpy("quantile percentile", Signature({"a": AMOUNTS, "q": FEW})),
    **_numpy("round", Signature({"a": AMOUNTS, "decimals": _DECIMALS})),
    **_numpy("clip", Signature({"a": AMOUNTS, "a_min": AMOUNTS, "a_max": AMOUNTS}, _MIN_MAX)),
    **_numpy("where", Signature({"condition": AMOUNTS, "x": VALUES, "y": VALUES})),
    **_numpy("digitize", Signature({"x": AMOUNTS, "bins": FEW, "right": CONSTANT})),
    **_numpy("isin", Signature({"element": VALUES, "test_elements": FEW})),
    **_numpy(" ".join(_NUMBER_TYPES), Signature({"x": AMOUNTS})),
    **_numpy("datetime64", Signature(_constants("date"))),
    **_numpy("timedelta64", Signature({"count": CONSTANT, "unit": _TIME_UNIT})),
}
NUMBERS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "np.nan": np.nan}


def _methods(names: str, signature: Signature) -> dict[str, Signature]:
    return dict.fromkeys(names.split(), signature)


METHODS = {
    **_methods("mean median min max", Signature(_constants("axis"), _constants("skipna"))),
    **_methods("std var", Signature(_constants("axis"), _constants("ddof", "skipna"))),
    **_methods("abs sum count nunique isna notna cumsum", Signature()),
    **_methods("eq ne lt le gt ge fillna", Signature({"value": VALUES})),
    **_methods("where mask", Signature({"cond": AMOUNTS, "other": VALUES})),
    **_methods("shift diff", Signature(_constants("periods"))),
    "rank": Signature({}, _constants("method", "ascending", "pct")),
    "quantile": Signature({"q": FEW, "interpolation": CONSTANT}),
    "round": Signature({"decimals": _DECIMALS}),
    "clip": Signature({"lower": AMOUNTS, "upper": AMOUNTS}, _MIN_MAX),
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
DATE_PARTS = (
    *("year", "quarter", "month", "day", "hour", "minute", "second", "date", "days", "seconds"),
    *("dayofyear", "day_of_year", "dayofweek", "day_of_week", "weekday"),
)

_TEXT = type(pd.Series([""]).str)


def _is_dates(owner: object) -> bool:
    """Say whether this is a date, a duration, or a `.dt`, which has a class for each type."""
    kind = type(owner)
    is_accessor = kind.__module__.startswith("pandas") and kind.__name__.endswith("Properties")
    return is_accessor or isinstance(owner, pd.Timestamp | pd.Timedelta)


def method_signature(owner: object, name: str) -> Signature | None:
    """Look a method up by its owner's type, since `.str.replace` is not a column's `.replace`."""
    if isinstance(owner, pd.Series | np.ndarray):
        # The sum of text joins all of it, and a running sum does so in every row.
        joins_text = name in ("sum", "cumsum", "mean", "std", "var") and not AMOUNTS.accepts(owner)
        return None if joins_text else METHODS.get(name)
    if _is_dates(owner):
        return DATE_METHODS.get(name)
    return TEXT_METHODS.get(name) if isinstance(owner, _TEXT) else None


def is_known_attribute(owner: object, name: str) -> bool:
    if isinstance(owner, pd.Series):
        return name in ("dt", "str")
    return _is_dates(owner) and name in DATE_PARTS


_FROM_R = {
    "ns": "Write cr(x, df=4, constraints='center').",
    "s": "Write gp(x).",
    "ifelse": "Write np.where(test, yes, no).",
    "cbind": "For k successes in n trials, write their share, as in I(k / n) ~ x. Where n is "
    "small, a binomial model suits such counts better.",
}


def no_function(name: str) -> ValueError:
    """Make the error for a call of an unknown name, with what to write instead."""
    advice = "There are C, I, scale, poly, bs, cr and np."
    if name in vars(np):
        advice = f"Write np.{name}(x)."
    advice = _FROM_R.get(name, advice)
    return ValueError(f"The formula calls {name!r}, which is no function here. {advice}")
