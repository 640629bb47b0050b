"""What a training will be: its data, and the description of a new, resumed or continued run."""

from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from ..data import Dataset, Items, load_data
from ..data.cells import look_like_numbers
from ..data.items import has_missing
from ..messages import warn_of_data
from ..reading import DATA_OPTIONS, take
from .conditions import Conditions, Kinds, columns_named, frames_of, kinds_among, own_values
from .description import Description, absolute, read, source_of
from .opening import (
    fingerprint_of,
    is_training_data,
    open_like,
    reading_like,
    reads_alike,
    with_conditions,
)
from .settings import ModelSettings, Settings

_CHANGING = (
    "The items change from one reading to the next, by random numbers that are not torch's, so "
    "this run cannot be resumed. Take the transforms from torchvision, or draw with torch.rand."
)


def describe_new(
    data: Any, condition: Any, kinds: Kinds, own_networks: list[str], options: dict[str, Any]
) -> tuple[Dataset, Description]:
    reading, settings = _split(options)
    if names := columns_named(condition):
        reading["covariates"] = names
    if data is None:
        raise ValueError("Give the data to train on.")
    dataset = (
        _with_typed_labels(data, names, kinds, reading) if names else load_data(data, **reading)
    )
    conditions = None
    if condition is None:
        kinds_among(kinds, [])
    else:
        values = None if names else condition
        frames = frames_of(dataset, names, values)
        conditions = Conditions.fit(pd.concat(frames), bool(names), kinds)
        dataset = conditions.attach(dataset, values)
    if "decoder" in own_networks:
        settings.setdefault("link", "identity")
    if settings.get("missing", "auto") == "auto" and has_missing(dataset.train):
        settings["missing"] = "mean" if "encoder" in own_networks else "masked"
    items = dataset.train
    if settings.get("missing") == "masked" and "encoder" not in own_networks:
        settings.setdefault("standardise", len(items.shape) == 1)  # images do not gain by it
    return dataset, {
        "settings": asdict(Settings(**settings)),
        "shape": list(items.shape),
        "levels": _levels(items),
        "columns": items.columns,
        "conditions": conditions and asdict(conditions),
        "own_networks": own_networks,
        "init_from": None,
        **_of_data(data, reading, items),
    }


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
    """The earlier run's model, and its training settings unless others are given."""
    earlier, (reading, settings) = read(folder), _split(options)
    _check_same(earlier, settings, ModelSettings, "its weights fit no other model")
    _check_kinds(earlier, kinds)
    data = _source(earlier, data)
    dataset = open_like(earlier, data, reading, _values(condition))
    kept = {name: value for name, value in earlier.items() if name not in ("format", "version")}
    return dataset, kept | {
        "settings": asdict(Settings(**earlier["settings"] | {"kl_warmup": 0.0} | settings)),
        "init_from": absolute(folder),
        **_of_data(data, earlier["reading"] | reading, dataset.train),
    }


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
