"""A fit's table in Parquet, which alone would lose the types and the order of its levels.

A column of labels is stored as text. A description in JSON lists its levels in order, and gives
each text's value.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray


class Labels(TypedDict):
    """The description of one column of labels."""

    levels: dict[str, object]
    """Each stored text with its value in JSON, in the order of the levels."""
    categorical: bool
    ordered: bool


class Description(TypedDict):
    """What Parquet alone would lose of a table."""

    columns: dict[str, Labels]
    index: Labels | None
    index_names: list[object]


_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "float": float,
    "decimal": Decimal,
    "duration": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "bytes": bytes.fromhex,
    "text": str,
}


def encode(table: pd.DataFrame) -> tuple[pd.DataFrame, Description]:
    """Return what Parquet takes, and the description from which `decode` restores the rest."""
    columns: dict[str, np.ndarray | ExtensionArray] = {}
    description: Description = {"columns": {}, "index": None, "index_names": []}
    for name, column in table.items():
        if isinstance(column.dtype, pd.SparseDtype):
            column = pd.Series(np.asarray(column))
        if _is_plain(column):
            columns[str(name)] = column.array
        else:
            texts, labels = _encode_labels(column)
            columns[str(name)] = texts
            description["columns"][str(name)] = labels
    index = table.index
    parts = [index.get_level_values(level) for level in range(index.nlevels)]
    if not all(_is_plain(part) or part.inferred_type == "string" for part in parts):
        texts, labels = _encode_labels(index.to_flat_index().to_series())
        index = pd.Index(texts)
        description["index"] = labels
    description["index_names"] = [_to_json(name) for name in table.index.names]
    return pd.DataFrame(columns, index.set_names([None] * index.nlevels)), description


def decode(stored: pd.DataFrame, description: Description) -> pd.DataFrame:
    table = stored.copy()
    for name, labels in description["columns"].items():
        table[name] = _decode_labels(stored[name], labels).array
    if description["index"] is not None:
        table.index = pd.Index(list(_decode_labels(stored.index, description["index"])))
    table.index.names = [_from_json(name) for name in description["index_names"]]
    return table


def _is_plain(values: pd.Series | pd.Index) -> bool:
    """Say whether these are truth values, numbers or times, whose order needs no description."""
    return values.dtype.kind in "biufmM"


def _encode_labels(column: pd.Series) -> tuple[np.ndarray, Labels]:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, levels = _factorise(column)
    values = [_to_json(level) for level in levels]
    texts = [str(level) for level in levels]
    if len(set(texts)) < len(texts):  # such as the number 1 and the text "1"
        texts = [f"{text} (level {place})" for place, text in enumerate(texts, 1)]
    # Objects that come back as text would sort in another order.
    has_objects = any(isinstance(value, dict) and "text" in value for value in values)
    labels: Labels = {
        "levels": dict(zip(texts, values, strict=True)),
        "categorical": is_categorical or has_objects,
        "ordered": is_categorical and bool(column.cat.ordered),
    }
    # A missing value has the code −1, which picks the None.
    return np.array([*texts, None], object)[codes], labels


def _factorise(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        return pd.factorize(column, sort=True)
    except TypeError:  # labels that cannot be compared, as an index may have
        return pd.factorize(column)


def _decode_labels(texts: pd.Series | pd.Index, labels: Labels) -> pd.Series:
    codes = pd.Index(list(labels["levels"])).get_indexer(pd.Index(texts))
    values = [_from_json(value) for value in labels["levels"].values()]
    is_mixed = len(set(map(type, values))) > 1  # pandas would make 1 and 2.5 both floats
    dtype: Any = object if is_mixed else None
    levels = pd.Index(values, dtype, tupleize_cols=False)
    column = pd.Series(pd.Categorical.from_codes(codes, levels, labels["ordered"]))
    if labels["categorical"]:
        return column
    return column.astype(levels.dtype if levels.dtype.kind == "O" else object)


def _to_json(value: Any) -> Any:
    """Spell a label as JSON's own value, or as a mapping from its type to its content."""
    unwrapped = value.item() if isinstance(value, np.bool_ | np.number) else value
    match unwrapped:
        case float() as number if not math.isfinite(number):
            return {"float": str(number)}
        case None | bool() | int() | float() | str() as plain:
            return plain
        case Decimal():
            return {"decimal": str(value)}
        case datetime.datetime() | np.datetime64():
            moment = pd.Timestamp(value)
            return {"moment": [moment.isoformat(), getattr(moment.tz, "key", None)]}
        case datetime.timedelta():
            return {"duration": pd.Timedelta(value).isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.time():
            return {"time": value.isoformat()}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"interval": [_to_json(value.left), _to_json(value.right), value.closed]}
        case tuple():
            return {"tuple": [_to_json(part) for part in value]}
        case bytes():
            return {"bytes": value.hex()}
    return {"text": str(value)}


def _from_json(value: Any) -> Any:
    match value:
        case {"moment": [text, zone]}:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case {"period": [ordinal, frequency]}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"interval": [left, right, closed]}:
            return pd.Interval(_from_json(left), _from_json(right), closed)
        case {"tuple": parts}:
            return tuple(_from_json(part) for part in parts)
        case dict():
            ((kind, text),) = value.items()
            return _FROM_TEXT[kind](text)
    return value
