"""A run's settings.json: all that a later call needs to rebuild its model and find its data."""

from pathlib import Path
from typing import Any

from ...data.named import NAMES
from ...support.files import read_versioned, user_path, write_json
from ..items.conditions import Conditions

Description = dict[str, Any]
FILE, FORMAT, VERSION = "settings.json", "cb-ppl vae run", 4
_IMPLIED = {1: {"activation": "relu", "weight_decay": 0.0}}
"""The settings that older versions lack, where today's defaults differ."""
_LATER_KEYS: Description = {
    "conditions": None,
    "own_networks": [],
    "init_from": None,
    "auto_likelihood": False,
}
"""What a description from before each of these keys means."""


def write(folder: Path, description: Description) -> None:
    write_json(folder / FILE, {"format": FORMAT, "version": VERSION, **description})


def read(folder: Path) -> Description:
    if not (folder / FILE).is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {FILE}.")
    description = read_versioned(folder / FILE, FORMAT, VERSION)
    description["settings"] |= _IMPLIED.get(description["version"], {})
    if ignored_its_cells(description):
        description["settings"]["cells"] = "equal"
    return _LATER_KEYS | description


def ignored_its_cells(description: Description) -> bool:
    """Before version 4, `logistic` had equal cells whatever its settings said."""
    return description["version"] < 4 and description["settings"]["likelihood"] == "logistic"


def conditions_of(description: Description) -> Conditions | None:
    return Conditions(**description["conditions"]) if description["conditions"] else None


def absolute(path: str | Path) -> str:
    return str(user_path(path).resolve())


def source_of(data: Any) -> str | None:
    if isinstance(data, str) and data.lower() in NAMES:
        return data
    return absolute(data) if isinstance(data, str | Path) else None
