"""Writing and reading the three files of a fit."""

import io
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...inference import arviz
from ...inference.arviz import InferenceData
from ...support.files import find_member, read_versioned, write_together
from ...support.messages import listing
from ..model.specification import Built, Specification
from ..results.facts import Facts
from ..results.posterior import Posterior
from . import tables, version1
from .agreement import TOLERANCE, has_labels_of, spaced_rows

FORMAT = "cb-ppl regression"
VERSION = 3
MODEL = "regression.json"
DATA = "regression_data.parquet"
POSTERIOR = "posterior.nc"
FILES = MODEL, DATA, POSTERIOR

_CHECKED_ROWS = 20
"""The predictions of so many rows are stored, and made again when the fit is opened."""
_CHECKED_DRAWS = 4
"""They average so many draws. Stored fits hold that average, so this is part of the format."""


class Saved(NamedTuple):
    """The parts from which a `Regression` is made."""

    idata: InferenceData
    specification: Specification
    built: Built
    facts: Facts


def write(folder: Path, fit: Saved) -> None:
    if not has_labels_of(fit.built.model, fit.idata.posterior):
        raise ValueError(
            "This fit's draws are for other terms than its formula gives, so it could not be "
            "opened again. Nothing was saved. Fit it again."
        )
    table, description = tables.encode(fit.built.table)
    data = io.BytesIO()
    table.to_parquet(data)
    rows = spaced_rows(len(table), _CHECKED_ROWS)
    content = {
        "format": FORMAT,
        "version": VERSION,
        "specification": asdict(fit.specification),
        "facts": fit.facts,
        "table": description,
        "predictions": {"rows": rows, "means": _predictions(fit, rows)},
    }
    members = {DATA: data.getbuffer(), POSTERIOR: arviz.to_bytes(fit.idata)}
    folder.mkdir(parents=True, exist_ok=True)
    write_together(folder / MODEL, content, members)


def read(folder: Path, trusted: bool) -> Saved:
    if not (folder / MODEL).is_file():
        inside = [str(path.parent) for path in sorted(folder.glob(f"*/{MODEL}"))]
        advice = f" Choose one of {listing(inside)}." if inside else ""
        raise FileNotFoundError(f"{folder} holds no saved regression: it has no {MODEL}.{advice}")
    content = read_versioned(folder / MODEL, FORMAT, VERSION)
    try:
        return _read(folder, content, trusted)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{folder / MODEL} is damaged: {error!r}.") from error


def _read(folder: Path, content: dict[str, Any], trusted: bool) -> Saved:
    specification = Specification(**{"keep_aliases": True} | content["specification"])
    facts = content["facts"]
    data = find_member(folder / DATA, content["sha256"][DATA])
    draws = find_member(folder / POSTERIOR, content["sha256"][POSTERIOR])
    idata = arviz.read(draws)
    if content["version"] == 1:
        return Saved(*version1.restore(idata, specification, facts, data, trusted))
    table = tables.decode(pd.read_parquet(data), content["table"])
    fit = Saved(idata, specification, specification.build(table, trusted=trusted), facts)
    if not _predicts_as_saved(fit, **content["predictions"]):
        raise ValueError(
            f"The fit in {folder} does not predict as it did when it was saved. Either {MODEL} has "
            "been edited, or a function in its formula now gives other values."
        )
    return fit


def _predictions(fit: Saved, rows: np.ndarray) -> np.ndarray:
    posterior = Posterior.of(fit.built.model, fit.idata)
    return posterior.at_most(_CHECKED_DRAWS).fitted(fit.built.designs, rows)


def _predicts_as_saved(fit: Saved, rows: list[int], means: list[float]) -> bool:
    if not has_labels_of(fit.built.model, fit.idata.posterior):
        return False
    return np.allclose(_predictions(fit, np.array(rows)), means, rtol=TOLERANCE, atol=0)
