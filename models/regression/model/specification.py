"""From what the user asks for, and a table, to a model with its data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cb_ppl.core.irwin_hall import MAX_ORDER

from ...choices import REGRESSION_LINKS
from ...data.checks import MissingValues
from ...data.percentages import from_percentages
from ...data.tables import column_name
from ...messages import one_of, warn_of_data
from ..formula.encoding import labelled_columns, split_outside_brackets, summands
from ..formula.grouping import factor_names
from . import checks, links
from .ends import ENDS, Ends
from .families import FAMILIES
from .families.base import Family
from .likelihood import ResponseLaw
from .model import Designs, Model
from .response import Response, read_interval, read_weights, shares, with_shares
from .sites import Priors
from .terms import KINDS
from .terms.base import Context, Term
from .terms.fixed import Constant, Fixed, check_rank
from .terms.group import Group

MAX_ROWS = 1_000_000


class Built(NamedTuple):
    model: Model
    designs: Designs
    response: Response
    table: pd.DataFrame
    """The rows that are fitted, and the columns that are used."""
    unit: float


@dataclass(frozen=True)
class Specification:
    """The arguments of `regress` that say what the model is. All are plain, and can be stored."""

    formula: str
    family: str = "micobin"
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

    def __post_init__(self) -> None:
        one_of("family", self.family, sorted(FAMILIES))
        one_of("link", self.link, REGRESSION_LINKS)
        if self.ends is not None:
            one_of("ends", self.ends, ENDS)
        if isinstance(self.priors, str):
            one_of("priors, unless they are a mapping,", self.priors, ["flat"])
        if self.max_order not in range(1, MAX_ORDER + 1):
            raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
        if self.resolution is not None and self.interval is not None:
            raise ValueError("Give either a resolution or the columns of an interval.")

    def _sides(self) -> tuple[str, str]:
        sides = split_outside_brackets(self.formula, "~")
        if len(sides) != 2 or not (sides[0].strip() or self.interval):
            raise ValueError(f"The formula must look like 'y ~ x + z', not {self.formula!r}.")
        return sides[0].strip(), sides[1]

    def label_columns(self) -> list[str]:
        """Those that hold labels, whatever they look like."""
        bars = (re.fullmatch(Group.pattern, text) for _, text in summands(self._sides()[1]))
        groups = [name for bar in bars if bar for name in factor_names(bar[3])[-1]]
        return [*labelled_columns(f"{self.formula} {self.dispersion}"), *groups, self.group or ""]

    def build(self, data: Any, drop: bool = False, trusted: bool = True) -> Built:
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
        left, right = self._sides()
        taken = [left.strip("`"), self.weights or "", *(self.interval or ()), self.group or ""]
        taken += [name for name in self.label_columns() if name not in labelled_columns(right)]
        spare = [str(name) for name in table if name not in {column_name(table, x) for x in taken}]
        priors = Priors(self.priors if isinstance(self.priors, Mapping) else {})
        context = Context(table, read_weights(table, self.weights), priors, 1.0, trusted, spare)
        response, used = self._response(left, context)

        typical = np.average(response.y, weights=response.weights) * len(table)
        typical = (typical + 0.5 / len(table)) / (len(table) + 1 / len(table))
        centre, slope = links.linearise(self.link, typical)
        context.unit = float(typical * (1 - typical) / slope)
        family = FAMILIES[self.family](self.link, int(self.max_order))
        at_ends = np.mean(response.at_ends(), axis=1)
        ends = ENDS[self.ends](*map(bool, at_ends)) if self.ends and at_ends.any() else Ends()
        checks.check_ends(response, family, ends)

        mean = self._terms(right, context, centre, context.unit)
        dispersion = self._dispersion(family, context)
        sites = ends.sites(priors, at_ends.clip(1e-3, 0.99), centre, context.unit)
        groups: list[Any] = [
            mean,
            dispersion,
            *([(Constant((site,), None), None)] for site in sites),
        ]
        order_prior = family.order_prior(priors) if hasattr(family, "order_prior") else None
        priors.check_all_used()
        predictors = tuple(tuple(term for term, _ in pairs) for pairs in groups)
        model = Model(ResponseLaw(family, ends), predictors, order_prior)
        used += [self.weights or "", *(name for term in model.terms for name in term.columns)]
        found = {column_name(table, name) for name in used}
        designs = tuple(tuple(design for _, design in pairs) for pairs in groups)
        return Built(
            model, designs, response, table[[name for name in table if name in found]], context.unit
        )

    def _response(self, left: str, context: Context) -> tuple[Response, list[str]]:
        table, weights = context.table, context.weights
        names = list(self.interval or [left.strip("`")])
        if self.interval is not None:
            low, high = read_interval(table, self.interval, self.percent)
            y = pd.Series((low + high) / 2, table.index, name=left.strip("`") or "y")
            return Response(y, weights, low, high), names
        is_column = column_name(table, names[0]) is not None
        if self.percent and is_column:  # before the formula reads it, since it may have signs
            table = with_shares(table, names)
        encoding, matrix = replace(context, table=table).encode(f"0 + {left}", numeric=True)
        if len(encoding.names) != 1:
            raise ValueError("The formula must have one response, left of the ~.")
        column = pd.Series(matrix[:, 0], table.index, name=encoding.names[0])
        if self.percent and not is_column:
            column = from_percentages(column.to_frame()).iloc[:, 0]
        response = Response(shares(column), weights)
        if self.resolution is not None:
            response = response.rounded(self.resolution / (100 if self.percent else 1))
        return response, encoding.columns

    def _terms(
        self, formula: str, context: Context, centre: float, unit: float, of: str = ""
    ) -> list[tuple[Term, Any]]:
        """Each term with its design. What no other kind of term takes goes to formulaic."""
        plain, special = [], []
        for sign, text in summands(formula):
            matches = [
                (kind, match) for kind in KINDS if (match := re.fullmatch(kind.pattern, text))
            ]
            if matches and (sign == "-" or of):
                raise ValueError(f"{text} can only be added, and only to the formula of the mean.")
            special += matches[:1]
            plain += [] if matches else [f"{sign} {text}"]
        encoding, x = context.encode(" ".join(["1", *plain]))
        if not self.allow_collinear and encoding.names:
            check_rank(x[context.weights > 0], encoding.names)
        context.priors.terms += [] if of else encoding.names
        fixed = Fixed.fit(encoding, x, context, centre, unit, of)
        others: list[Term] = []
        if self.group is not None and not of:
            others.append(Group.fit("1", [self.group], True, context))
        others += [term for kind, match in special for term in kind.parse(match, context)]
        return [(fixed, x), *((term, term.design(context.table)) for term in others)]

    def _dispersion(self, family: Family, context: Context) -> list[tuple[Term, Any]]:
        if self.dispersion is None:
            site = family.dispersion(context.priors)
            return [] if site is None else [(Constant((site,), None), None)]
        site, sides = family.dispersion(Priors({})), split_outside_brackets(self.dispersion, "~")
        if site is None or family.has_order:
            raise ValueError(f"The {self.family} family has no dispersion that rows can differ in.")
        if len(sides) > 2 or "".join(sides[:-1]).strip():
            raise ValueError(f"dispersion must look like '~ z', not {self.dispersion!r}.")
        return self._terms(sides[-1], context, float(site.start), 1.0, "dispersion")


def as_table(data: Any) -> pd.DataFrame:
    return pd.DataFrame(data).rename(columns=str)
