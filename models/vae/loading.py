"""Loading data for a new run, and for a stored one in the same way as its training data."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from ..data import Dataset, Items, load_data
from ..data.items import ShapeError, has_fingerprint, is_usual
from ..data.parsing import look_like_numbers
from ..support.choices import TABLE_OPTIONS, take
from ..support.isolation import seeded
from ..support.messages import listing, warn_of_data
from .conditions import (
    Conditions,
    Kinds,
    columns_named,
    frames_of,
    kinds_among,
    own_values,
    places_of,
)
from .description import Description, conditions_of

_COMPARED = 64
"""This many items are read twice, to detect random transforms."""


def load(
    data: Any, condition: Any, kinds: Kinds, reading: dict[str, Any]
) -> tuple[Dataset, Conditions | None]:
    """Load the data, and code the conditions that it holds or that are given beside it."""
    names = columns_named(condition)
    if names:
        dataset = _with_typed_labels(data, names, kinds, reading)
    else:
        dataset = load_data(data, **reading)
    if condition is None:
        kinds_among(kinds, [])  # this refuses any --factors or --amounts
        return dataset, None
    values = None if names else condition
    frames = frames_of(dataset, names, values)
    conditions = Conditions.fit(pd.concat(frames), bool(names), kinds)
    return conditions.attach(dataset, values), conditions


def load_for(
    encoder: nn.Module | None, data: Any, condition: Any, kinds: Kinds, reading: dict[str, Any]
) -> tuple[Dataset, Conditions | None]:
    """Load with channels last, unless the user's encoder needs the data's own shape."""
    unchanged = reading | {"keep_shape": True}
    try:
        usual = load(data, condition, kinds, reading)
    except ShapeError:
        return load(data, condition, kinds, unchanged)
    if encoder is None or _takes(encoder, usual[0].train):
        return usual
    kept = load(data, condition, kinds, unchanged)
    return kept if _takes(encoder, kept[0].train) else usual


@torch.no_grad()
def _takes(encoder: nn.Module, items: Items) -> bool:
    """True if the encoder runs on items of this shape."""
    # Two items, since a convolution would take a batch of one grey image for one channel.
    inputs = [torch.full((2, *items.shape), 0.5)]
    if items.conditions is not None:
        inputs.append(torch.zeros(2, items.conditions.shape[1]))
    weight = next(encoder.parameters(), inputs[0])
    try:
        encoder.eval()(*(x.to(weight) for x in inputs))
    except (RuntimeError, ValueError, IndexError, AssertionError):  # as layers refuse a shape
        return False
    return True


def _with_typed_labels(
    data: Any, names: list[str], kinds: Kinds, reading: dict[str, Any]
) -> Dataset:
    """Load data with its conditions as text, except those that are amounts."""
    kinds = kinds_among(kinds, names)
    typed = [name for name in names if kinds.get(name, True)]
    dataset = load_data(data, factors=typed, **reading)
    frame = own_values(dataset.train, names)
    if frame is None or not isinstance(data, str | Path):
        return dataset
    # Only the reader knows the file's decimal mark, so it must convert such a column.
    amounts = [name for name in typed if name not in kinds and _is_typed_amount(frame[name])]
    if not amounts:
        return dataset
    return load_data(data, factors=[name for name in typed if name not in amounts], **reading)


def _is_typed_amount(column: pd.Series) -> bool:
    """True if a column is text such as 20.50. Digits alone, such as 01, are labels."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.dropna().astype(str)
    return bool(look_like_numbers(cells).all() and not cells.str.isdecimal().all())


def fingerprint_of(items: Items) -> str:
    """Seed torch first, so that random transforms give the same items each time."""
    with seeded(0):
        return items.fingerprint()


def is_training_data(dataset: Dataset, description: Description) -> bool:
    with seeded(0):
        return has_fingerprint(dataset.train, description["fingerprint"])


def is_deterministic(items: Items) -> bool:
    """True if reading the items twice gives the same values."""
    some = items.at_most(_COMPARED)
    return fingerprint_of(some) == fingerprint_of(some)


def open_like(
    description: Description,
    data: Any,
    reading: dict[str, Any],
    condition: Any,
    *,
    prefer_own: bool = False,
    any_levels: bool = False,
) -> Dataset:
    """Read data and lay it out as the run's training data was.

    With `prefer_own`, items that bring their conditions keep those, whatever is given.
    """
    with reading_like(description, data, reading) as dataset:
        parts = []
        for items in dataset.parts:
            if not any_levels:
                _warn_of_other_levels(items, description["levels"])
            parts.append(_conform(items, description))
    return with_conditions(Dataset(*parts), description, condition, prefer_own)


def _given(reading: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that stand for "not given"."""
    return take(dict(reading), tuple(reading))


def options_for(description: Description, reading: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `load_data` for new data: the run's, unless others are given."""
    options = description["reading"] | _given(reading)
    if not is_usual(tuple(description["shape"])):
        options.setdefault("keep_shape", True)
    return options


@contextmanager
def reading_like(description: Description, data: Any, reading: dict[str, Any]) -> Iterator[Dataset]:
    """Load data with the run's options, and name those in any error that they may have caused."""
    options = options_for(description, reading)
    given = _given(reading)
    if conditions := conditions_of(description):
        options["factors"] = [*options.get("factors", ()), *conditions.typed]
    inherited = [name for name in TABLE_OPTIONS if name in options and name not in given]
    try:
        yield load_data(data, **options)
    except ValueError as error:
        if not inherited or not isinstance(data, str | Path):
            raise
        used = ", ".join(f"{name}={options[name]!r}" for name in inherited)
        flags = " and ".join(f"--{name}" for name in inherited)
        raise ValueError(
            f"{error} {data} was read as the training file was, with {used}. If it is written in "
            f"another way, give its own {flags}."
        ) from error


def with_conditions(
    data: Dataset, description: Description, values: Any, prefer_own: bool = False
) -> Dataset:
    if conditions := conditions_of(description):
        return conditions.attach(data, values, prefer_own)
    if values is not None:
        raise ValueError("This run was trained without a condition.")
    return data


def _warn_of_other_levels(items: Items, levels: int) -> None:
    found = items.levels.max()
    if found != levels:
        warn_of_data(
            f"The model was trained on data with {levels or 'no'} levels, and this has "
            f"{found or 'none'}. If it lies on the same levels, say so with --levels."
        )


def _conform(items: Items, description: Description) -> Items:
    """Put the columns in the run's order, or make colour images of grey ones."""
    shape = tuple(description["shape"])
    columns = tuple(description["columns"] or ())
    if columns and items.columns and tuple(items.columns) != columns:
        places = places_of(columns, items.columns)
        if absent := [name for name in columns if name not in places]:
            raise ValueError(f"The table lacks the columns {listing(absent)}.")
        order = [places[name] for name in columns]
        return replace(
            items, _fetch=lambda rows: items._fetch(rows)[:, order], shape=shape, columns=columns
        )
    if (*items.shape, 3) == shape:
        return replace(items, _fetch=lambda rows: items._fetch(rows).repeat(3), shape=shape)
    if items.shape not in (shape, (math.prod(shape),)):
        raise ValueError(
            f"The model was trained on items of shape {shape}, and these have {items.shape}. "
            "Image files of another size can be read with --resize."
        )
    return replace(items, shape=shape)
