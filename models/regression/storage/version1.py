"""Opening folders of format 1, which stored no levels.

Parquet gave a categorical of numbers back as plain numbers, and mixed labels were stored as text.
The labels along the posterior's axes still tell what the levels were.
"""

import itertools
import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...inference import arviz
from ...inference.arviz import InferenceData
from ...support.messages import warn_of_data
from ..model.specification import Built, Specification
from ..model.terms.context import as_suffix
from ..model.terms.group import Group
from ..results.facts import Facts
from ..results.posterior import Posterior
from .agreement import TOLERANCE, has_labels_of, spaced_rows
from .misread import as_it_was_read

_CHECKED_ROWS = 200
"""So many rows are scored again. More would catch rarer levels, but each order pays for them."""
_MOST_ORDERS = 120
"""So many orders of a factor's levels are tried at most, which is all those of five levels."""


def restore(
    idata: InferenceData, specification: Specification, facts: Facts, data: Path, trusted: bool
) -> tuple[Any, Specification, Built, Facts]:
    """Restore the parts of a fit, so that it predicts as it did before it was saved."""
    posterior = xr.Dataset(dict(idata.posterior.data_vars))
    table, unnamed = _with_levels(data, posterior)
    specification = replace(specification, weightless_ends=True)
    specification = as_it_was_read(specification, table, posterior, trusted)
    scores_as_stored = True
    for candidate in _in_other_orders(table, unnamed):
        built = specification.build(candidate, trusted=trusted)
        if _scores_as_stored(idata, posterior.isel(_places(posterior, built)), built):
            break
    else:
        built = specification.build(table, trusted=trusted)
        scores_as_stored = False
    places = _places(posterior, built)
    for name, pair in facts.get("estimates", {}).items():
        axis = str(posterior[name].dims[-1])
        if axis in places:
            facts["estimates"][name] = np.array(pair)[:, places[axis]].tolist()
    posterior = posterior.isel(places)
    for term in built.model.random_terms:
        for axes in term.axes().values():
            posterior = arviz.labelled(posterior, axes)
    if not (scores_as_stored and has_labels_of(built.model, posterior)):
        warn_of_data(
            f"The fit in {data.parent} no longer scores its rows as it did: the order of a "
            "factor's levels is lost, or an earlier release misread its formula. Fit it again."
        )
    return arviz.with_posterior(idata, posterior), specification, built, facts


def _with_levels(data: Path, posterior: xr.Dataset) -> tuple[pd.DataFrame, list[str]]:
    """Read the table, and list its factors whose order may be lost and is shown by no name."""
    from pyarrow import parquet

    table = pd.read_parquet(data)
    unnamed = []
    described = parquet.read_schema(data).pandas_metadata["columns"]
    categorical = {part["name"] for part in described if part["pandas_type"] == "categorical"}
    for name, column in table.items():
        if name not in categorical and column.dtype.kind != "O":
            continue
        levels = _sorted_levels(column)
        ordered = _order_in_terms(posterior, str(name), levels)
        ordered = ordered or _order_in_slopes(posterior, str(name), levels)
        if name in categorical or ordered not in (None, levels):
            table[name] = pd.Categorical(column, ordered or levels)
        if ordered is None:
            unnamed.append(str(name))
    return table, unnamed


def _sorted_levels(column: pd.Series) -> list[Hashable]:
    _, levels = pd.factorize(column, sort=True)
    return list(levels)


def _order_in_terms(
    posterior: xr.Dataset, column: str, levels: list[Hashable]
) -> list[Hashable] | None:
    """Put the levels in the order that names such as `dose[T.20]` show."""
    name = rf"(?i:(?<![\w.]){re.escape(column)}(?![\w.]))"
    level = r"\[(?:(?P<coding>[TSHD])\.)?(?P<level>.*?)\](?=:|$)"
    pattern = re.compile(rf"{name}(?P<options>[^\[:]*){level}")
    axes = [axis for axis in ("term", "dispersion_term") if axis in posterior.dims]
    terms = [str(term) for axis in axes for term in posterior[axis].values]
    by_text = {str(level): level for level in levels}
    found = (pattern.search(term) for term in terms)
    matches = [match for match in found if match and match["level"] in by_text]
    named = [by_text[match["level"]] for match in matches]
    # Sum contrasts, and those of SAS, leave out the last level.
    is_last = any(match["coding"] == "S" or "SAS" in match["options"] for match in matches[:1])
    return _with_reference(named, levels, is_last)


def _order_in_slopes(
    posterior: xr.Dataset, column: str, levels: list[Hashable]
) -> list[Hashable] | None:
    """Put the levels in the order that names such as `group_sd_dose_T_20` show."""
    suffixes = {as_suffix(f"{column}[T.{level}]"): level for level in levels}
    names = [str(name) for name in posterior.data_vars]
    named = [level for name in names for suffix, level in suffixes.items() if name.endswith(suffix)]
    return _with_reference(named, levels, is_last=False)


def _with_reference(
    named: list[Hashable], levels: list[Hashable], is_last: bool
) -> list[Hashable] | None:
    """Add the reference level, which has no name of its own. Most codings have it first."""
    once = dict.fromkeys(named)
    references = [level for level in levels if level not in once]
    if not once or len(references) > 1:
        return None
    return [*once, *references] if is_last else [*references, *once]


def _in_other_orders(table: pd.DataFrame, unnamed: list[str]) -> Iterator[pd.DataFrame]:
    """Yield the table and its variants. Polynomial contrasts name no levels, but need an order."""
    yield table
    for name in unnamed:
        orders = itertools.permutations(_sorted_levels(table[name]))
        for order in itertools.islice(orders, 1, _MOST_ORDERS):
            yield table.assign(**{name: pd.Categorical(table[name], order)})


def _places(posterior: xr.Dataset, built: Built) -> dict[str, np.ndarray]:
    """Find the posterior's places of the labels, for each axis that the model has reordered."""
    axes = built.model.labels()
    for term in built.model.terms:
        if isinstance(term, Group):  # two pairs whose joined text is alike shared an effect
            (axis,) = term.axes()[term.effect_names[0]]
            axes[axis] = term.grouping.labels
    places = {}
    for axis in axes.keys() & set(posterior.dims):
        stored = arviz.spelt(posterior[axis].values)
        wanted = arviz.spelt(axes[axis])
        if stored.is_unique and set(stored) == set(wanted) and not stored.equals(wanted):
            places[axis] = stored.get_indexer(wanted)
        elif len(stored) != len(wanted):
            raise ValueError(
                f"The stored fit has {len(stored)} values along {axis!r}, but its formula now "
                f"gives {len(wanted)}. Fit it again; its draws are in posterior.nc."
            )
    return places


def _scores_as_stored(idata: InferenceData, posterior: xr.Dataset, built: Built) -> bool:
    """Score some rows again, at the first draw. The largest fits stored no scores."""
    if not hasattr(idata, "log_likelihood"):
        return True
    rows = spaced_rows(len(built.table), _CHECKED_ROWS)
    first_draw = {str(name): x.values[0, :1] for name, x in posterior.data_vars.items()}
    scores = Posterior(built.model, first_draw).log_likelihood(built.designs, built.response, rows)
    stored = idata.log_likelihood["y"].values[0, :1, rows].T
    return np.allclose(scores, stored, rtol=TOLERANCE, atol=TOLERANCE)
