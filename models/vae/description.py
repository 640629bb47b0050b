"""A run's settings.json: all that a later call needs to rebuild its model and find its data."""

from pathlib import Path
from typing import Any

from ..data.named import NAMES
from ..files import read_versioned, user_path, write_json
from .conditions import Conditions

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


def absolute(path: str | Path) -> str:
    return str(user_path(path).resolve())


def source_of(data: Any) -> str | None:
    if isinstance(data, str) and data.lower() in NAMES:
        return data
    return absolute(data) if isinstance(data, str | Path) else None
