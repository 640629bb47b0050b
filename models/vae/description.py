"""A run's settings.json: all that a later call needs to rebuild its model and find its data."""

from dataclasses import fields
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ..data.named import NAMES
from ..support.choices import DATA_OPTIONS
from ..support.files import read_versioned, user_path, write_json
from ..support.messages import listing
from .conditions import Conditions
from .settings import Settings

FILE = "settings.json"
NEXT_FILE = f".next.{FILE}"
"""It exists while a new run, which has a checkpoint, is replacing the folder's run."""
FORMAT = "cb-ppl vae run"
VERSION = 5
_IMPLIED = {1: {"activation": "relu", "weight_decay": 0.0}}
"""The settings that older versions lack, where today's defaults differ."""
_LATER_KEYS: dict[str, object] = {
    "conditions": None,
    "own_networks": [],
    "init_from": None,
    "auto_likelihood": False,
    "empty": None,
}
"""The defaults of the keys that older versions lack."""
_KNOWN_KEYS = {
    "settings": {option.name for option in fields(Settings)},
    "reading": {*DATA_OPTIONS, "covariates"},
    "conditions": {option.name for option in fields(Conditions)},
}


class Origin(TypedDict):
    """Where a run's training data is, and how to recognise it."""

    source: str | None
    """A named data set or an absolute path. Data that was passed in memory has none."""
    reading: dict[str, Any]
    """The options of `load_data`."""
    fingerprint: str


class Description(Origin):
    """The keys of the file; see docs/formats.md."""

    settings: dict[str, Any]
    """The fields of `Settings`, with `auto` resolved."""
    auto_likelihood: bool
    shape: list[int]
    levels: int
    columns: list[str] | None
    empty: list[int] | None
    """The positions in an item that were missing in all training data, if that is known."""
    conditions: dict[str, Any] | None
    """The fields of `Conditions`."""
    own_networks: list[str]
    init_from: str | None
    hardware: NotRequired[dict[str, object]]
    version: NotRequired[int]
    """Only a description that was read has one."""


def write(path: Path, description: Description) -> None:
    header = {"format": FORMAT, "version": VERSION}
    # The header comes first, and overrides the version of a description that was copied.
    write_json(path, header | description | header)


def read(folder: Path) -> Description:
    """Read a description of any released version, with today's keys and meanings."""
    if (folder / NEXT_FILE).exists():
        raise FileNotFoundError(
            f"A new run is replacing that in {folder}. Finish it with --resume."
        )
    if not (folder / FILE).is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {FILE}.")
    stored = _LATER_KEYS | read_versioned(folder / FILE, FORMAT, VERSION)
    _check_keys(stored, folder / FILE)
    description = cast(Description, stored)
    description["settings"] |= _IMPLIED.get(description["version"], {})
    if ignored_learned_bins(description):
        description["settings"]["cells"] = "equal"
    if description["version"] < 5 and description["source"] and description["columns"]:
        description["reading"].setdefault("skipfooter", 0)  # a last row named Total was data
    is_logistic = description["settings"]["likelihood"] in ("logistic", "logistic-mixture")
    if description["version"] < 5 and is_logistic and description["levels"] > 256:
        description["settings"]["least_log_scale"] = -9.0  # it did not yet follow the levels
    return description


def _check_keys(stored: dict[str, Any], path: Path) -> None:
    if absent := Description.__required_keys__ - stored.keys():
        raise ValueError(f"{path} is damaged: it lacks {listing(sorted(absent))}.")
    for part, known in _KNOWN_KEYS.items():
        if unknown := set(stored[part] or ()) - known:
            raise ValueError(
                f"{path} has {listing(sorted(unknown))} under {part!r}, which this release does "
                "not know. Remove that from the file, or upgrade cb-ppl."
            )


def ignored_learned_bins(description: Description) -> bool:
    """Before version 4, `logistic` had equal bins whatever its settings said."""
    return description["version"] < 4 and description["settings"]["likelihood"] == "logistic"


def conditions_of(description: Description) -> Conditions | None:
    return Conditions(**description["conditions"]) if description["conditions"] else None


def absolute(path: str | Path) -> str:
    return str(user_path(path).resolve())


def source_of(data: Any) -> str | None:
    """Return the data's name or absolute path, or None for data in memory."""
    if isinstance(data, str) and data.lower() in NAMES:
        return data
    return absolute(data) if isinstance(data, str | Path) else None
