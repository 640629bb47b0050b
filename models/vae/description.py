"""A run's settings.json: all that a later call needs to rebuild its model and find its data."""

from dataclasses import asdict, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data import Dataset, Items, load_data
from ..data.items import has_fingerprint, has_missing
from ..data.named import NAMES
from ..files import read_versioned, write_json
from ..messages import listing, warn_of_data
from ..reading import DATA_OPTIONS, take
from .conditions import Conditions, columns_named, frames_of
from .settings import ModelSettings, Settings

Description = dict[str, Any]
FILE, FORMAT, VERSION = "settings.json", "cb-ppl vae run", 3
_IMPLIED = {1: {"activation": "relu", "weight_decay": 0.0}}
"""The settings that older versions lack, where today's defaults differ."""


def write(folder: Path, description: Description) -> None:
    write_json(folder / FILE, {"format": FORMAT, "version": VERSION, **description})


def read(folder: Path) -> Description:
    if not (folder / FILE).is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {FILE}.")
    description = read_versioned(folder / FILE, FORMAT, VERSION)
    description["settings"] |= _IMPLIED.get(description["version"], {})
    return {"conditions": None, "own_networks": [], "init_from": None} | description


def conditions_of(description: Description) -> Conditions | None:
    return Conditions(**description["conditions"]) if description["conditions"] else None


def is_training_data(dataset: Dataset, description: Description) -> bool:
    return has_fingerprint(dataset.train, description["fingerprint"])


def describe_new(
    data: Any, condition: Any, own_networks: list[str], options: dict[str, Any]
) -> tuple[Dataset, Description]:
    reading, settings = _split(options)
    if names := columns_named(condition):
        reading["covariates"] = names
    if data is None:
        raise ValueError("Give the data to train on.")
    dataset, conditions = load_data(data, **reading), None
    if condition is not None:
        values = None if names else condition
        frames = frames_of(dataset, names, values)
        conditions = Conditions.fit(pd.concat(frames), named=bool(names))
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
        **_of_data(data, reading, items.fingerprint()),
    }


def describe_resumed(
    stored: Description, data: Any, condition: Any, options: dict[str, Any]
) -> tuple[Dataset, Description]:
    reading, settings = _split(options)
    _check_same(stored, settings, Settings, "can only be resumed so")
    data, reading = _source(stored, data), stored["reading"] | reading
    dataset = with_conditions(load_data(data, **reading), stored, _values(condition))
    if (levels := _levels(dataset.train)) != stored["levels"]:
        raise ValueError(
            f"The run was started on data with {stored['levels'] or 'no'} levels, and this has "
            f"{levels or 'none'}: it is not the data that the run was started with."
        )
    if not is_training_data(dataset, stored):
        raise ValueError("This is not the data that the run was started with.")
    return dataset, dict(stored)


def describe_continued(
    folder: Path, data: Any, condition: Any, options: dict[str, Any]
) -> tuple[Dataset, Description]:
    """The earlier run's model, and its training settings unless others are given."""
    earlier, (reading, settings) = read(folder), _split(options)
    _check_same(earlier, settings, ModelSettings, "its weights fit no other model")
    data, reading = _source(earlier, data), earlier["reading"] | reading
    dataset = open_like(earlier, data, reading, _values(condition))
    kept = {name: value for name, value in earlier.items() if name not in ("format", "version")}
    return dataset, kept | {
        "settings": asdict(Settings(**earlier["settings"] | {"kl_warmup": 0.0} | settings)),
        "init_from": _absolute(folder),
        **_of_data(data, reading, dataset.train.fingerprint()),
    }


def open_like(
    description: Description, data: Any, reading: dict[str, Any], condition: Any, **how: bool
) -> Dataset:
    """Data read and laid out as the run's training data was."""
    dataset = load_data(data, **description["reading"] | take(dict(reading), tuple(reading)))
    dataset = Dataset(*(_conform(items, description) for items in dataset.parts))
    return with_conditions(dataset, description, condition, **how)


def with_conditions(data: Dataset, description: Description, values: Any, **how: bool) -> Dataset:
    if conditions := conditions_of(description):
        return conditions.attach(data, values, **how)
    if values is not None:
        raise ValueError("This run was trained without a condition.")
    return data


def _values(condition: Any) -> Any:
    return None if columns_named(condition) else condition


def _levels(items: Items) -> int:
    return int(items.levels.max() if items.levels.all() else 0)


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())


def _source(description: Description, data: Any) -> Any:
    if data is None and description["source"] is None:
        raise ValueError("Give the data to train on: this run was not started from a file.")
    return description["source"] if data is None else data


def source_of(data: Any) -> str | None:
    if isinstance(data, str) and data.lower() in NAMES:
        return data
    return _absolute(data) if isinstance(data, str | Path) else None


def _of_data(data: Any, reading: dict[str, Any], fingerprint: str) -> Description:
    if reading.get("data_dir"):
        reading = reading | {"data_dir": _absolute(reading["data_dir"])}
    return {"source": source_of(data), "reading": reading, "fingerprint": fingerprint}


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `load_data`, and the settings."""
    known = [*(option.name for option in fields(Settings)), *DATA_OPTIONS]
    for name in options.keys() - known:
        guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
        raise ValueError(f"There is no option {name!r}.{guess} See Settings and load_data.")
    settings = dict(options)
    return take(settings, DATA_OPTIONS), settings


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


def _conform(items: Items, description: Description) -> Items:
    """Columns by name, and grey images as colour."""
    shape = tuple(description["shape"])
    columns = description["columns"]
    levels = description["levels"]
    if (found := items.levels.max()) != levels:
        warn_of_data(
            f"The model was trained on data with {levels or 'no'} levels, and this has "
            f"{found or 'none'}. If it lies on the same levels, say so with --levels."
        )
    if columns and items.columns and list(items.columns) != list(columns):
        place = {name.casefold(): i for i, name in enumerate(items.columns)}
        if absent := [name for name in columns if name.casefold() not in place]:
            raise ValueError(f"The table lacks the columns {listing(absent)}.")
        order = [place[name.casefold()] for name in columns]
        return replace(
            items, _fetch=lambda rows: items._fetch(rows)[:, order], shape=shape, columns=columns
        )
    if (*items.shape, 3) == shape:
        return replace(items, _fetch=lambda rows: items._fetch(rows).repeat(3), shape=shape)
    if items.shape != shape and (np.prod(shape),) != items.shape:
        raise ValueError(
            f"The model was trained on items of shape {shape}, and these have {items.shape}. "
            "Image files of another size can be read with --resize."
        )
    return replace(items, shape=shape)
