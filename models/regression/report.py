"""A fit's tables: the summary of its parameters, R², and the printed report."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ..inference import arviz
from ..inference.arviz import InferenceData
from ..support.messages import listing
from .boundaries import Boundary
from .likelihood import PREDICTIVE_COEFFICIENTS
from .posterior import (
    Facts,
    Fitted,
    Posterior,
    at_nodes,
    interval_quantiles,
    spread_evenly,
    take_rows,
    variance_of_rows,
)
from .specification import Built, Specification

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

_NOT_SHOWN = "group_effects", "gp_weights", PREDICTIVE_COEFFICIENTS
_INTERVAL = [2, 3]
"""The positions of the interval among a summary's columns, whose names depend on `prob`."""

_MAX_ROWS = 20_000
"""A larger table is thinned evenly along its predictor, since each row takes all the nodes."""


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
    """Format each number with the digits that its column needs."""
    columns = {name: x.map(_FORMATS.get(str(name), _four_digits)) for name, x in table.items()}
    return pd.DataFrame(columns, table.index)


@dataclass(frozen=True)
class Report:
    """A description of the model, tables of its parameters, and measures of the fit, as text."""

    model: dict[str, str]
    tables: dict[str, pd.DataFrame]
    measures: dict[str, str]

    @classmethod
    def of(cls, fit: Fitted, r2: pd.Series) -> Self:
        model = dict(_description(fit.specification, fit.built, fit.facts))
        model["Method"] = _method(fit)
        tables = {title: as_text(table) for title, table in _report_tables(fit)}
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
    if (boundaries := built.model.distribution.boundaries.with_mass) and not given.is_fractional:
        kind = "ordered mass" if given.ends == "ordered" else "mass"
        values = " and ".join(str(boundary.value) for boundary in boundaries)
        family += f"; {kind} at {values}"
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


def _method(fit: Fitted) -> str:
    if fit.specification.is_fractional:
        return "quasi-likelihood, with sandwich (HC3) errors"
    if fit.specification.has_estimates:
        return "maximum likelihood"
    if fit.method == "nuts":
        size = fit.idata.posterior.sizes
        return f"NUTS, with {size['chain']} × {size['draw']:,} draws"
    return f"{_METHODS[fit.method]}, with priors"


def _table(fit: Fitted, names: list[str]) -> pd.DataFrame:
    """Summarise some parameters, in the columns that suit the method."""
    rows = _parameter_table(fit.idata, fit.facts, names, _PROB)
    if fit.method != "nuts":  # other draws are independent
        rows = rows.drop(columns=["ess", "r_hat"])
    if fit.specification.has_estimates:
        rows = rows.rename(columns={"mean": "estimate", "sd": "se"})
    return rows


def _report_tables(fit: Fitted) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the titled tables of each formula, of each grouping, and of whatever is left."""
    others = _shown_parameters(fit.idata)
    for of, term in fit.built.model.fixed_terms.items():
        others.remove(term.name)
        rows = _table(fit, [term.name]).set_axis(term.encoding.names)
        if fit.specification.has_estimates:
            rows = _with_tests(rows)
        yield _TITLES[of] + (_INSIDE if not of and _has_boundary_formulas(fit) else ""), rows

    by_group: dict[str, list[pd.DataFrame]] = {}
    for group in fit.built.model.groups:
        labels = group.covariance.labels(group.encoding.names)
        others = [name for name in others if name not in labels]
        rows = _table(fit, list(labels)).set_axis(list(labels.values()))
        if fit.specification.has_estimates:
            rounded = rows.round(_HELD_DIGITS)
            is_held = rounded["se"] == 0
            rows.loc[is_held] = rounded
        by_group.setdefault(group.grouping.name, []).append(rows)
    for name, parts in by_group.items():
        yield f"Random effects of {name}", pd.concat(parts)
    if others:
        yield "Other parameters", _table(fit, others)


def _has_boundary_formulas(fit: Fitted) -> bool:
    return any(boundary.option in fit.built.model.fixed_terms for boundary in Boundary)


def _with_tests(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Add Wald's z and p to estimates."""
    errors = coefficients["se"].replace(0, np.nan)  # one that is held has none
    z = coefficients["estimate"] / errors
    return coefficients.assign(z=z, p=2 * ndtr(-z.abs()))


def _measures(fit: Fitted, r2: pd.Series) -> Iterator[tuple[str, str]]:
    if fit.specification.has_flat_priors:
        yield "Log likelihood", f"{fit.facts['log_likelihood']:.3f}"
        yield "Parameters", str(fit.facts["parameters"])
        yield "AIC", f"{akaike_criterion(fit.facts):.2f}"
    if fit.built.model.groups:
        yield "R²", f"{r2['marginal']:.3f} marginal, {r2['conditional']:.3f} conditional"
    else:
        yield "R²", f"{r2['marginal']:.3f}"
    if fit.method == "nuts":
        yield "Divergences", str(int(fit.idata.sample_stats["diverging"].sum()))


def _shown_parameters(idata: InferenceData) -> list[str]:
    """List the mean's coefficients, and then all others but the random effects themselves."""
    variables = map(str, idata.posterior.data_vars)
    names = (name for name in variables if not name.startswith(_NOT_SHOWN))
    return sorted(names, key=lambda name: (name != "coefficients", name))


def _parameter_table(
    idata: InferenceData, facts: Facts, names: list[str], prob: float
) -> pd.DataFrame:
    """Summarise the draws. Where the fit has estimates, `mean` and `sd` are those and their se."""
    rows = arviz.summary(idata, names, prob)
    for name, (estimates, errors) in facts.get("estimates", {}).items():
        # A row is labelled as name[level].
        own = rows.index.str.partition("[").get_level_values(0) == name
        if not own.any():
            continue
        estimate = np.reshape(estimates, (-1, 1))
        error = np.reshape(errors, (-1, 1))
        rows.loc[own, ["mean", "sd"]] = np.hstack([estimate, error])
        if name.endswith("coefficients"):  # exact, so that the interval agrees with the p value
            rows.loc[own, rows.columns[_INTERVAL]] = estimate + error * ndtri(
                interval_quantiles(prob)
            )
    return rows


def parameter_summary(idata: InferenceData, facts: Facts, prob: float) -> pd.DataFrame:
    """Label the mean's coefficients by their terms. A parameter of such a name gets brackets."""
    rows = _parameter_table(idata, facts, _shown_parameters(idata), prob)
    terms = idata.posterior["term"].values.tolist()
    others = (f"({name})" if name in terms else name for name in rows.index[len(terms) :])
    return rows.set_axis([*terms, *others])


def akaike_criterion(facts: Facts) -> float:
    return 2 * (facts["parameters"] - facts["log_likelihood"])


def explained_variance(built: Built, posterior: Posterior) -> pd.Series:
    """Return the marginal and conditional R² at the estimates, as the manual defines them."""
    best = posterior.best()
    rows, weights = _weighted_rows(built, best)
    designs = take_rows(built.designs, rows)
    variance_of_groups = sum(
        variance_of_rows(design.x, posterior.best_covariance(term))
        for term, design in built.model.group_designs(designs)
    )
    nodes = list(at_nodes(best.without_groups().predictors(designs), variance_of_groups))
    node_weights = np.array([weight for weight, _ in nodes])
    means = np.vstack([built.model.distribution.mean(at_node) for _, at_node in nodes])
    variances = np.vstack([built.model.distribution.variance(at_node) for _, at_node in nodes])

    of_rows = node_weights @ means
    overall = of_rows @ weights
    fixed = (of_rows - overall) ** 2 @ weights
    explained = node_weights @ (means - overall) ** 2 @ weights
    total = explained + node_weights @ variances @ weights
    return pd.Series({"marginal": fixed / total, "conditional": explained / total})


def _weighted_rows(built: Built, best: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Choose the indices of rows, with weights that add up to 1."""
    weights = built.response.weights
    if len(weights) <= _MAX_ROWS:
        return np.arange(len(weights)), weights / weights.sum()
    order = np.argsort(best.central_predictor(built.designs))
    return spread_evenly(order, weights, _MAX_ROWS), np.full(_MAX_ROWS, 1 / _MAX_ROWS)
