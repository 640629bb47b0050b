"""The conditions of a conditional VAE: labels are one-hot, and numeric ones standardised."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data import Dataset, Items
from ..data.checks import complete, numbers, rounding
from ..data.factors import codes, levels
from ..support.messages import listing, warn_of_data

_EXAMPLES = 200
"""A run stores the conditions of this many training items, for sampling."""

Kinds = dict[str, bool]
"""True for a condition that the user declared as labels, and False for an amount."""

Coding = dict[str, Any]
"""The condition's `name`, with `levels` for labels, or with `mean` and `sd` for an amount."""

LABELS = "labels"
"""The condition that stands for the items' own labels, such as their subfolders."""
MAX_LEVELS = 1000
_FEW = 32
"""By default, integers with at most this many distinct values are labels."""
_FAR = 1000
"""No training item has such a z-score, unless there are over a million."""
_MIDNIGHT = " 00:00:00"


def _as_names(names: str | Sequence[object]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def stated_kinds(factors: str | Sequence[object], amounts: str | Sequence[object]) -> Kinds:
    """Combine `factors` and `amounts`. An array's columns are named by their positions."""
    labels = _as_names(factors)
    numbers = _as_names(amounts)
    if both := set(labels) & set(numbers):
        raise ValueError(f"{listing(sorted(both))} cannot be in both --factors and --amounts.")
    return dict.fromkeys(labels, True) | dict.fromkeys(numbers, False)


def kinds_among(kinds: Kinds, names: list[str]) -> Kinds:
    """Key the kinds by the conditions' exact names."""
    places = places_of(list(kinds), names)
    if unknown := [name for name in kinds if name not in places]:
        raise ValueError(
            f"--factors and --amounts take the names of conditions, and {listing(unknown)} is "
            f"none. The conditions are: {listing(names) or 'none, without --condition'}."
        )
    return {names[places[name]]: is_factor for name, is_factor in kinds.items()}


def columns_named(condition: Any) -> list[str] | None:
    """Return the names in a `condition=`, or None if it gives values."""
    if isinstance(condition, str):
        return [condition]
    if not isinstance(condition, list | tuple) or not condition:
        return None
    # Strings that repeat are the items' labels, not the names of columns.
    is_text = all(isinstance(name, str) for name in condition)
    return list(condition) if is_text and len(set(condition)) == len(condition) else None


def as_frame(values: Any, rows: int) -> pd.DataFrame:
    """Return a row for each item, from a value for each or one value for all."""
    if isinstance(values, Mapping):
        frame = pd.concat([as_frame(one, rows) for one in values.values()], axis=1)
        frame = frame.set_axis(list(values), axis=1)
    elif isinstance(values, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(values)
    else:
        frame = pd.DataFrame(np.atleast_1d(np.asarray(values)))
    if len(frame) not in (1, rows):
        raise ValueError(f"The condition has {len(frame)} rows, but there are {rows} items.")
    repeated = frame.iloc[np.arange(rows) % len(frame)]
    return repeated.rename(columns=str).reset_index(drop=True)


def own_values(items: Items, names: list[str] | None) -> pd.DataFrame | None:
    """Return the items' own covariates or labels under these names, or None if any is absent."""
    frame = pd.DataFrame(index=range(len(items))) if items.covariates is None else items.covariates
    if items.labels is not None and not _columns_in(frame, [LABELS]):
        frame = frame.assign(**{LABELS: items.labels})
    columns = _columns_in(frame, names or [])
    return pd.DataFrame(columns) if names and len(columns) == len(names) else None


def _columns_in(frame: pd.DataFrame, names: list[str]) -> dict[str, pd.Series]:
    """Return those of the named columns that the frame has, in the order of the names."""
    places = places_of(names, [str(name) for name in frame])
    return {name: frame.iloc[:, places[name]].rename(name) for name in names if name in places}


@dataclass(frozen=True)
class Conditions:
    """The encoding of each: `levels` for a label, and `mean` and `sd` for an amount."""

    codings: list[Coding]
    named: bool
    """True if they are columns of the data, and False if they are passed separately."""
    examples: list[list[float]]
    """Some training items' coded rows, for sampling where none is given."""

    @classmethod
    def fit(cls, frame: pd.DataFrame, named: bool, kinds: Kinds) -> Self:
        """Code each column of the frame, as its stated kind or as its values suggest."""
        kinds = kinds_among(kinds, list(frame.columns))
        codings = [fit_coding(column, kinds.get(str(name))) for name, column in frame.items()]
        conditions = cls(codings, named, examples=[])
        some = frame.sample(min(len(frame), _EXAMPLES), random_state=0)
        return replace(conditions, examples=conditions.code(some).tolist())

    @property
    def names(self) -> list[str]:
        return [coding["name"] for coding in self.codings]

    @property
    def typed(self) -> list[str]:
        """The columns that must be read from a file as text. Integer labels need not be."""
        return [
            coding["name"]
            for coding in self.codings
            if self.named and not all(isinstance(level, int) for level in coding.get("levels", ()))
        ]

    @property
    def size(self) -> int:
        """How many numbers the networks get: one for each label, and one for each amount."""
        return sum(len(coding["levels"]) if "levels" in coding else 1 for coding in self.codings)

    def code(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode values for the networks. Columns without names are matched by position."""
        is_unnamed = all(str(name).isdigit() for name in frame)
        if is_unnamed and frame.shape[1] == len(self.names):
            frame = frame.set_axis(self.names, axis=1)
        columns = _columns_in(frame, self.names)
        if absent := [name for name in self.names if name not in columns]:
            if is_unnamed:
                raise ValueError(
                    f"The run's conditions are {listing(self.names)}, but {frame.shape[1]} came. "
                    "Give a value for each: in a mapping, or at the shell as NAME=VALUE."
                )
            raise ValueError(
                f"There is no column {listing(absent)}. The columns are {listing(frame.columns)}."
            )
        parts = [apply_coding(coding, columns[coding["name"]]) for coding in self.codings]
        return np.hstack(parts, dtype=np.float32)

    def for_new_items(self, values: Any, count: int, seed: int) -> np.ndarray:
        """Code the given values, or else draw among the stored examples."""
        if values is not None:
            return self.code(as_frame(values, count))
        return np.random.default_rng(seed).choice(np.array(self.examples, np.float32), count)

    def attach(self, data: Dataset, values: Any = None, prefer_own: bool = False) -> Dataset:
        """Attach encoded conditions to the data: those given, or else the items' own."""
        frames = frames_of(data, self.names if self.named else None, values, prefer_own)
        parts = zip(data.parts, frames, strict=True)
        return Dataset(*(replace(items, conditions=self.code(frame)) for items, frame in parts))


def frames_of(
    data: Dataset, names: list[str] | None, values: Any, prefer_own: bool = False
) -> list[pd.DataFrame]:
    """Return each part's conditions. Given values run over the training items, then the test's."""
    own = [frame for items in data.parts if (frame := own_values(items, names)) is not None]
    if len(own) == len(data.parts) and (values is None or prefer_own):
        return own
    if values is None:
        wanted = f"The data has no {listing(names)}, which" if names else "No values are given that"
        raise ValueError(f"{wanted} the model is conditioned on. Pass them as `condition`.")
    frame = as_frame(values, sum(map(len, data.parts)))
    if data.test is None:
        return [frame]
    return [frame[: len(data.train)], frame[len(data.train) :]]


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
    """Numeric identifiers, such as of donors or plots, are integers or repeat often."""
    name, count = column.name, column.nunique()
    if count > 1 and ((column % 1 == 0).all() or 2 * count <= len(column)):
        warn_of_data(
            f"The condition {name!r} is taken as numeric, with {count} different values. If they "
            f"are labels, give --factors {name}, which also keeps 1.1 and 1.10 apart. "
            f"--amounts {name} confirms that they are numbers."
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
        raise ValueError(
            f"{error} A numeric condition needs numbers; for a date, count days."
        ) from None
    if not np.isfinite(values).all():
        raise ValueError(f"The condition {column.name!r} has an infinite value.")
    return values


def apply_coding(coding: Coding, column: pd.Series) -> np.ndarray:
    """Return the numbers that the networks get for this condition, as one row for each item."""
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
    """Return the stored level that a label stands for, or the label if no single one matches."""
    if label in known:
        return label
    matches = [level for level in known if _are_alike(label, level)]
    return matches[0] if len(matches) == 1 else label


def _are_alike(label: Any, level: Any) -> bool:
    """A date equals its midnight, and the number 1 the text 01. Two texts keep their zeros."""
    one, other = (str(x).removesuffix(_MIDNIGHT) for x in (label, level))
    if isinstance(label, str) and isinstance(level, str):
        return one == other
    return one.lstrip("0") == other.lstrip("0")


def describe_coding(coding: Coding) -> str:
    """Return a sentence that says how a condition is encoded."""
    kind = f"the labels {listing(coding['levels'], 5)}" if "levels" in coding else "numeric"
    return f"The condition {coding['name']!r} is taken as {kind}."


def places_of(wanted: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Return the index of each wanted name in `found`. A name that is absent is left out.

    An exact match wins. Letter case is ignored only where the match is then unique.
    """
    names = set(wanted)
    exact: dict[str, list[int]] = defaultdict(list)
    unclaimed: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(found):
        if name in names:
            exact[name].append(place)
        else:
            unclaimed[name.casefold()].append(place)
    if twice := [name for name, places in exact.items() if len(places) > 1]:
        raise ValueError(f"More than one column is named {listing(twice)}. Rename them.")

    pairs = {name: places[0] for name, places in exact.items()}
    seeking = names - exact.keys()
    seekers = Counter(name.casefold() for name in seeking)
    for name in seeking:
        places = unclaimed[name.casefold()]
        if len(places) == seekers[name.casefold()] == 1:
            pairs[name] = places[0]
    return pairs
