"""What a training will be: its data, and the description of a new, resumed or continued run."""

from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from ...data import Dataset, Items, load_data
from ...data.arrays import ShapeError
from ...data.cells import look_like_numbers
from ...data.items import has_missing
from ...support.choices import VAE_COMPARISONS, VAE_MIXTURES
from ...support.messages import warn_of_data, warn_of_fit
from ...support.reading import DATA_OPTIONS, take
from ..items.batches import hold_out
from ..items.conditions import Conditions, Kinds, columns_named, frames_of, kinds_among, own_values
from ..items.survey import tally_of
from ..likelihoods.base import levels_for
from ..likelihoods.choice import chosen_settings, without_effect
from ..likelihoods.every import likelihood_for
from ..settings import AUTO, LIKELIHOOD_OPTIONS, ModelSettings, Settings
from ..storage.description import Description, absolute, ignored_its_cells, read, source_of
from ..storage.opening import (
    fingerprint_of,
    is_training_data,
    open_like,
    reading_like,
    reads_alike,
    with_conditions,
)

_CHANGING = (
    "The items change from one reading to the next, by random numbers that are not torch's, so "
    "this run cannot be resumed. Take the transforms from torchvision, or draw with torch.rand."
)


def describe_new(
    data: Any, condition: Any, kinds: Kinds, own: dict[str, Any], options: dict[str, Any]
) -> tuple[Dataset, Description]:
    """`own` holds those of the encoder and the decoder that the user gave."""
    reading, given = _split(options)
    if names := columns_named(condition):
        reading["covariates"] = names
    if data is None:
        raise ValueError("Give the data to train on.")
    if own and "keep_shape" not in reading:
        dataset, conditions = _load_for(own.get("encoder"), data, condition, kinds, reading)
    else:
        dataset, conditions = _load(data, condition, kinds, reading)
    settings, own_networks = dict(given), list(own)
    is_auto = given.get("likelihood") == AUTO
    # A decoder that is made for whatever auto chooses gives a head's outputs, not plain logits.
    if "decoder" in own_networks and not is_auto:
        settings.setdefault("link", "identity")
    if settings.get("missing", "auto") == "auto" and has_missing(dataset.train):
        settings["missing"] = "mean" if "encoder" in own_networks else "masked"
    items = dataset.train
    if settings.get("missing") == "masked" and "encoder" not in own_networks:
        settings.setdefault("standardise", len(items.shape) == 1)  # images do not gain by it
    return dataset, {
        "settings": _settled(settings, given, dataset, _levels(items)),
        "auto_likelihood": is_auto,
        "shape": list(items.shape),
        "levels": _levels(items),
        "columns": items.columns,
        "conditions": conditions and asdict(conditions),
        "own_networks": own_networks,
        "init_from": None,
        **_of_data(data, reading, items),
    }


def _settled(
    settings: dict[str, Any], given: dict[str, Any], dataset: Dataset, levels: int
) -> dict[str, Any]:
    """All settings, with `auto` resolved. Those that the user has `given` are among them."""
    whole = Settings(**settings)
    if whole.likelihood == AUTO:
        training, _ = hold_out(dataset, whole)
        scored_levels = levels_for(whole, levels)
        tally = tally_of(training, whole, scored_levels)
        whole = Settings(**settings | chosen_settings(tally, scored_levels, given))
    for sentence in without_effect(likelihood_for(whole, levels, dataset.train.shape), given):
        warn_of_fit(sentence)
    return asdict(whole)


def _load(
    data: Any, condition: Any, kinds: Kinds, reading: dict[str, Any]
) -> tuple[Dataset, Conditions | None]:
    names = columns_named(condition)
    dataset = (
        _with_typed_labels(data, names, kinds, reading) if names else load_data(data, **reading)
    )
    if condition is None:
        kinds_among(kinds, [])
        return dataset, None
    values = None if names else condition
    frames = frames_of(dataset, names, values)
    conditions = Conditions.fit(pd.concat(frames), bool(names), kinds)
    return conditions.attach(dataset, values), conditions


def _load_for(
    encoder: nn.Module | None, data: Any, condition: Any, kinds: Kinds, reading: dict[str, Any]
) -> tuple[Dataset, Conditions | None]:
    """For own networks: as rows or images with channels last, or else in the data's own shape."""
    unchanged = reading | {"keep_shape": True}
    try:
        usual = _load(data, condition, kinds, reading)
    except ShapeError:
        return _load(data, condition, kinds, unchanged)
    if encoder is None or _takes(encoder, usual[0].train):
        return usual
    kept = _load(data, condition, kinds, unchanged)
    return kept if _takes(encoder, kept[0].train) else usual


@torch.no_grad()
def _takes(encoder: nn.Module, items: Items) -> bool:
    """Whether the encoder runs on items of this shape."""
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
    """Whether a column is text such as 20.50. Digits alone, such as 01, are labels."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.dropna().astype(str)
    return bool(look_like_numbers(cells).all() and not cells.str.isdecimal().all())


def describe_resumed(
    stored: Description, data: Any, condition: Any, kinds: Kinds, options: dict[str, Any]
) -> tuple[Dataset, Description]:
    reading, settings = _split(options)
    if settings.get("likelihood") == AUTO and stored["auto_likelihood"]:
        del settings["likelihood"]
    if settings.get("cells") == "learned" and ignored_its_cells(stored):
        del settings["cells"]
        warn_of_fit(
            "This run began when --cells learned had no effect on logistic, so it goes on with "
            "equal cells. To learn them, give the finished run to --init-from."
        )
    _check_same(stored, settings, Settings, "can only be resumed so")
    _check_kinds(stored, kinds)
    with reading_like(stored, _source(stored, data), reading) as dataset:
        dataset = with_conditions(dataset, stored, _values(condition))
    if (levels := _levels(dataset.train)) != stored["levels"]:
        raise ValueError(
            f"The run was started on data with {stored['levels'] or 'no'} levels, and this has "
            f"{levels or 'none'}: it is not the data that the run was started with."
        )
    if not is_training_data(dataset, stored):
        other = "This is not the data that the run was started with."
        raise ValueError(other if reads_alike(dataset.train) else _CHANGING)
    return dataset, dict(stored)


def describe_continued(
    folder: Path, data: Any, condition: Any, kinds: Kinds, options: dict[str, Any]
) -> tuple[Dataset, Description]:
    """The earlier run's model, with its likelihood and its training unless others are given."""
    earlier, (reading, given) = read(folder), _split(options)
    others = {name: value for name, value in given.items() if name not in LIKELIHOOD_OPTIONS}
    _check_same(earlier, others, ModelSettings, "its weights fit no other model")
    _check_kinds(earlier, kinds)
    began = asdict(Settings(**earlier["settings"]))
    was_auto = earlier.get("auto_likelihood", False)
    settings = _inherited(began, given.get("likelihood"), was_auto) | given
    settings["missing"] = began["missing"]  # a given "auto" stands for what the run made of it
    is_changed = any(settings[name] != began[name] for name in LIKELIHOOD_OPTIONS)

    data = _source(earlier, data)
    # Another likelihood is not bound to the levels of the earlier one.
    like = earlier | {"levels": None} if is_changed else earlier
    dataset = open_like(like, data, reading, _values(condition))
    levels = _levels(dataset.train) if is_changed else earlier["levels"]
    kept = {name: value for name, value in earlier.items() if name not in ("format", "version")}
    return dataset, kept | {
        "settings": _settled(settings, given, dataset, levels),
        "auto_likelihood": given.get("likelihood") == AUTO,
        "levels": levels,
        "init_from": absolute(folder),
        **_of_data(data, earlier["reading"] | reading, dataset.train),
    }


def _inherited(began: dict[str, Any], likelihood: str | None, was_auto: bool) -> dict[str, Any]:
    """An earlier run's settings, less its warm-up and any that the new likelihood would refuse."""
    settings = began | {"kl_warmup": 0.0}
    if was_auto and likelihood not in (None, began["likelihood"]):  # they went with auto's choice
        settings |= {name: getattr(Settings, name) for name in ("components", "cells", "ends")}
    if likelihood in VAE_MIXTURES and settings["components"] == 1:
        settings["components"] = Settings.components
    if likelihood in VAE_COMPARISONS:
        settings["ends"] = False
    return settings


def _values(condition: Any) -> Any:
    return None if columns_named(condition) else condition


def _levels(items: Items) -> int:
    return int(items.levels.max() if items.levels.all() else 0)


def _source(description: Description, data: Any) -> Any:
    if data is None and description["source"] is None:
        raise ValueError("Give the data to train on: this run was not started from a file.")
    return description["source"] if data is None else data


def _of_data(data: Any, reading: dict[str, Any], items: Items) -> Description:
    if not reads_alike(items):
        warn_of_data(_CHANGING)
    if reading.get("data_dir"):
        reading = reading | {"data_dir": absolute(reading["data_dir"])}
    return {"source": source_of(data), "reading": reading, "fingerprint": fingerprint_of(items)}


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `load_data`, and the settings."""
    known = [*(option.name for option in fields(Settings)), *DATA_OPTIONS]
    for name in options.keys() - known:
        guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
        raise ValueError(f"There is no option {name!r}.{guess} See Settings and load_data.")
    settings = dict(options)
    return take(settings, DATA_OPTIONS), settings


def _check_kinds(stored: Description, kinds: Kinds) -> None:
    codings = stored["conditions"]["codings"] if stored["conditions"] else []
    began = {coding["name"]: "levels" in coding for coding in codings}
    for name, is_factor in kinds_among(kinds, list(began)).items():
        if is_factor != began[name]:
            kind = "labels" if began[name] else "an amount"
            raise ValueError(
                f"The run takes the condition {name!r} as {kind}. To change that, train a new one."
            )


def _check_same(
    stored: Description, settings: dict[str, Any], fixed: Any, consequence: str
) -> None:
    began = asdict(Settings(**stored["settings"]))
    given = {
        k: v for k, v in settings.items() if hasattr(fixed, k) and (k, v) != ("missing", "auto")
    }
    if changed := [
        f"{name}={began[name]}" for name, value in given.items() if began[name] != value
    ]:
        raise ValueError(f"The run was started with {', '.join(changed)}, and {consequence}.")
