"""A regression's folder. The model is not stored: it is built again from its formula and data."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ...data.stored import require_arrow
from ...files import digest, read_versioned, write_json, write_with
from ...inference import arviz
from ...messages import listing
from ..model.specification import Specification

FORMAT, VERSION = "cb-ppl regression", 1
MODEL, DATA, POSTERIOR = FILES = "regression.json", "regression_data.parquet", "posterior.nc"


def _digests(folder: Path) -> dict[str, str]:
    return {name: digest(folder / name) for name in (DATA, POSTERIOR)}


def write(
    folder: Path,
    idata: Any,
    specification: Specification,
    table: pd.DataFrame,
    facts: dict[str, Any],
) -> None:
    require_arrow()
    folder.mkdir(parents=True, exist_ok=True)
    mixed = [k for k, v in table.items() if pd.api.types.infer_dtype(v).startswith("mixed")]
    write_with(folder / DATA, table.astype(dict.fromkeys(mixed, str)).to_parquet)
    arviz.write(idata, folder / POSTERIOR)
    content = {"specification": asdict(specification), "facts": facts, "sha256": _digests(folder)}
    write_json(folder / MODEL, {"format": FORMAT, "version": VERSION, **content})


def read(folder: Path) -> tuple[Any, Specification, pd.DataFrame, dict[str, Any]]:
    if not (folder / MODEL).is_file():
        inside = [str(path.parent) for path in sorted(folder.glob(f"*/{MODEL}"))]
        advice = f" Choose one of {listing(inside)}." if inside else ""
        raise FileNotFoundError(f"{folder} holds no saved regression: it has no {MODEL}.{advice}")
    require_arrow()
    content = read_versioned(folder / MODEL, FORMAT, VERSION)
    try:
        specification, facts = Specification(**content["specification"]), content["facts"]
        changed = [
            name for name, found in _digests(folder).items() if found != content["sha256"][name]
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{folder / MODEL} is damaged: {error!r}.") from error
    if changed:
        raise ValueError(f"{folder / changed[0]} is damaged, or belongs to another fit.")
    return arviz.read(folder / POSTERIOR), specification, pd.read_parquet(folder / DATA), facts
