"""From what the user asks for, and a table, to a model with its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cb_ppl.core.cobin import MAX_ORDER

from ...data.checks import MissingValues, from_percentages
from ...data.tables import column_name
from ...support.choices import REGRESSION_LINKS
from ...support.messages import one_of, warn_of_data
from ..formula.functions import LABELLING
from ..formula.parser import Formula, parse_formula, parse_predictor
from ..formula.tree import Bar, Budget, Call, Column, Node, Sum, Summand, dotted_name
from . import checks, links
from .assembly import Assembler
from .ends import ENDS, End, Ends
from .families import FAMILIES
from .families.base import Family
from .families.cobin import Cobin
from .families.fractional import Fractional
from .likelihood import ResponseLaw
from .model import Designs, Model, TermsWithDesigns
from .predictive import Predictive
from .predictors import ByPredictor
from .response import Response, read_interval, read_weights, shares, with_shares
from .sites import Priors
from .terms import kind_of
from .terms.context import Context

MAX_ROWS = 1_000_000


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
    """The arguments of `regress` that say what the model is. All are plain, and can be stored."""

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
    """Whether an end gets a mass from rows of weight 0 alone, as in fits of format 1."""
    zeros: str | None = None
    ones: str | None = None
    keep_aliases: bool = False
    """Whether an interaction keeps the columns of its empty cells, as in formats 1 and 2."""

    def __post_init__(self) -> None:
        one_of("family", self.family, sorted(FAMILIES))
        one_of("link", self.link, REGRESSION_LINKS)
        if self.ends is not None:
            one_of("ends", self.ends, ENDS)
        if self.ends == "ordered" and self._has_formulas_for_ends:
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
        """Whether a fit gives estimates with standard errors and tests, rather than a posterior."""
        return self.has_flat_priors or self.is_fractional

    @property
    def _has_formulas_for_ends(self) -> bool:
        return self.zeros is not None or self.ones is not None

    @cached_property
    def _formula(self) -> Formula:
        return parse_formula(self.formula, only_named=self.interval is not None)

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
        return [*labelled, *groups, self.group or ""]

    def build(self, data: Any, drop: bool = False, trusted: bool = True) -> Built:
        """Make the model for a table. With `drop`, rows that lack a value are left out."""
        table = whole = as_table(data)
        while True:
            if not 0 < len(table) <= MAX_ROWS:
                raise ValueError(f"The data must have 1 to {MAX_ROWS:,} rows, not {len(table):,}.")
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
        priors = Priors(self.priors if isinstance(self.priors, Mapping) else {})
        weights = read_weights(table, self.weights)
        context = Context(table, weights, priors, Budget(trusted), kind_of)
        response, response_columns = self._response(context)
        context.spare = self._spare(table, response_columns)

        typical = _typical(response)
        centre, slope = links.linearise(self.link, typical)
        logistic_slope = typical * (1 - typical)
        context.unit = float(logistic_slope / slope)
        family = FAMILIES[self.family](self.link, int(self.max_order))
        law = self._law(family, response)
        checks.check_ends(response, law.family, law.ends)

        assembler = Assembler(context, self._predictors, self.allow_collinear, self.keep_aliases)
        of_mean = assembler.of_mean(self._formula.predictor, self.group, centre)
        of_dispersion = assembler.of_dispersion(family, self.family)
        of_ends: tuple[TermsWithDesigns, ...] = ()
        if not isinstance(law, Predictive):
            followed = self._formula.predictor if self.ends == "regressed" else None
            of_ends = assembler.of_ends(law.ends, response, centre, followed)
        order_prior = family.order_prior(priors) if isinstance(family, Cobin) else None
        priors.check_all_used()
        model, designs = Model.of(law, ByPredictor(of_mean, of_dispersion, of_ends), order_prior)

        covariates = [name for term in model.terms for name in term.columns]
        used = [*response_columns, self.weights or "", *covariates]
        found = {column_name(table, name) for name in used}
        in_use = table[[name for name in table if name in found]]
        return Built(model, designs, response, in_use, context.unit)

    def _spare(self, table: pd.DataFrame, response_columns: list[str]) -> list[str]:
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
            context = replace(context, table=with_shares(table, [node.text]))
        encoding, matrix = context.encode([Summand(True, node)], intercept=False, numeric=True)
        if len(encoding.names) != 1:
            raise ValueError("The formula must have one response, left of the ~.")
        column = pd.Series(matrix[:, 0], table.index, name=encoding.names[0])
        if self.percent and not is_column:
            column = from_percentages(column.to_frame()).iloc[:, 0]
        response = Response(shares(column), weights)
        if self.resolution is not None:
            whole = 100 if self.percent else 1
            response = response.rounded(self.resolution / whole)
        return response, encoding.columns

    def _law(self, family: Family, response: Response) -> ResponseLaw:
        """Give a mass to each end that the data reaches, if any are asked for."""
        counted = (response.weights > 0) | self.weightless_ends
        reached = [bool((rows & counted).any()) for rows in response.at_ends()]
        for end in End:
            if end.option in self._predictors and not reached[end]:
                raise ValueError(
                    f"{response.y.name!r} is never exactly {end.value}, so there is nothing for "
                    f"the formula of {end.option} to fit. Leave it out."
                )
        if isinstance(family, Fractional):
            return Predictive.with_masses(*reached)
        ends = "regressed" if self._has_formulas_for_ends else self.ends
        return ResponseLaw(family, ENDS[ends](*reached) if ends and any(reached) else Ends())


def _labelled(side: Node) -> list[str]:
    """List the columns that stand alone in `C()`."""
    calls = (node for node in side.walk() if isinstance(node, Call) and node.name in LABELLING)
    names = (dotted_name(call.arguments[0]) for call in calls if call.arguments)
    return [name for name in names if name is not None]


def _typical(response: Response) -> float:
    """Average the response, with a trace of 1/2 that keeps it off the ends."""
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
