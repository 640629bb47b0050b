"""Labels and covariates that both networks are given, as rows of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data import Dataset, Items
from ..data.checks import complete, numbers
from ..data.factors import codes, levels
from ..data.tables import column_name, find_column
from ..messages import listing

LABELS = "labels"
"""The condition that stands for the items' own labels, such as their subfolders."""
MAX_LEVELS = 1000
_FEW = 32
"""Whole numbers with at most this many different values are labels; any others are amounts."""


def columns_named(condition: Any) -> list[str] | None:
    """The names in a `condition=`, or None if it gives values."""
    names = [condition] if isinstance(condition, str) else condition
    is_list = isinstance(names, list | tuple) and 0 < len(names) == len(set(map(str, names)))
    return list(names) if is_list and all(isinstance(name, str) for name in names) else None


def as_frame(values: Any, rows: int) -> pd.DataFrame:
    """Values for each item, or one value for all of them."""
    if isinstance(values, Mapping):
        frame = pd.concat([as_frame(one, rows) for one in values.values()], axis=1)
        frame = frame.set_axis(list(values), axis=1)
    else:
        frame = pd.DataFrame(
            values if hasattr(values, "iloc") else np.atleast_1d(np.asarray(values))
        )
    if len(frame) not in (1, rows):
        raise ValueError(f"The condition has {len(frame)} rows, but there are {rows} items.")
    return frame.rename(columns=str).iloc[np.arange(rows) % len(frame)].reset_index(drop=True)


def own_values(items: Items, names: list[str] | None) -> pd.DataFrame | None:
    """What the items bring themselves under these names, if they bring all of it."""
    frame = pd.DataFrame(index=range(len(items))) if items.covariates is None else items.covariates
    if items.labels is not None and column_name(frame, LABELS) is None:
        frame = frame.assign(**{LABELS: items.labels})
    if not names or any(column_name(frame, name) is None for name in names):
        return None
    return pd.DataFrame({name: find_column(frame, name) for name in names})


@dataclass(frozen=True)
class Conditions:
    """How each is coded: `levels` for a label, and `mean` and `sd` for an amount."""

    codings: list[dict[str, Any]]
    named: bool
    """Whether they are looked up by name in the data, and not given beside it."""
    examples: list[list[float]]
    """Some training items' coded rows, for sampling where none is given."""

    @classmethod
    def fit(cls, frame: pd.DataFrame, named: bool) -> Self:
        codings: list[dict[str, Any]] = []
        for name, column in frame.items():
            kind, count = complete(column).dtype.kind, column.nunique()
            if kind == "f" or (kind in "iu" and count > _FEW and name != LABELS):
                codings.append({"name": name, "mean": column.mean(), "sd": column.std(ddof=0) or 1})
            elif count > MAX_LEVELS:
                raise ValueError(f"The condition {name!r} has over {MAX_LEVELS} different labels.")
            else:
                found = [
                    x if isinstance(x, int | float) else str(x) for x in levels(column).tolist()
                ]
                codings.append({"name": name, "levels": found})
        some = frame.sample(min(len(frame), 200), random_state=0)
        return cls(codings, named, cls(codings, named, []).code(some).tolist())

    @property
    def names(self) -> list[str]:
        return [coding["name"] for coding in self.codings]

    @property
    def size(self) -> int:
        return sum(len(coding.get("levels", "1")) for coding in self.codings)

    def code(self, frame: pd.DataFrame) -> np.ndarray:
        if frame.shape[1] == len(self.names) and all(str(name).isdigit() for name in frame):
            frame = frame.set_axis(self.names, axis=1)
        parts = []
        for coding in self.codings:
            column = complete(find_column(frame, coding["name"]))
            if "levels" in coding:
                known = pd.Index(coding["levels"])
                parts.append(codes(column, known)[:, None] == np.arange(len(known)))
            elif np.isfinite(values := numbers(column)).all():
                parts.append((values[:, None] - coding["mean"]) / coding["sd"])
            else:
                raise ValueError(f"The condition {coding['name']!r} has an infinite value.")
        return np.hstack(parts, dtype=np.float32)

    def for_new_items(self, values: Any, count: int, seed: int) -> np.ndarray:
        if values is not None:
            return self.code(as_frame(values, count))
        return np.random.default_rng(seed).choice(np.array(self.examples, np.float32), count)

    def attach(self, data: Dataset, values: Any = None, prefer_own: bool = False) -> Dataset:
        """The data with its coded conditions: those given, or else the items' own."""
        frames = frames_of(data, self.names if self.named else None, values, prefer_own)
        parts = zip(data.parts, frames, strict=True)
        return Dataset(*(replace(items, conditions=self.code(frame)) for items, frame in parts))


def frames_of(
    data: Dataset, names: list[str] | None, values: Any, prefer_own: bool = False
) -> list[pd.DataFrame]:
    """For each part of the data. Given values run over the training items, then the test items."""
    own = [frame for items in data.parts if (frame := own_values(items, names)) is not None]
    if len(own) == len(data.parts) and (values is None or prefer_own):
        return own
    if values is None:
        wanted = f"The data has no {listing(names)}, which" if names else "No values are given that"
        raise ValueError(f"{wanted} the model is conditioned on. Pass them as `condition`.")
    frame = as_frame(values, sum(map(len, data.parts)))
    return [frame[: len(data.train)], frame[len(data.train) :]][: len(data.parts)]
