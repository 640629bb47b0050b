"""The terms of each predictor, made from its formula or from its one site."""

import numpy as np

from ..formula.tree import Sum
from .ends import Ends, EndsWithSites, log_odds
from .families.base import Family
from .families.cobin import Cobin
from .model import TermsWithDesigns
from .response import Response
from .sites import Priors, Site
from .terms import kind_of
from .terms.aliases import check_rank, without_aliases
from .terms.base import Term
from .terms.context import Context
from .terms.fixed import Constant, Fixed
from .terms.group import Group

_ONLY_INTERCEPT = Sum("1", ())
_LEAST_SHARE, _MOST_SHARE = 1e-3, 0.99
"""The ends' shares only place their starts and priors, and must have finite log odds."""


class Assembler:
    """It makes the terms of one model, each with its design for the fit's rows.

    `formulas` are those of the parameters other than the mean, by the option that gives each.
    """

    def __init__(
        self, context: Context, formulas: dict[str, Sum], allow_collinear: bool, keep_aliases: bool
    ) -> None:
        self.context = context
        self.formulas = formulas
        self.allow_collinear = allow_collinear
        self.keep_aliases = keep_aliases

    def of_mean(self, side: Sum, group: str | None, centre: float) -> TermsWithDesigns:
        """Make the mean's terms. What no kind of term claims has plain coefficients."""
        context = self.context
        fixed = self._coefficients(side, centre, context.unit, of="")
        others: list[Term] = []
        if group is not None:
            others.append(Group.fit(_ONLY_INTERCEPT, [group], correlated=True, context=context))
        for node in side.children:
            if (kind := kind_of(node)) is not None:
                others += kind.parse(node, context)
        return fixed + [(term, term.design(context.table)) for term in others]

    def of_dispersion(self, family: Family, family_name: str) -> TermsWithDesigns:
        if "dispersion" not in self.formulas:
            site = family.dispersion(self.context.priors)
            return [] if site is None else _shared(site)
        # Only the site's start is wanted, so it must not count as using one of the user's priors.
        site = family.dispersion(Priors({}))
        if site is None or isinstance(family, Cobin):
            raise ValueError(f"The {family_name} family has no dispersion that rows can differ in.")
        side = self.formulas["dispersion"]
        return self._coefficients(side, float(site.start), unit=1.0, of="dispersion")

    def of_ends(
        self, ends: Ends, response: Response, centre: float, followed: Sum | None
    ) -> tuple[TermsWithDesigns, ...]:
        """Make the ends' terms. One with no formula takes the plain terms of `followed`, if any."""
        shares = np.average(response.at_ends(), axis=1, weights=response.weights)
        shares = shares.clip(_LEAST_SHARE, _MOST_SHARE)
        if isinstance(ends, EndsWithSites):
            sites = ends.sites(self.context.priors, shares, centre, self.context.unit)
            return tuple(_shared(site) for site in sites)
        summands = followed.summands if followed else ()
        default = Sum("", tuple(one for one in summands if kind_of(one.node) is None))
        found = []
        for end in ends.with_mass:
            side = self.formulas.get(end.option, default)
            found.append(self._coefficients(side, log_odds(shares)[end], unit=1.0, of=end.option))
        return tuple(found)

    def _coefficients(self, side: Sum, centre: float, unit: float, of: str) -> TermsWithDesigns:
        """Make the one term that holds the coefficients of all plain summands."""
        is_of_mean = not of
        plain = []
        for summand in side.summands:
            if kind_of(summand.node) is None:
                plain.append(summand)
            elif not (summand.added and is_of_mean):
                raise ValueError(
                    f"{summand.node.text} can only be added, and only to the formula of the mean."
                )
        encoding, x = self.context.encode(plain)
        aliases = None
        if not self.keep_aliases:
            encoding, x, aliases = without_aliases(encoding, x)
        if not self.allow_collinear and encoding.names:
            check_rank(x[self.context.weights > 0], encoding.names)
        if is_of_mean:
            self.context.priors.terms += encoding.names
        return [(Fixed.fit(encoding, x, self.context, centre, unit, of, aliases), x)]


def _shared(site: Site) -> TermsWithDesigns:
    return [(Constant((site,), encoding=None), None)]
