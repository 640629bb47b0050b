"""A fit's folder. The model is not stored: it is built again from its formula and its data."""

import ast
import datetime
import io
import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import asdict, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.extensions import ExtensionArray

from ..inference import arviz
from ..inference.arviz import InferenceData
from ..support.files import find_member, read_versioned, write_together
from ..support.messages import listing, warn_of_data
from .formula.parser import QUOTED
from .groups import Group
from .model import Model
from .posterior import Facts, Fitted, Posterior
from .specification import Built, Specification
from .terms import as_suffix

FORMAT = "cb-ppl regression"
VERSION = 3
MODEL = "regression.json"
DATA = "regression_data.parquet"
POSTERIOR = "posterior.nc"
FILES = MODEL, DATA, POSTERIOR

_CHECKED_ROWS = 20
"""The predictions of this many rows are stored, and computed again when the fit is opened."""
_CHECKED_DRAWS = 4
"""They average this many draws. Stored fits hold that average, so this is part of the format."""

_TOLERANCE = 1e-6
"""Another machine's rounding passes, even through a spline; a changed term or level does not."""

_RECOMPUTED_ROWS = 200
"""For format 1, the log likelihood of this many rows is computed again for each order of levels."""
_MAX_ORDERS = 120
"""The most orders of a factor's levels that are tried: all those of five levels."""

_NESTING = 10
"""A pattern can match brackets only to a fixed depth."""

_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "float": float,
    "decimal": Decimal,
    "duration": pd.Timedelta,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "bytes": bytes.fromhex,
    "text": str,
}


def write_folder(folder: Path, fit: Fitted) -> None:
    if not _has_labels_of(fit.built.model, fit.idata.posterior):
        raise ValueError(
            "This fit's draws are for other terms than its formula gives, so it could not be "
            "opened again. Nothing was saved. Fit it again."
        )
    table, description = _encode_table(fit.built.table)
    data = io.BytesIO()
    table.to_parquet(data)
    rows = _spaced_rows(len(table), _CHECKED_ROWS)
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


def read_folder(folder: Path, trusted: bool) -> Fitted:
    if not (folder / MODEL).is_file():
        inside = [str(path.parent) for path in sorted(folder.glob(f"*/{MODEL}"))]
        advice = f" Choose one of {listing(inside)}." if inside else ""
        raise FileNotFoundError(f"{folder} holds no saved regression: it has no {MODEL}.{advice}")
    content = read_versioned(folder / MODEL, FORMAT, VERSION)
    try:
        return _read(folder, content, trusted)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{folder / MODEL} is damaged: {error!r}.") from error


def _read(folder: Path, content: dict[str, Any], trusted: bool) -> Fitted:
    specification = Specification(**{"keep_aliases": True} | content["specification"])
    facts = content["facts"]
    data = find_member(folder / DATA, content["sha256"][DATA])
    draws = find_member(folder / POSTERIOR, content["sha256"][POSTERIOR])
    idata = arviz.read(draws)
    if content["version"] == 1:
        return _restore_format_1(idata, specification, facts, data, trusted)
    table = _decode_table(pd.read_parquet(data), content["table"])
    fit = Fitted(idata, specification, specification.build(table, trusted=trusted), facts)
    if not _predicts_as_saved(fit, **content["predictions"]):
        raise ValueError(
            f"The fit in {folder} does not predict as it did when it was saved. Either {MODEL} has "
            "been edited, or a function in its formula now gives other values."
        )
    return fit


def _predictions(fit: Fitted, rows: np.ndarray) -> np.ndarray:
    posterior = Posterior.of(fit.built.model, fit.idata)
    return posterior.at_most(_CHECKED_DRAWS).fitted(fit.built.designs, rows)


def _predicts_as_saved(fit: Fitted, rows: list[int], means: list[float]) -> bool:
    if not _has_labels_of(fit.built.model, fit.idata.posterior):
        return False
    return np.allclose(_predictions(fit, np.array(rows)), means, rtol=_TOLERANCE, atol=0)


def _spaced_rows(rows: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, rows - 1, most).astype(int))


def _has_labels_of(model: Model, posterior: xr.Dataset) -> bool:
    """True if the draws have the model's terms and levels, in its order."""
    return all(
        arviz.spelt(posterior[axis].values).equals(arviz.spelt(labels))
        for axis, labels in model.labels().items()
        if axis in posterior.coords
    )


# Format 1 stored no levels, so they are recovered from the labels in the posterior.


def _restore_format_1(
    idata: InferenceData, specification: Specification, facts: Facts, data: Path, trusted: bool
) -> Fitted:
    """Restore a fit of format 1, so that it predicts as it did before it was saved."""
    posterior = xr.Dataset(dict(idata.posterior.data_vars))
    table, unnamed = _with_levels(data, posterior)
    specification = replace(specification, weightless_ends=True)
    specification = as_it_was_read(specification, table, posterior, trusted)
    matches = True
    for candidate in _in_other_orders(table, unnamed):
        built = specification.build(candidate, trusted=trusted)
        if _has_stored_likelihood(idata, posterior.isel(_reorderings(posterior, built)), built):
            break
    else:
        built = specification.build(table, trusted=trusted)
        matches = False
    indices = _reorderings(posterior, built)
    for name, pair in facts.get("estimates", {}).items():
        axis = str(posterior[name].dims[-1])
        if axis in indices:
            facts["estimates"][name] = np.array(pair)[:, indices[axis]].tolist()
    posterior = posterior.isel(indices)
    for term in built.model.random_terms:
        for axes in term.axes().values():
            posterior = arviz.labelled(posterior, axes)
    if not (matches and _has_labels_of(built.model, posterior)):
        warn_of_data(
            f"The fit in {data.parent} has lost its stored log likelihood: the order of a "
            "factor's levels is lost, or an earlier release misread its formula. Fit it again."
        )
    return Fitted(arviz.with_posterior(idata, posterior), specification, built, facts)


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
        for order in itertools.islice(orders, 1, _MAX_ORDERS):
            yield table.assign(**{name: pd.Categorical(table[name], order)})


def _reorderings(posterior: xr.Dataset, built: Built) -> dict[str, np.ndarray]:
    """Return the posterior's index of each label, for each axis that the model has reordered."""
    axes = built.model.labels()
    for term in built.model.terms:
        if isinstance(term, Group):  # two pairs whose joined text is alike shared an effect
            (axis,) = term.axes()[term.effect_names[0]]
            axes[axis] = term.grouping.labels
    indices = {}
    for axis in axes.keys() & set(posterior.dims):
        stored = arviz.spelt(posterior[axis].values)
        wanted = arviz.spelt(axes[axis])
        if stored.is_unique and set(stored) == set(wanted) and not stored.equals(wanted):
            indices[axis] = stored.get_indexer(wanted)
        elif len(stored) != len(wanted):
            raise ValueError(
                f"The stored fit has {len(stored)} values along {axis!r}, but its formula now "
                f"gives {len(wanted)}. Fit it again; its draws are in posterior.nc."
            )
    return indices


def _has_stored_likelihood(idata: InferenceData, posterior: xr.Dataset, built: Built) -> bool:
    """True if some rows have their stored log likelihood at the first draw, or none was stored."""
    if not hasattr(idata, "log_likelihood"):
        return True
    rows = _spaced_rows(len(built.table), _RECOMPUTED_ROWS)
    first_draw = {str(name): x.values[0, :1] for name, x in posterior.data_vars.items()}
    log_probs = Posterior(built.model, first_draw).log_likelihood(
        built.designs, built.response, rows
    )
    stored = idata.log_likelihood["y"].values[0, :1, rows].T
    return np.allclose(log_probs, stored, rtol=_TOLERANCE, atol=_TOLERANCE)


# The releases that wrote format 1 misread a few formulas. Their mistakes are repeated on the text.


def _in_brackets(depth: int) -> str:
    inner = f"|{_in_brackets(depth - 1)}" if depth else ""
    return rf"\((?:[^()]{inner})*+\)"


_BRACKETS = _in_brackets(_NESTING)
_CALL = rf"(?<![\w.])[\w.]+{_BRACKETS}"
_CODE = re.compile(rf"{_CALL}|\{{[^{{}}]*\}}")
_CROSSED_GP = re.compile(
    rf"\bgp\s*\((?P<first>(?:[^(),]|{_BRACKETS})*+,)?(?P<last>(?:[^(),]|{_BRACKETS})*+)\)"
    rf"(?P<factors>(?:\s*:\s*(?:{_CALL}|[\w.]+))+)"
)


def as_it_was_read(
    written: Specification, table: pd.DataFrame, posterior: xr.Dataset, trusted: bool
) -> Specification:
    """Rewrite the formulas to say what was fitted, and warn if that changes them."""
    dispersion = written.dispersion and _rewritten(written.dispersion)
    read = replace(written, formula=_rewritten(written.formula), dispersion=dispersion)
    read = _with_whole_dot(read, table, posterior, trusted)
    if read != written:
        of_dispersion = f" with the dispersion {dispersion!r}" if dispersion else ""
        warn_of_data(
            f"An earlier release misread {written.formula!r}, and fitted "
            f"{read.formula!r}{of_dispersion}. It opens as that. Fit it again."
        )
    return read


def _rewritten(formula: str) -> str:
    # Names in backticks may hold anything, so plain ones stand in for them meanwhile.
    quoted = {name: f"_quoted{n}_" for n, name in enumerate(re.findall(QUOTED, formula))}
    code = re.sub(QUOTED, lambda name: quoted[name[0]], formula)
    code = _CROSSED_GP.sub(_on_the_product, code)
    code = _CODE.sub(_without_lost_brackets, code)
    names = {plain: name for name, plain in quoted.items()}
    return re.sub(r"_quoted\d+_", lambda plain: names.get(plain[0], plain[0]), code)


def _on_the_product(term: re.Match) -> str:
    """Rewrite gp(x):log(z), which was read as a process on x·log z."""
    factors = re.findall(rf"{_CALL}|[\w.]+", term["factors"])
    product = " * ".join([f"({term['last'].strip()})", *factors])
    return f"gp({term['first'] or ''}{product})"


def _without_lost_brackets(code: re.Match) -> str:
    """Drop the brackets of I((x - 5)^2), which seemed needless since Python's ^ binds loosely."""
    try:
        printed = ast.unparse(ast.parse(code[0]))
    except (SyntaxError, RecursionError):
        return code[0]
    is_misread = "^" in printed and printed.count("(") < code[0].count("(")
    return printed if is_misread else code[0]


def _with_whole_dot(
    specification: Specification, table: pd.DataFrame, posterior: xr.Dataset, trusted: bool
) -> Specification:
    """Add the columns of a computed response, which a dot stood for too."""
    if not re.search(r"(?<![\w.])\.(?![\w.])", specification.formula):
        return specification
    without_priors = replace(specification, priors={})  # one may name a lost column
    names = without_priors.build(table, trusted=trusted).model.labels()["term"]
    lost = [f"`{x}`" for x in posterior["term"].values if x not in names and x in table]
    return replace(specification, formula=" + ".join([specification.formula, *lost]))


# Parquet alone would lose the types and the order of a table's levels. So a column of labels is
# stored as text, and a description in JSON lists its levels in order, with the value of each text.


class _Levels(TypedDict):
    """The description of one column of labels."""

    levels: dict[str, object]
    """Each stored text with its value in JSON, in the order of the levels."""
    categorical: bool
    ordered: bool


class _Description(TypedDict):
    """What Parquet alone would lose of a table."""

    columns: dict[str, _Levels]
    index: _Levels | None
    index_names: list[object]


def _encode_table(table: pd.DataFrame) -> tuple[pd.DataFrame, _Description]:
    """Return what Parquet can hold, and a description of the types and the order of its levels."""
    columns: dict[str, np.ndarray | ExtensionArray] = {}
    description: _Description = {"columns": {}, "index": None, "index_names": []}
    for name, column in table.items():
        if isinstance(column.dtype, pd.SparseDtype):
            column = pd.Series(np.asarray(column))
        if _is_plain(column):
            columns[str(name)] = column.array
        else:
            texts, labels = _encode_labels(column)
            columns[str(name)] = texts
            description["columns"][str(name)] = labels
    index = table.index
    parts = [index.get_level_values(level) for level in range(index.nlevels)]
    if not all(_is_plain(part) or part.inferred_type == "string" for part in parts):
        texts, labels = _encode_labels(index.to_flat_index().to_series())
        index = pd.Index(texts)
        description["index"] = labels
    description["index_names"] = [_to_json(name) for name in table.index.names]
    return pd.DataFrame(columns, index.set_names([None] * index.nlevels)), description


def _decode_table(stored: pd.DataFrame, description: _Description) -> pd.DataFrame:
    table = stored.copy()
    for name, labels in description["columns"].items():
        table[name] = _decode_labels(stored[name], labels).array
    if description["index"] is not None:
        table.index = pd.Index(list(_decode_labels(stored.index, description["index"])))
    table.index.names = [_from_json(name) for name in description["index_names"]]
    return table


def _is_plain(values: pd.Series | pd.Index) -> bool:
    """True for booleans, numbers and times, whose order needs no description."""
    return values.dtype.kind in "biufmM"


def _encode_labels(column: pd.Series) -> tuple[np.ndarray, _Levels]:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, levels = _factorise(column)
    values = [_to_json(level) for level in levels]
    texts = [str(level) for level in levels]
    if len(set(texts)) < len(texts):  # such as the number 1 and the text "1"
        texts = [f"{text} (level {number})" for number, text in enumerate(texts, 1)]
    # Objects that come back as text would sort in another order.
    has_objects = any(isinstance(value, dict) and "text" in value for value in values)
    labels: _Levels = {
        "levels": dict(zip(texts, values, strict=True)),
        "categorical": is_categorical or has_objects,
        "ordered": is_categorical and bool(column.cat.ordered),
    }
    # A missing value has the code −1, which picks the None.
    return np.array([*texts, None], object)[codes], labels


def _factorise(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        return pd.factorize(column, sort=True)
    except TypeError:  # labels that cannot be compared, as an index may have
        return pd.factorize(column)


def _decode_labels(texts: pd.Series | pd.Index, labels: _Levels) -> pd.Series:
    codes = pd.Index(list(labels["levels"])).get_indexer(pd.Index(texts))
    values = [_from_json(value) for value in labels["levels"].values()]
    is_mixed = len(set(map(type, values))) > 1  # pandas would make 1 and 2.5 both floats
    dtype: Any = object if is_mixed else None
    levels = pd.Index(values, dtype, tupleize_cols=False)
    column = pd.Series(pd.Categorical.from_codes(codes, levels, labels["ordered"]))
    if labels["categorical"]:
        return column
    return column.astype(levels.dtype if levels.dtype.kind == "O" else object)


def _to_json(value: Any) -> Any:
    """Return a label as a JSON value, or as a mapping from its type to its content."""
    unwrapped = value.item() if isinstance(value, np.bool_ | np.number) else value
    match unwrapped:
        case float() as number if not math.isfinite(number):
            return {"float": str(number)}
        case None | bool() | int() | float() | str() as plain:
            return plain
        case Decimal():
            return {"decimal": str(value)}
        case datetime.datetime() | np.datetime64():
            moment = pd.Timestamp(value)
            return {"moment": [moment.isoformat(), getattr(moment.tz, "key", None)]}
        case datetime.timedelta():
            return {"duration": pd.Timedelta(value).isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.time():
            return {"time": value.isoformat()}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"interval": [_to_json(value.left), _to_json(value.right), value.closed]}
        case tuple():
            return {"tuple": [_to_json(part) for part in value]}
        case bytes():
            return {"bytes": value.hex()}
    return {"text": str(value)}


def _from_json(value: Any) -> Any:
    match value:
        case {"moment": [text, zone]}:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case {"period": [ordinal, frequency]}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"interval": [left, right, closed]}:
            return pd.Interval(_from_json(left), _from_json(right), closed)
        case {"tuple": parts}:
            return tuple(_from_json(part) for part in parts)
        case dict():
            ((kind, text),) = value.items()
            return _FROM_TEXT[kind](text)
    return value
