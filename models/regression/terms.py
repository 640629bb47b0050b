"""The base classes of a predictor's terms, and the fixed terms with their collinear columns."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from cb_ppl.core.arrays import Array, namespace

from ..support.messages import listing
from .formula.encoding import Encoding, Factor, Recipe
from .formula.expansion import expand
from .formula.tree import Budget, Call, Name, Node, Number, Sum, Summand
from .priors import Priors, Site, Values

AxisLabels = list[str] | np.ndarray | pd.Index
Axes = dict[str, dict[str, AxisLabels]]
"""For each reported array that has an axis: the name of that axis, and its labels."""

_ROUNDING = 1e-12
"""A column's scale counts as 0 if it is below this fraction of its mean."""
_PRIOR_SD = 2.5
"""The default prior's sd, in the predictor's unit, for a change of one sd in the covariate."""

_COLLINEAR = 1e-9
"""A singular value or a column's residual counts as 0 below this, where columns have length 1."""
_INVOLVED = 1e-6
"""A column with less weight than this in a collinear combination is not named."""
_RELATION_TOLERANCE = 1e-8
"""The relative error with which a row may satisfy a linear relation between the columns."""


@dataclass
class Context:
    """What the terms of one model are built from, and the names that they have taken."""

    table: pd.DataFrame
    weights: np.ndarray
    priors: Priors
    budget: Budget
    """The work that the formulas may still ask for, and whether they are trusted."""
    unit: float = 1.0
    """The change in the predictor where the logit of the mean response changes by 1."""
    dot_columns: list[str] = field(default_factory=list)
    """The columns that a dot stands for."""
    suffixes: set[str] = field(default_factory=set)
    """The suffixes that are taken, each after the kind of its term."""

    def encode(
        self, summands: Sequence[Summand], intercept: bool = True, numeric: bool = False
    ) -> tuple[Encoding, np.ndarray]:
        """Return the encoding of plain terms, and its matrix for the fit's rows."""
        start = [Summand(True, Number("1"))] if intercept else []
        side = Sum("", (*start, *summands))
        terms = expand(side, self.dot_columns, self.budget)
        return Encoding.fit(terms, self.table, self.budget, numeric)

    def encode_numeric(self, call: Call) -> tuple[Encoding, np.ndarray]:
        """Encode each positional argument of a call as one column of numbers."""
        inside = (Call(f"I({one.text})", Name("I", "I"), (one,)) for one in call.arguments)
        encoding, x = self.encode([Summand(True, node) for node in inside], intercept=False)
        if encoding.levels or x.shape[1] != len(call.arguments):
            raise ValueError(f"Each argument of {call.text} must be its own column of numbers.")
        return encoding, x

    def suffix(self, kind: str, detail: str) -> str:
        """Take a suffix that tells a term from others of its kind. The first one's is empty."""
        numbered = (as_suffix(f"{detail} {n}") for n in itertools.count(2))
        options = itertools.chain(["", as_suffix(detail)], numbered)
        suffix = next(option for option in options if kind + option not in self.suffixes)
        self.suffixes.add(kind + suffix)
        return suffix


def as_suffix(text: str) -> str:
    return "_" + re.sub(r"\W+", "_", text).strip("_")


class GroupDesign(NamedTuple):
    """The design of a term such as `(1 + x | site)`."""

    x: np.ndarray
    """The covariates of the effects, in the shape (rows, effects)."""
    codes: np.ndarray
    """Each row's level."""


Design = np.ndarray | GroupDesign | None
"""What a term needs to know of some rows. Its arrays have the rows along their first axis."""
OwnDesign = TypeVar("OwnDesign", bound=Design)


@dataclass(frozen=True)
class Term(Generic[OwnDesign]):
    """A part of a predictor that is linear in its sites' unconstrained values.

    Samplers work on a copy from `inference.trees`, which has the back end's arrays, and None in
    every field marked `compare=False`. So `report`, `value` and `factor` must work with any array
    library, and never read such a field.
    """

    sites: tuple[Site, ...]
    encoding: Encoding | None = field(compare=False)

    function: ClassVar[str]
    """The name of the call that asks for this term, unless it has a `claims` of its own."""

    @classmethod
    def claims(cls, node: Node) -> bool:
        """True if a summand of a formula asks for this kind of term."""
        return isinstance(node, Call) and node.name == cls.function

    @classmethod
    def parse(cls, node: Any, context: Context) -> list["Term"]:
        """Make the terms of a summand, whose type is whichever `claims` accepts."""
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        """The columns that it reads from a table."""
        return self.encoding.columns if self.encoding else []

    def design(self, table: pd.DataFrame) -> Design:
        """Make the arrays that `value` needs for these rows."""
        return self.encoding.matrix(table) if self.encoding else None

    def report(self, values: Values) -> Values:
        """Turn the sites' values into the parameters in the user's units."""
        return {site.name: values[site.name] for site in self.sites}

    def value(self, reported: Values, design: OwnDesign) -> Array:
        """Compute the term, in the shape (…, rows), or (…, 1) if all rows share it."""
        raise NotImplementedError

    def reaches_beyond(self, design: OwnDesign) -> bool:
        """True if some rows lie beyond the data, where the term's draws vary too little."""
        return False

    def axes(self) -> Axes:
        """Name and label the axes of the reported arrays."""
        vectors = (site for site in self.sites if len(site.shape) == 1)
        return {site.name: {f"{site.name}_part": np.arange(*site.shape)} for site in vectors}


@dataclass(frozen=True)
class RandomTerm(Term[OwnDesign]):
    """Its last site holds standard normal numbers of shape (blocks, size), which `factor` scales.

    Laplace's method integrates that site out.
    """

    @property
    def scale_sites(self) -> tuple[Site, ...]:
        """The sites that `factor` reads, such as sds and correlations."""
        return self.sites[:-1]

    @property
    def effects_site(self) -> Site:
        """The site of the standardised effects."""
        return self.sites[-1]

    def factor(self, values: Values) -> Array:
        """Compute roots of the blocks' covariances, in the shape (…, blocks or 1, size, size)."""
        raise NotImplementedError

    def basis(self, design: OwnDesign) -> np.ndarray | sparse.csr_array:
        """Make the matrix that takes the flattened `effects` to the rows."""
        raise NotImplementedError

    def effects(self, values: Values) -> Array:
        """Scale the standardised effects to the predictor's units."""
        standard = values[self.effects_site.name]
        return namespace(standard).sum(self.factor(values) * standard[..., None, :], axis=-1)


def as_matrix(design: Design) -> np.ndarray:
    """Return a design that is known to be one matrix, as that of coefficients is."""
    assert isinstance(design, np.ndarray)
    return design


def times(coefficients: Array, x: Array) -> Array:
    """Compute x·coefficients, for coefficients with any leading axes."""
    return coefficients @ x.T


def _lengths(x: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(x, axis=0)
    return np.where(norms > 0, norms, 1)


def _triangle(x: np.ndarray) -> np.ndarray:
    """Return the R of a QR decomposition, after scaling the columns to length 1."""
    return np.asarray(np.linalg.qr(x / _lengths(x), "r"))


def check_rank(x: np.ndarray, terms: list[str]) -> None:
    """Refuse a matrix whose columns are collinear, and name their terms."""
    if len(terms) > len(x):
        raise ValueError(f"There are more terms ({len(terms)}) than rows ({len(x)}).")
    _, strengths, directions = np.linalg.svd(_triangle(x))
    involved = (np.abs(directions[strengths < _COLLINEAR]) > _INVOLVED).any(axis=0)
    if involved.any():
        named = np.array(terms)[involved]
        advice = "Remove one."
        if "Intercept" in named and any(name.startswith(("cr(", "cs(", "cc(")) for name in named):
            advice = "A cubic spline holds a constant, unless you give it constraints='center'."
        raise ValueError(
            f"The terms {listing(named)} are collinear or all zero, so the data cannot tell their "
            f"effects apart. {advice}"
        )


@dataclass(frozen=True)
class Aliases:
    """The columns of interactions that are left out, as where a combination of levels has no row.

    In the fit's rows each is a combination of the columns that stay. A new row is estimable if the
    same holds in it.
    """

    left_out: list[Recipe]
    encoding: Encoding
    """It encodes those columns, and the others in their combinations."""
    lengths: np.ndarray
    relations: np.ndarray
    """Columns over their `lengths`, times this, are 0 in an estimable row."""

    def estimable(self, table: pd.DataFrame) -> np.ndarray:
        """Mark the rows whose predictor the fit's data determines."""
        x = self.encoding.matrix(table) / self.lengths
        return np.abs(x @ self.relations).max(axis=1) <= _RELATION_TOLERANCE * np.abs(x).sum(axis=1)

    def check(self, table: pd.DataFrame) -> None:
        """Refuse rows that are not estimable."""
        missing = table.index[~self.estimable(table)]
        if len(missing):
            terms = listing(dict.fromkeys(recipe.term.text for recipe in self.left_out))
            raise ValueError(
                f"The rows {listing(missing, 3)} are not estimable: the fit's data lacks their "
                f"combination in {terms}. Leave them out, or fit without that interaction."
            )


def without_aliases(
    encoding: Encoding, x: np.ndarray
) -> tuple[Encoding, np.ndarray, Aliases | None]:
    """Leave out each column of a factor's interaction that the earlier columns give, as R does."""
    factors = {one.node for one in encoding.variables if isinstance(one, Factor)}
    crossed = (recipe.term.variables for recipe in encoding.recipes)
    may_drop = np.array([len(nodes) > 1 and not factors.isdisjoint(nodes) for nodes in crossed])
    if not may_drop.any():
        return encoding, x, None
    triangle = _triangle(x)
    is_spanned = _spanned_by_earlier(triangle)
    dropped = may_drop & is_spanned
    kept = encoding.restricted(np.flatnonzero(~dropped))
    # A variable that would lose all its columns is one to take out of the formula.
    if not dropped.any() or len(kept.variables) < len(encoding.variables):
        return encoding, x, None

    relations = np.zeros((len(dropped), dropped.sum()))
    relations[dropped] = -np.eye(dropped.sum())
    relations[~is_spanned] = np.linalg.pinv(triangle[:, ~is_spanned]) @ triangle[:, dropped]
    involved = np.flatnonzero(np.abs(relations).max(axis=1) > _COLLINEAR)
    left_out = [encoding.recipes[index] for index in np.flatnonzero(dropped)]
    lengths = _lengths(x)[involved]
    aliases = Aliases(left_out, encoding.restricted(involved), lengths, relations[involved])
    return kept, x[:, ~dropped], aliases


def _spanned_by_earlier(triangle: np.ndarray) -> np.ndarray:
    """Mark the columns that are combinations of earlier ones, by Gram and Schmidt's method."""
    spanned = np.zeros(triangle.shape[1], bool)
    if np.count_nonzero(np.abs(triangle.diagonal()) > _COLLINEAR) == len(spanned):
        return spanned
    axes = np.zeros((len(spanned), len(triangle)))
    for index, column in enumerate(triangle.T):
        earlier = axes[:index]
        residual = column - (earlier @ column) @ earlier
        residual -= (
            earlier @ residual
        ) @ earlier  # a second pass takes off the first one's rounding
        length = np.linalg.norm(residual)
        spanned[index] = length <= _COLLINEAR
        if not spanned[index]:
            axes[index] = residual / length
    return spanned


def weighted_moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's mean and sd, as if a row of weight k stood there k times."""
    averages = np.average(x, axis=0, weights=weights)
    variances = np.average((x - averages) ** 2, axis=0, weights=weights)
    varies = np.ptp(x[weights > 0], axis=0) > 0  # rounding gives a constant a variance above 0
    return averages, np.where(varies, np.sqrt(variances), 0)


@dataclass(frozen=True)
class Fixed(Term[np.ndarray]):
    """Its site holds standardised coefficients: the user's are shift + matrix · those."""

    encoding: Encoding = field(compare=False)
    matrix: np.ndarray
    shift: np.ndarray
    of: str = field(compare=False)
    """The option that gave its formula, such as "zeros". It is empty for the mean."""
    aliases: Aliases | None = field(default=None, compare=False)

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        x: np.ndarray,
        context: Context,
        centre: float,
        unit: float,
        of: str = "",
        aliases: Aliases | None = None,
    ) -> Self:
        """Standardise the columns of `x`. The intercept's prior and start lie at `centre`."""
        if not encoding.names:
            raise ValueError("The formula must give at least one term that is not random.")
        name = f"{of}_coefficients" if of else "coefficients"
        labels = [f"{name}[{term}]" if of else term for term in encoding.names]
        intercept = np.array([term == "Intercept" for term in encoding.names])
        # A prior that the user gives the intercept is about x = 0, so then nothing is centred.
        centred = intercept.any() and labels[intercept.argmax()] not in context.priors.given
        averages, spreads = weighted_moments(x, context.weights)
        means = np.where(intercept, 0, averages) * centred
        sizes = np.hypot(spreads, averages - means)  # the root mean square about `means`
        scales = np.where(sizes > _ROUNDING * np.abs(averages), sizes, 1) / unit
        matrix = np.diag(1 / scales) - np.outer(intercept, means / scales)

        # A constant column has no sd, so its value sets the width of its prior.
        of_constants = np.where(averages != 0, np.abs(averages), 1)
        widths = np.where(spreads > 0, spreads, of_constants)
        prior_sds = _PRIOR_SD * unit / widths
        overflows = ~np.isfinite(prior_sds) | (prior_sds == 0)
        if overflows.any():
            term = encoding.names[overflows.argmax()]
            raise ValueError(f"The values of {term!r} are too large or too small. Rescale them.")
        pairs = zip(labels, prior_sds, strict=True)
        priors = [context.priors.pair(label, (0, sd)) for label, sd in pairs]
        # The centre goes into the shift where the intercept is centred, and else into its start.
        shift = centre * centred * intercept
        start = intercept * (0 if centred else centre * scales)
        site = Site.of(name, "Normal", np.transpose(priors) * scales, start)
        return cls((site,), encoding, matrix, shift, of, aliases)

    @property
    def name(self) -> str:
        """The name of its coefficients, as a site and in the posterior."""
        (site,) = self.sites
        return site.name

    def design(self, table: pd.DataFrame) -> np.ndarray:
        x = self.encoding.matrix(table)
        if self.aliases:
            self.aliases.check(table)
        return x

    def report(self, values: Values) -> Values:
        return {self.name: self.shift + times(values[self.name], self.matrix)}

    def value(self, reported: Values, design: np.ndarray) -> Array:
        return times(reported[self.name], design)

    def axes(self) -> Axes:
        axis = f"{self.of}_term" if self.of else "term"
        return {self.name: {axis: self.encoding.names}}


@dataclass(frozen=True)
class SharedParameter(Term[None]):
    """A predictor that all rows share: the unconstrained value of its one site."""

    def value(self, reported: Values, design: None) -> Array:
        (site,) = self.sites
        return site.unconstrain(reported[site.name])[..., None]


@dataclass(frozen=True)
class Offset(Term[np.ndarray]):
    """`offset(x)`: a term whose coefficient is 1."""

    function = "offset"

    @classmethod
    def parse(cls, node: Call, context: Context) -> list[Term]:
        if len(node.arguments) != 1 or node.keywords:
            raise ValueError(f"{node.text} must be one column of numbers, as in offset(log(z)).")
        encoding, _ = context.encode_numeric(node)
        return [cls((), encoding)]

    def value(self, reported: Values, design: np.ndarray) -> Array:
        return design[:, 0]
