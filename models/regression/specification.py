"""From the user's options and a table to a model with its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cb_ppl.core.cobin import MAX_ORDER

from ..data.checks import MissingValues, from_percentages
from ..data.tables import column_name
from ..support.choices import REGRESSION_LINKS
from ..support.messages import one_of, warn_of_data
from .boundaries import ENDS, Boundaries, BoundariesWithSites, Boundary, log_odds
from .checks import check_boundary_values
from .families import FAMILIES, Cobin, Family, Fractional, linearise_link
from .formula.functions import LABELLING
from .formula.parser import Formula, parse_formula, parse_predictor
from .formula.tree import Bar, Budget, Call, Column, Node, Sum, Summand, dotted_name
from .gaussian_process import GaussianProcess
from .groups import Group
from .likelihood import (
    ByPredictor,
    Predictive,
    Response,
    ResponseDistribution,
    percent_to_proportions,
    read_interval,
    read_proportions,
    read_weights,
)
from .model import Designs, Model, TermsWithDesigns
from .priors import Priors, Site
from .terms import Context, Fixed, Offset, SharedParameter, Term, check_rank, without_aliases

TERMS: dict[str, type[Term]] = {"gp": GaussianProcess, "group": Group, "offset": Offset}

_MAX_ROWS = 1_000_000
_PROPORTION_RANGE = 1e-3, 0.99
"""The proportions of 0s and 1s only set starts and priors, and must have finite log odds."""


def _kind_of(node: Node) -> type[Term] | None:
    """Find the kind of term that claims a node of a formula."""
    return next((kind for kind in TERMS.values() if kind.claims(node)), None)


class Built(NamedTuple):
    """A model, with the rows that it is fitted to."""

    model: Model
    designs: Designs
    response: Response
    table: pd.DataFrame
    """The rows that are fitted, and the columns that are used."""
    unit: float
    """The natural scale of the mean's predictor; see `Context.unit`."""


@dataclass(frozen=True)
class Specification:
    """The arguments of `regress` that define the model. All of them can be stored as JSON."""

    formula: str
    family: str = "fractional"
    link: str = "logit"
    group: str | None = None
    priors: Mapping[str, Any] | str | None = None
    max_order: int = 200
    dispersion: str | None = None
    ends: str | None = None
    weights: str | None = None
    resolution: float | None = None
    interval: tuple[str, str] | None = None
    percent: bool = False
    allow_collinear: bool = False
    weightless_ends: bool = False
    """True if rows of weight 0 alone can give a boundary a mass, as in format 1."""
    zeros: str | None = None
    ones: str | None = None
    keep_aliases: bool = False
    """Whether an interaction keeps the columns of its empty cells, as in formats 1 and 2."""

    def __post_init__(self) -> None:
        one_of("family", self.family, sorted(FAMILIES))
        one_of("link", self.link, REGRESSION_LINKS)
        if self.ends is not None:
            one_of("ends", self.ends, ENDS)
        if self.ends == "ordered" and self._has_boundary_formulas:
            raise ValueError(
                'With ends="ordered" the masses follow the formula of the mean. Leave that out, or '
                "leave out zeros and ones."
            )
        if isinstance(self.priors, str):
            one_of("priors, unless they are a mapping,", self.priors, ["flat"])
        if self.max_order not in range(1, MAX_ORDER + 1):
            raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
        if self.resolution is not None and self.interval is not None:
            raise ValueError("Give either a resolution or the columns of an interval.")

    @property
    def is_fractional(self) -> bool:
        return self.family == "fractional"

    @property
    def has_flat_priors(self) -> bool:
        return self.priors == "flat"

    @property
    def has_estimates(self) -> bool:
        """True if a fit gives estimates, standard errors and tests, and not a posterior."""
        return self.has_flat_priors or self.is_fractional

    @property
    def _has_boundary_formulas(self) -> bool:
        return self.zeros is not None or self.ones is not None

    @cached_property
    def _formula(self) -> Formula:
        """The parsed formula, in which `group` is a first term `(1 | group)`."""
        formula = parse_formula(self.formula, only_named=self.interval is not None)
        if self.group is None:
            return formula
        bar = Bar(f"(1 | {self.group})", Sum("1", ()), ((self.group,),), correlated=True)
        summands = Summand(True, bar), *formula.predictor.summands
        return formula._replace(predictor=replace(formula.predictor, summands=summands))

    @cached_property
    def _predictors(self) -> dict[str, Sum]:
        """The formulas of parameters other than the mean, by the option that gives each."""
        texts = {"dispersion": self.dispersion, "zeros": self.zeros, "ones": self.ones}
        return {of: parse_predictor(text, of) for of, text in texts.items() if text is not None}

    def label_columns(self) -> list[str]:
        """List the columns that hold labels, whatever they look like."""
        mean = self._formula.predictor
        sides = (self._formula.response, mean, *self._predictors.values())
        labelled = [name for side in sides if side for name in _labelled(side)]
        bars = [node for node in mean.children if isinstance(node, Bar)]
        # The last grouping of `a/b` has all of its columns.
        groups = [name for bar in bars for name in bar.groupings[-1]]
        return [*labelled, *groups]

    def build(self, data: Any, drop: bool = False, trusted: bool = True) -> Built:
        """Make the model for a table. With `drop`, rows that lack a value are left out."""
        table = whole = as_table(data)
        while True:
            if not 0 < len(table) <= _MAX_ROWS:
                raise ValueError(f"The data must have 1 to {_MAX_ROWS:,} rows, not {len(table):,}.")
            try:
                built = self._build(table, trusted)
                break
            except MissingValues as error:  # each column that the model uses says so itself
                if not drop:
                    raise MissingValues(f'{error} Or pass missing="drop".', error.rows) from None
                table = table[~error.rows]
        if dropped := len(whole) - len(table):
            warn_of_data(f"{dropped} of {len(whole)} rows have a missing value, and are dropped.")
        return built

    def _build(self, table: pd.DataFrame, trusted: bool) -> Built:
        self._check_special_terms()
        priors = Priors(self.priors if isinstance(self.priors, Mapping) else {})
        weights = read_weights(table, self.weights)
        context = Context(table, weights, priors, Budget(trusted))
        response, response_columns = self._response(context)
        context.dot_columns = self._dot_columns(table, response_columns)

        typical = _typical(response)
        centre, slope = linearise_link(self.link, typical)
        logistic_slope = typical * (1 - typical)
        context.unit = float(logistic_slope / slope)
        family = FAMILIES[self.family](self.link, int(self.max_order))
        distribution = self._distribution(family, response)
        check_boundary_values(response, distribution.family, distribution.boundaries)

        terms = [self._mean_terms(context, centre), self._dispersion_terms(context, family)]
        if not isinstance(distribution, Predictive):
            terms += self._boundary_terms(context, distribution.boundaries, response, centre)
        order_prior = family.order_prior(priors) if isinstance(family, Cobin) else None
        priors.check_all_used()
        model, designs = Model.of(distribution, ByPredictor.of(terms), order_prior)

        covariates = [name for term in model.terms for name in term.columns]
        used = [*response_columns, self.weights or "", *covariates]
        found = {column_name(table, name) for name in used}
        in_use = table[[name for name in table if name in found]]
        return Built(model, designs, response, in_use, context.unit)

    def _check_special_terms(self) -> None:
        """Refuse groups, `gp` and `offset` anywhere but as added terms of the mean."""
        response, _, mean = self._formula
        allowed = {node for added, node in mean.summands if added}
        sides = filter(None, (response, mean, *self._predictors.values()))
        for node in (node for side in sides for node in side.walk()):
            if _kind_of(node) and node not in allowed:
                raise ValueError(
                    f"{node.text} must stand alone between + signs, and be added only to the "
                    "formula of the mean."
                )

    def _mean_terms(self, context: Context, centre: float) -> TermsWithDesigns:
        side = self._formula.predictor
        fixed = self._coefficients(context, _plain(side), centre, of="")
        others = [
            term
            for node in side.children
            if (kind := _kind_of(node))
            for term in kind.parse(node, context)
        ]
        return fixed + [(term, term.design(context.table)) for term in others]

    def _dispersion_terms(self, context: Context, family: Family) -> TermsWithDesigns:
        side = self._predictors.get("dispersion")
        # With a formula only the site's start is needed, so it must not use up a user's prior.
        site = family.dispersion_site(context.priors if side is None else Priors({}))
        if side is None:
            return [] if site is None else _shared(site)
        if site is None or isinstance(family, Cobin):
            raise ValueError(f"The {self.family} family has no dispersion that rows can differ in.")
        return self._coefficients(context, side.summands, float(site.start), of="dispersion")

    def _boundary_terms(
        self, context: Context, boundaries: Boundaries, response: Response, centre: float
    ) -> list[TermsWithDesigns]:
        proportions = np.average(response.at_boundaries(), axis=1, weights=response.weights)
        proportions = proportions.clip(*_PROPORTION_RANGE)
        if isinstance(boundaries, BoundariesWithSites):
            sites = boundaries.sites(context.priors, proportions, centre, context.unit)
            return [_shared(site) for site in sites]
        default = _plain(self._formula.predictor) if self.ends == "regressed" else []
        terms = []
        for boundary in boundaries.with_mass:
            side = self._predictors.get(boundary.option)
            summands = default if side is None else side.summands
            start = log_odds(proportions)[boundary]
            terms.append(self._coefficients(context, summands, start, of=boundary.option))
        return terms

    def _coefficients(
        self, context: Context, summands: Sequence[Summand], centre: float, of: str
    ) -> TermsWithDesigns:
        """Make the one term that holds a formula's coefficients. For the mean, `of` is empty."""
        encoding, x = context.encode(summands)
        aliases = None
        if not self.keep_aliases:
            encoding, x, aliases = without_aliases(encoding, x)
        if not self.allow_collinear and encoding.names:
            check_rank(x[context.weights > 0], encoding.names)
        if not of:
            context.priors.terms += encoding.names
        unit = 1.0 if of else context.unit
        return [(Fixed.fit(encoding, x, context, centre, unit, of, aliases), x)]

    def _dot_columns(self, table: pd.DataFrame, response_columns: list[str]) -> list[str]:
        """List the columns that a dot stands for."""
        taken = [self._formula.response_name, *response_columns]
        taken += [self.weights or "", self.group or ""]
        taken += set(self.label_columns()) - set(_labelled(self._formula.predictor))
        found = {column_name(table, name) for name in taken}
        return [str(name) for name in table if name not in found]

    def _response(self, context: Context) -> tuple[Response, list[str]]:
        """Read the response, and name the columns that it comes from."""
        table, weights = context.table, context.weights
        node, name, _ = self._formula
        if self.interval is not None:
            low, high = read_interval(table, self.interval, self.percent)
            y = pd.Series((low + high) / 2, table.index, name=name or "y")
            return Response(y, weights, low, high), list(self.interval)
        assert node is not None
        is_column = isinstance(node, Column)
        if self.percent and is_column:  # before the formula reads it, since it may have signs
            context = replace(context, table=percent_to_proportions(table, [node.text]))
        encoding, matrix = context.encode([Summand(True, node)], intercept=False, numeric=True)
        if len(encoding.names) != 1:
            raise ValueError("The formula must have one response, left of the ~.")
        column = pd.Series(matrix[:, 0], table.index, name=encoding.names[0])
        if self.percent and not is_column:
            column = from_percentages(column.to_frame()).iloc[:, 0]
        response = Response(read_proportions(column), weights)
        if self.resolution is not None:
            whole = 100 if self.percent else 1
            response = response.rounded(self.resolution / whole)
        return response, encoding.columns

    def _distribution(self, family: Family, response: Response) -> ResponseDistribution:
        """Make the distribution. If masses are asked for, each boundary in the data gets one."""
        counted = (response.weights > 0) | self.weightless_ends
        reached = [bool((rows & counted).any()) for rows in response.at_boundaries()]
        for boundary in Boundary:
            if boundary.option in self._predictors and not reached[boundary]:
                raise ValueError(
                    f"{response.y.name!r} is never exactly {boundary.value}, so the formula of "
                    f"{boundary.option} has nothing to fit. Leave it out."
                )
        if isinstance(family, Fractional):
            return Predictive.with_masses(*reached)
        ends = "regressed" if self._has_boundary_formulas else self.ends
        return ResponseDistribution(
            family, ENDS[ends](*reached) if ends and any(reached) else Boundaries()
        )


def _plain(side: Sum) -> list[Summand]:
    """List the summands that no special kind of term claims."""
    return [summand for summand in side.summands if _kind_of(summand.node) is None]


def _shared(site: Site) -> TermsWithDesigns:
    return [(SharedParameter((site,), encoding=None), None)]


def _labelled(side: Node) -> list[str]:
    """List the columns that stand alone in `C()`."""
    calls = (node for node in side.walk() if isinstance(node, Call) and node.name in LABELLING)
    names = (dotted_name(call.arguments[0]) for call in calls if call.arguments)
    return [name for name in names if name is not None]


def _typical(response: Response) -> float:
    """Return the mean response, shrunk a little towards 1/2 so that it is never 0 or 1."""
    count = max(float(response.weights.sum()), 1.0)
    total = np.average(response.y, weights=response.weights) * count
    return float((total + 0.5 / count) / (count + 1 / count))


def foreign_columns(data: Any) -> list[str]:
    """Name the columns of a pyarrow or polars table, of which pandas would see only the values."""
    if isinstance(data, pd.DataFrame) or not hasattr(data, "schema"):
        return []
    return list(data.column_names if hasattr(data, "column_names") else data.columns)


def as_table(data: Any) -> pd.DataFrame:
    if names := foreign_columns(data):
        data = {name: np.asarray(data[name]) for name in names}
    return pd.DataFrame(data).rename(columns=str)
