"""How one condition becomes numbers: a column for each of its labels, or a standard score."""

from typing import Any

import numpy as np
import pandas as pd

from ...data.checks import complete, numbers, rounding
from ...data.factors import codes, levels
from ...support.messages import listing, warn_of_data

Coding = dict[str, Any]
"""The condition's `name`, with `levels` for labels, or with `mean` and `sd` for an amount."""

LABELS = "labels"
"""The condition that stands for the items' own labels, such as their subfolders."""
MAX_LEVELS = 1000
_FEW = 32
"""Whole numbers with at most this many different values are labels, unless the user says not."""
_FAR = 1000
"""A standard score that no training item can have, unless there were over a million."""
_MIDNIGHT = " 00:00:00"


def fit_coding(column: pd.Series, is_factor: bool | None) -> Coding:
    """Code a column as labels or as an amount. Where `is_factor` is None, its type decides."""
    if is_factor is None:
        is_factor = not _seems_an_amount(complete(column))
        if not is_factor:
            _warn_if_like_labels(column)
    return _as_labels(column) if is_factor else _as_amount(column)


def _seems_an_amount(column: pd.Series) -> bool:
    if column.dtype.kind in "iu":
        return column.nunique() > _FEW and column.name != LABELS
    return column.dtype.kind == "f"


def _warn_if_like_labels(column: pd.Series) -> None:
    """Numbered donors or plots are whole numbers, or come back again and again."""
    name, count = column.name, column.nunique()
    if count > 1 and ((column % 1 == 0).all() or 2 * count <= len(column)):
        warn_of_data(
            f"The condition {name!r} is taken as an amount, with {count} different values. If they "
            f"are labels, give --factors {name}, which also keeps 1.1 and 1.10 apart. "
            f"--amounts {name} confirms the amount."
        )


def _as_labels(column: pd.Series) -> Coding:
    found = levels(complete(column)).tolist()
    if len(found) > MAX_LEVELS:
        raise ValueError(
            f"The condition {column.name!r} has over {MAX_LEVELS} different labels. Group them, "
            "or give it as numbers and name it in --amounts."
        )
    plain = [label if isinstance(label, int | float) else str(label) for label in found]
    return {"name": column.name, "levels": plain}


def _as_amount(column: pd.Series) -> Coding:
    name, values = column.name, _amounts(column)
    mean, sd = float(values.mean()), float(values.std())
    if sd <= rounding(column) * abs(mean):  # a constant's sd is rounding noise, and seldom 0
        warn_of_data(
            f"The condition {name!r} is {mean:g} for every item, so the model cannot learn "
            f"its effect. Leave it out; or for labels such as 1.1 and 1.10, give --factors {name}."
        )
        sd = max(abs(mean), 1.0)
    return {"name": name, "mean": mean, "sd": sd}


def _amounts(column: pd.Series) -> np.ndarray:
    column = complete(column)
    try:
        values = numbers(column)
    except ValueError as error:
        raise ValueError(f"{error} An amount needs numbers; for a date, count days.") from None
    if not np.isfinite(values).all():
        raise ValueError(f"The condition {column.name!r} has an infinite value.")
    return values


def apply_coding(coding: Coding, column: pd.Series) -> np.ndarray:
    """Give the numbers that the networks get for this condition, as one row for each item."""
    if "levels" in coding:
        known = coding["levels"]
        labels = complete(column).astype(object)
        spellings = {label: _as_known(label, known) for label in labels.unique()}
        places = codes(labels.map(spellings.get), pd.Index(known))
        return places[:, None] == np.arange(len(known))
    values = _amounts(column)
    scores = (values - coding["mean"]) / coding["sd"]
    if (far := np.abs(scores) > _FAR).any():
        warn_of_data(
            f"The condition {coding['name']!r} was {coding['mean']:g} ± {coding['sd']:.2g} in "
            f"training, so results at {values[far][0]:g} mean little. Give a value in that range."
        )
    return scores[:, None]


def _as_known(label: Any, known: list[Any]) -> Any:
    """Find the stored level that a label stands for. With no single one, keep the label."""
    if label in known:
        return label
    matches = [level for level in known if _are_alike(label, level)]
    return matches[0] if len(matches) == 1 else label


def _are_alike(label: Any, level: Any) -> bool:
    """A date may lack its midnight, and the number 1 is the text 01. Two texts keep their zeros."""
    one, other = (str(x).removesuffix(_MIDNIGHT) for x in (label, level))
    if isinstance(label, str) and isinstance(level, str):
        return one == other
    return one.lstrip("0") == other.lstrip("0")


def in_words(coding: Coding) -> str:
    """Tell the user in a sentence how a condition is taken."""
    kind = f"the labels {listing(coding['levels'], 5)}" if "levels" in coding else "an amount"
    return f"The condition {coding['name']!r} is taken as {kind}."
