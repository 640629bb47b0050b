"""Loading a new run's data with its conditions, in the shape that its networks take."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from ...data import Dataset, Items, load_data
from ...data.items import ShapeError
from ...data.parsing import look_like_numbers
from ..items.conditions import Conditions, Kinds, columns_named, frames_of, kinds_among, own_values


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
    """Load for own networks: as rows or images with channels last, or else in the data's shape."""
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
    """Try whether the encoder runs on items of this shape."""
    # Two, since a convolution would take one grey image's axis of items for its channel.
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
    """Load data whose conditions stay as typed, unless they are amounts."""
    kinds = kinds_among(kinds, names)
    typed = [name for name in names if kinds.get(name, True)]
    dataset = load_data(data, factors=typed, **reading)
    frame = own_values(dataset.train, names)
    if frame is None or not isinstance(data, str | Path):
        return dataset
    # Only the reader knows the file's decimal mark, so it makes the numbers of such a column.
    amounts = [name for name in typed if name not in kinds and _is_typed_amount(frame[name])]
    if not amounts:
        return dataset
    return load_data(data, factors=[name for name in typed if name not in amounts], **reading)


def _is_typed_amount(column: pd.Series) -> bool:
    """Say whether a column is text such as 20.50. Digits alone, such as 01, are labels."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.dropna().astype(str)
    return bool(look_like_numbers(cells).all() and not cells.str.isdecimal().all())
