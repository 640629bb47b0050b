"""What a run folder records of its model and its data, and the checks that resuming makes."""

from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..data import Dataset, load_data
from ..data.items import has_fingerprint
from ..data.named import NAMES
from ..reading import DATA_OPTIONS, take
from .settings import Settings

Description = dict[str, Any]


def describe(
    data: Any, options: dict[str, Any], stored: Description | None
) -> tuple[Dataset, Description]:
    """The data, and all that a later call needs to rebuild the model and find the data again."""
    options = dict(options)
    reading = (stored["reading"] if stored else {}) | take(options, DATA_OPTIONS)
    _check_names(options)
    began = asdict(Settings(**stored["settings"])) if stored else {}
    settings = asdict(Settings(**began | options))
    if changed := [f"{name}={value}" for name, value in began.items() if settings[name] != value]:
        raise ValueError(
            f"The run was started with {', '.join(changed)}, and can only be resumed so."
        )
    if data is None and stored:
        data = stored["source"]
    if data is None:
        raise ValueError("Give the data to train on: this run was not started from a file.")
    dataset = load_data(data, **reading)

    items = dataset.train
    levels = int(items.levels.max() if items.levels.all() else 0)
    if stored and levels != stored["levels"]:
        raise ValueError(
            f"The run was started on data with {stored['levels'] or 'no'} levels, and this has "
            f"{levels or 'none'}: it is not the data that the run was started with."
        )
    if stored and not is_training_data(dataset, stored):
        raise ValueError("This is not the data that the run was started with.")
    if reading.get("data_dir"):
        reading["data_dir"] = _absolute(reading["data_dir"])
    named = isinstance(data, str) and data.lower() in NAMES
    return dataset, {
        "settings": settings,
        "shape": list(items.shape),
        "levels": levels,
        "columns": items.columns,
        "source": data if named else _absolute(data) if isinstance(data, str | Path) else None,
        "reading": reading,
        "fingerprint": stored["fingerprint"] if stored else items.fingerprint(),
    }


def is_training_data(dataset: Dataset, description: Description) -> bool:
    return has_fingerprint(dataset.train, description["fingerprint"])


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())


def _check_names(options: dict[str, Any]) -> None:
    known = [*(option.name for option in fields(Settings)), *DATA_OPTIONS]
    for name in options.keys() - known:
        guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, 1))
        raise ValueError(f"There is no option {name!r}.{guess} See Settings and load_data.")
