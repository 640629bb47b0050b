"""Labels and covariates that both networks are given, as rows of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data import Dataset, Items
from ...support.messages import listing
from .codings import LABELS, Coding, apply_coding, fit_coding
from .columns import places_of

_EXAMPLES = 200
"""So many training items' conditions are stored with a run, in its settings.json."""

Kinds = dict[str, bool]
"""For each condition whose kind the user has stated, whether it holds labels."""


def _as_names(names: str | Sequence[object]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def stated_kinds(factors: str | Sequence[object], amounts: str | Sequence[object]) -> Kinds:
    """Join one name or several of each kind. An array's columns are named by their positions."""
    labels = _as_names(factors)
    numbers = _as_names(amounts)
    if both := set(labels) & set(numbers):
        raise ValueError(f"{listing(sorted(both))} cannot be in both --factors and --amounts.")
    return dict.fromkeys(labels, True) | dict.fromkeys(numbers, False)


def kinds_among(kinds: Kinds, names: list[str]) -> Kinds:
    """Restate the kinds under the conditions' own names."""
    places = places_of(list(kinds), names)
    if unknown := [name for name in kinds if name not in places]:
        raise ValueError(
            f"--factors and --amounts take the names of conditions, and {listing(unknown)} is "
            f"none. The conditions are: {listing(names) or 'none, without --condition'}."
        )
    return {names[places[name]]: is_factor for name, is_factor in kinds.items()}


def columns_named(condition: Any) -> list[str] | None:
    """Give the names in a `condition=`, or None if it gives values."""
    if isinstance(condition, str):
        return [condition]
    if not isinstance(condition, list | tuple) or not condition:
        return None
    # Text that comes twice is a label for each item, and no list of columns.
    is_text = all(isinstance(name, str) for name in condition)
    return list(condition) if is_text and len(set(condition)) == len(condition) else None


def as_frame(values: Any, rows: int) -> pd.DataFrame:
    """Make a row for each item, from values for each or from one value for all of them."""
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
    """Give what the items bring themselves under these names, if they bring all of it."""
    frame = pd.DataFrame(index=range(len(items))) if items.covariates is None else items.covariates
    if items.labels is not None and not _columns_in(frame, [LABELS]):
        frame = frame.assign(**{LABELS: items.labels})
    columns = _columns_in(frame, names or [])
    return pd.DataFrame(columns) if names and len(columns) == len(names) else None


def _columns_in(frame: pd.DataFrame, names: list[str]) -> dict[str, pd.Series]:
    """Give those of the named columns that the frame has, in the order of the names."""
    places = places_of(names, [str(name) for name in frame])
    return {name: frame.iloc[:, places[name]].rename(name) for name in names if name in places}


@dataclass(frozen=True)
class Conditions:
    """How each is coded: `levels` for a label, and `mean` and `sd` for an amount."""

    codings: list[Coding]
    named: bool
    """Whether they are looked up by name in the data, and not given beside it."""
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
        """The columns that a file must give as they were typed. Whole numbers need not be."""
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
        """Turn values into the networks' numbers. Columns without names go by their order."""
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
        """Give the data its coded conditions: those given, or else the items' own."""
        frames = frames_of(data, self.names if self.named else None, values, prefer_own)
        parts = zip(data.parts, frames, strict=True)
        return Dataset(*(replace(items, conditions=self.code(frame)) for items, frame in parts))


def frames_of(
    data: Dataset, names: list[str] | None, values: Any, prefer_own: bool = False
) -> list[pd.DataFrame]:
    """Give each part's conditions. Given values run over the training items, then the test's."""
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
