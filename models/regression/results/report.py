"""What a printed fit shows, as text or as a notebook's tables."""

import html
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ..model.specification import Built, Specification
from ..model.terms.fixed import Fixed
from ..model.terms.group import Group
from . import parameters

_METHODS = {"nuts": "NUTS", "svi": "SVI", "laplace": "Laplace's method"}
_TITLES = {
    "": "Coefficients",
    "dispersion": "Coefficients of the dispersion",
    "zeros": "Log odds of a 0, against the inside",
    "ones": "Log odds of a 1, against the inside",
}
_PROB = 0.9
_HELD_DIGITS = 6
_SMALLEST_P = 1e-4
"""Below it, a p value says more about the normal approximation than about the data."""


def _p_value(p: float) -> str:
    return f"<{_SMALLEST_P:g}" if p < _SMALLEST_P else f"{p:.4f}"


def _four_digits(number: float) -> str:
    return f"{number:#.4g}".removesuffix(".")


_FORMATS: dict[str, Callable[[float], str]] = {
    "z": "{:.2f}".format,
    "statistic": "{:.2f}".format,
    "df": str,
    "p": _p_value,
    "ess": "{:.0f}".format,
    "r_hat": "{:.3f}".format,
}


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Each number with the digits that its column needs."""
    columns = {name: x.map(_FORMATS.get(str(name), _four_digits)) for name, x in table.items()}
    return pd.DataFrame(columns, table.index)


@dataclass(frozen=True)
class Report:
    model: dict[str, str]
    tables: dict[str, pd.DataFrame]
    measures: dict[str, str]

    @classmethod
    def of(
        cls,
        idata: Any,
        specification: Specification,
        built: Built,
        facts: Mapping[str, Any],
        r2: pd.Series,
    ) -> Self:
        model = dict(_description(specification, built, facts))
        model["Method"] = _method(idata, facts)
        tables = {title: as_text(table) for title, table in _tables(idata, built, facts)}
        return cls(model, tables, dict(_measures(idata, built, facts, r2)))

    def text(self) -> str:
        tables = (f"{title}\n{table.to_string()}" for title, table in self.tables.items())
        return "\n\n".join([_lines(self.model), *tables, _lines(self.measures)])

    def html(self) -> str:
        tables = (
            f"<p><b>{html.escape(title)}</b></p>{table.to_html(border=0)}"
            for title, table in self.tables.items()
        )
        page = "".join([_listed(self.model), *tables, _listed(self.measures)])
        # A notebook would take the text between two dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{page}</div>'


def _lines(facts: dict[str, str]) -> str:
    width = max(map(len, facts))
    return "\n".join(f"{name:{width}}  {value}" for name, value in facts.items())


def _listed(facts: dict[str, str]) -> str:
    rows = (
        f'<tr><th style="text-align: left">{html.escape(name)}</th>'
        f'<td style="text-align: left">{html.escape(value)}</td></tr>'
        for name, value in facts.items()
    )
    return f"<table>{''.join(rows)}</table>"


def _description(
    given: Specification, built: Built, facts: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    yield "Formula", given.formula + (f" + (1 | {given.group})" if given.group else "")
    for option in ("dispersion", "zeros", "ones"):
        if (formula := getattr(given, option)) is not None:
            yield option.capitalize(), formula
    family = f"{given.family}, with the {given.link} link"
    if ends := built.model.law.ends.labels:
        places = " and ".join("0" if end == "zero" else "1" for end in ends)
        family += f"; {'ordered ' * (given.ends == 'ordered')}mass at {places}"
    yield "Family", family
    if given.resolution is not None:
        yield "Response", f"rounded to {given.resolution:g}{'%' * given.percent}"
    elif given.interval is not None:
        yield "Response", "between {} and {}".format(*given.interval)

    rows = f"{len(built.table):,}"
    if (built.response.weights != 1).any():
        rows += f", with weights that add up to {built.response.weights.sum():,.6g}"
    if facts["dropped"]:
        rows += f"; {facts['dropped']:,} more had a missing value"
    yield "Rows", rows
    groups = {term.grouping.name: len(term.grouping.levels) for term in built.model.groups}
    if groups:
        yield "Groups", ", ".join(f"{count:,} of {name}" for name, count in groups.items())


def _method(idata: Any, facts: Mapping[str, Any]) -> str:
    if "estimates" in facts:
        return "maximum likelihood"
    method, size = idata.posterior.attrs["method"], idata.posterior.sizes
    if method == "nuts":
        return f"NUTS, with {size['chain']} × {size['draw']:,} draws"
    return f"{_METHODS[method]}, with priors"


def _tables(
    idata: Any, built: Built, facts: Mapping[str, Any]
) -> Iterator[tuple[str, pd.DataFrame]]:
    def table(names: list[str], labels: Any = None) -> pd.DataFrame:
        rows = parameters.table(idata, facts, names, _PROB)
        if idata.posterior.attrs["method"] != "nuts":  # other draws are independent
            rows = rows.drop(columns=["ess", "r_hat"])
        if "estimates" in facts:
            rows = rows.rename(columns={"mean": "estimate", "sd": "se"})
        return rows if labels is None else rows.set_axis(labels)

    others = parameters.shown(idata)
    for of, term in built.model.fixed_terms.items():
        others.remove(term.sites[0].name)
        yield _TITLES[of], _with_tests(table([term.sites[0].name], _names(term)))

    by_group: dict[str, list[pd.DataFrame]] = {}
    for group in built.model.groups:
        labels = group.covariance.labels(_names(group))
        others = [name for name in others if name not in labels]
        rows = table(list(labels), list(labels.values()))
        if "se" in rows:  # what is held at a boundary is stored a trace away from it
            rounded = rows.round(_HELD_DIGITS)
            rows.loc[rounded["se"] == 0] = rounded
        by_group.setdefault(group.grouping.name, []).append(rows)
    for name, parts in by_group.items():
        yield f"Random effects of {name}", pd.concat(parts)
    if others:
        yield "Other parameters", table(others)


def _names(term: Fixed | Group) -> list[str]:
    assert term.encoding is not None
    return term.encoding.names


def _with_tests(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Add z and p, where the fit is by maximum likelihood."""
    if "se" not in coefficients:
        return coefficients
    errors = coefficients["se"].replace(0, np.nan)  # one that is held has none
    z = coefficients["estimate"] / errors
    return coefficients.assign(z=z, p=2 * ndtr(-z.abs()))


def _measures(
    idata: Any, built: Built, facts: Mapping[str, Any], r2: pd.Series
) -> Iterator[tuple[str, str]]:
    if "estimates" in facts:
        yield "Log likelihood", f"{facts['log_likelihood']:.3f}"
        yield "Parameters", str(facts["parameters"])
        yield "AIC", f"{parameters.aic(facts):.2f}"
    if built.model.groups:
        yield "R²", f"{r2['marginal']:.3f} marginal, {r2['conditional']:.3f} conditional"
    else:
        yield "R²", f"{r2['marginal']:.3f}"
    if idata.posterior.attrs["method"] == "nuts":
        yield "Divergences", str(int(idata.sample_stats["diverging"].sum()))
