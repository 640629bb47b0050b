"""Opening folders of format 1, which stored no levels.

Parquet gave a categorical of numbers back as plain numbers, and mixed labels were stored as text.
The labels along the posterior's axes still tell what the levels were.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...inference import arviz
from ...messages import warn_of_data
from ..model.specification import Built, Specification
from ..model.terms.group import Group
from ..results.posterior import Posterior

_CHECKED_ROWS = 200
_AGREEMENT = 1e-6
"""Far above rounding, and far below what a level in the wrong place does to a score."""


def restore(
    idata: Any, specification: Specification, facts: dict[str, Any], data: Path, trusted: bool
) -> tuple[Any, Specification, Built, dict[str, Any]]:
    """The parts of a fit, so that it predicts as it did before it was saved."""
    posterior = xr.Dataset(dict(idata.posterior.data_vars))
    axes = [axis for axis in ("term", "dispersion_term") if axis in posterior.dims]
    table = _with_levels(data, [str(term) for axis in axes for term in posterior[axis].values])
    built = specification.build(table, trusted=trusted)

    # A dot once stood for the columns of a computed response too.
    names = built.model.axes()["coefficients"]["term"]
    if lost := [x for x in posterior["term"].values if x not in names and x in table]:
        formula = " + ".join([specification.formula, *(f"`{name}`" for name in lost)])
        specification = replace(specification, formula=formula)
        built = specification.build(table, trusted=trusted)

    places = _places(posterior, built)
    idata = arviz.with_posterior(idata, posterior.isel(places))
    for name, pair in facts.get("estimates", {}).items():
        if (axis := posterior[name].dims[-1]) in places:
            facts["estimates"][name] = np.array(pair)[:, places[axis]].tolist()
    _warn_if_changed(idata, built, data.parent)
    return idata, specification, built, facts


def _with_levels(data: Path, terms: list[str]) -> pd.DataFrame:
    from pyarrow import parquet

    table = pd.read_parquet(data)
    described = parquet.read_schema(data).pandas_metadata["columns"]
    categorical = {part["name"] for part in described if part["pandas_type"] == "categorical"}
    for name, column in table.items():
        if name in categorical or column.dtype.kind == "O":
            levels = list(pd.factorize(column, sort=True)[1])
            ordered = _order_in(terms, str(name), levels)
            was_lost = name in categorical and not isinstance(column.dtype, pd.CategoricalDtype)
            if was_lost or ordered != levels:
                table[name] = pd.Categorical(column, ordered)
    return table


def _order_in(terms: list[str], column: str, levels: list[Any]) -> list[Any]:
    """The levels in the order that names such as `dose[T.20]` show, or else as they are."""
    by_text = {str(level): level for level in levels}
    name = rf"(?i:(?<![\w.]){re.escape(column)}(?![\w.]))"
    level = r"\[(?:(?P<coding>[TSHD])\.)?(?P<level>.*?)\](?=:|$)"
    pattern = re.compile(rf"{name}(?P<options>[^\[:]*){level}")
    matches = [match for term in terms if (match := pattern.search(term))]
    named = list(dict.fromkeys(match["level"] for match in matches if match["level"] in by_text))
    references = [text for text in by_text if text not in named]
    if not named or len(references) > 1:
        return levels
    # The reference has no name of its own. It is the first level, except in these two codings.
    is_last = matches[0]["coding"] == "S" or "SAS" in matches[0]["options"]
    order = named + references if is_last else references + named
    return [by_text[text] for text in order]


def _places(posterior: xr.Dataset, built: Built) -> dict[Any, np.ndarray]:
    """For each axis whose labels the model has in another order, their places in the posterior."""
    axes = built.model.labels()
    for term in built.model.terms:
        if isinstance(term, Group):  # two pairs whose joined text is alike shared an effect
            (axis,) = term.axes()[term.effect_names[0]]
            axes[axis] = getattr(term.grouping, "labels", term.grouping.levels)  # TMP
    places = {}
    for axis in axes.keys() & set(posterior.dims):
        stored, wanted = arviz.spelt(posterior[axis].values), arviz.spelt(axes[axis])
        if stored.is_unique and set(stored) == set(wanted) and not stored.equals(wanted):
            places[axis] = stored.get_indexer(wanted)
        elif len(stored) != len(wanted):
            raise ValueError(
                f"The stored fit has {len(stored)} values along {axis!r}, but its formula now "
                f"gives {len(wanted)}. Fit it again; its draws are in posterior.nc."
            )
    return places


def _warn_if_changed(idata: Any, built: Built, folder: Path) -> None:
    """Score some rows again. Polynomial contrasts, for one, name no levels to restore."""
    if not hasattr(idata, "log_likelihood"):
        return
    rows = np.unique(np.linspace(0, len(built.table) - 1, _CHECKED_ROWS).astype(int))
    first_draw = Posterior.of(built.model, idata).take([0])
    scores = first_draw.log_likelihood(built.designs, built.response, rows)[0]
    stored = idata.log_likelihood["y"].values[0, 0, rows]
    if not np.allclose(scores, stored, _AGREEMENT, _AGREEMENT):
        warn_of_data(
            f"The fit in {folder} no longer scores its rows as it did: its format did not store "
            "the order of a factor's levels. Its summary stands, but fit it again to predict."
        )
