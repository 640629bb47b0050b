"""What a printed fit shows, as text or as a notebook's tables."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ...inference.arviz import InferenceData
from ...support.messages import listing
from ..model.ends import End
from ..model.specification import Built, Specification
from . import parameters
from .facts import Facts
from .posterior import Posterior

_METHODS = {"svi": "SVI", "laplace": "Laplace's method"}
_TITLES = {
    "": "Coefficients",
    "dispersion": "Coefficients of the dispersion",
    "zeros": "Log odds of a 0, against the inside",
    "ones": "Log odds of a 1, against the inside",
}
_INSIDE = " of the values inside (0, 1); effects() has those of the whole mean"
_PROB = 0.9
_HELD_DIGITS = 6
"""A parameter at a boundary is stored within about 1e-8 of it, which this rounding hides."""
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
    """Spell each number with the digits that its column needs."""
    columns = {name: x.map(_FORMATS.get(str(name), _four_digits)) for name, x in table.items()}
    return pd.DataFrame(columns, table.index)


class Source(NamedTuple):
    """The parts of a fit that a report is made from."""

    idata: InferenceData
    specification: Specification
    built: Built
    posterior: Posterior
    facts: Facts

    @property
    def method(self) -> str:
        return self.idata.posterior.attrs["method"]


@dataclass(frozen=True)
class Report:
    """A description of the model, tables of its parameters, and measures of the fit, as text."""

    model: dict[str, str]
    tables: dict[str, pd.DataFrame]
    measures: dict[str, str]

    @classmethod
    def of(cls, fit: Source, r2: pd.Series) -> Self:
        model = dict(_description(fit.specification, fit.built, fit.facts))
        model["Method"] = _method(fit)
        tables = {title: as_text(table) for title, table in _tables(fit)}
        return cls(model, tables, dict(_measures(fit, r2)))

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


def _description(given: Specification, built: Built, facts: Facts) -> Iterator[tuple[str, str]]:
    yield "Formula", given.formula + (f" + (1 | {given.group})" if given.group else "")
    for option in ("dispersion", "zeros", "ones"):
        if (formula := getattr(given, option)) is not None:
            yield option.capitalize(), formula
    family = f"{given.family}, with the {given.link} link"
    if (ends := built.model.law.ends.with_mass) and not given.is_fractional:
        kind = "ordered mass" if given.ends == "ordered" else "mass"
        places = " and ".join(str(end.value) for end in ends)
        family += f"; {kind} at {places}"
    yield "Family", family
    if given.resolution is not None:
        sign = "%" if given.percent else ""
        yield "Response", f"rounded to {given.resolution:g}{sign}"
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
    left_out = [
        f"{of}: {recipe.name}" if of else recipe.name
        for of, term in built.model.fixed_terms.items()
        if term.aliases
        for recipe in term.aliases.left_out
    ]
    if left_out:
        yield "Not estimable", listing(left_out)


def _method(fit: Source) -> str:
    if fit.specification.is_fractional:
        return "quasi-likelihood, with sandwich (HC3) errors"
    if fit.posterior.has_estimates:
        return "maximum likelihood"
    if fit.method == "nuts":
        size = fit.idata.posterior.sizes
        return f"NUTS, with {size['chain']} × {size['draw']:,} draws"
    return f"{_METHODS[fit.method]}, with priors"


def _table(fit: Source, names: list[str]) -> pd.DataFrame:
    """Summarise some parameters, in the columns that suit the method."""
    rows = parameters.table(fit.idata, fit.facts, names, _PROB)
    if fit.method != "nuts":  # other draws are independent
        rows = rows.drop(columns=["ess", "r_hat"])
    if fit.posterior.has_estimates:
        rows = rows.rename(columns={"mean": "estimate", "sd": "se"})
    return rows


def _tables(fit: Source) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the titled tables of each formula, of each grouping, and of whatever is left."""
    others = parameters.shown(fit.idata)
    for of, term in fit.built.model.fixed_terms.items():
        others.remove(term.name)
        rows = _table(fit, [term.name]).set_axis(term.encoding.names)
        if fit.posterior.has_estimates:
            rows = _with_tests(rows)
        yield _TITLES[of] + (_INSIDE if not of and _has_own_ends(fit) else ""), rows

    by_group: dict[str, list[pd.DataFrame]] = {}
    for group in fit.built.model.groups:
        labels = group.covariance.labels(group.encoding.names)
        others = [name for name in others if name not in labels]
        rows = _table(fit, list(labels)).set_axis(list(labels.values()))
        if fit.posterior.has_estimates:
            rounded = rows.round(_HELD_DIGITS)
            is_held = rounded["se"] == 0
            rows.loc[is_held] = rounded
        by_group.setdefault(group.grouping.name, []).append(rows)
    for name, parts in by_group.items():
        yield f"Random effects of {name}", pd.concat(parts)
    if others:
        yield "Other parameters", _table(fit, others)


def _has_own_ends(fit: Source) -> bool:
    return any(end.option in fit.built.model.fixed_terms for end in End)


def _with_tests(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Add Wald's z and p to estimates."""
    errors = coefficients["se"].replace(0, np.nan)  # one that is held has none
    z = coefficients["estimate"] / errors
    return coefficients.assign(z=z, p=2 * ndtr(-z.abs()))


def _measures(fit: Source, r2: pd.Series) -> Iterator[tuple[str, str]]:
    if fit.specification.has_flat_priors:
        yield "Log likelihood", f"{fit.facts['log_likelihood']:.3f}"
        yield "Parameters", str(fit.facts["parameters"])
        yield "AIC", f"{parameters.aic(fit.facts):.2f}"
    if fit.built.model.groups:
        yield "R²", f"{r2['marginal']:.3f} marginal, {r2['conditional']:.3f} conditional"
    else:
        yield "R²", f"{r2['marginal']:.3f}"
    if fit.method == "nuts":
        yield "Divergences", str(int(fit.idata.sample_stats["diverging"].sum()))
