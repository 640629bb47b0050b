"""Opening data as a run's training data was opened, and knowing that data again."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...data import Dataset, Items, load_data
from ...data.items import has_fingerprint, is_usual
from ...support.choices import TABLE_OPTIONS, take
from ...support.isolation import seeded
from ...support.messages import listing, warn_of_data
from ..items.columns import places_of
from .description import Description, conditions_of

_COMPARED = 64
"""So many items are read twice, to see whether reading changes them."""


def fingerprint_of(items: Items) -> str:
    """Take it under one seed, so that torch's random transforms give the same items each time."""
    with seeded(0):
        return items.fingerprint()


def is_training_data(dataset: Dataset, description: Description) -> bool:
    with seeded(0):
        return has_fingerprint(dataset.train, description["fingerprint"])


def reads_alike(items: Items) -> bool:
    """Say whether the items can be known again, as they cannot if reading changes them."""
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
    """Give the options of `load_data` for new data: the run's, unless others are given."""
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
