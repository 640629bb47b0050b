"""Wald tests of terms, likelihood-ratio tests, and the check that two fits are nested."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from ..data.tables import column_name
from ..support.messages import warn_of_fit
from .boundaries import Ordered
from .families import Cobin, Micobin, mean_and_complement
from .formula.encoding import Encoding
from .formula.functions import LABELLING
from .formula.tree import Call, Node
from .gaussian_process import GaussianProcess
from .groups import Group
from .likelihood import Predictive
from .model import TermsWithDesigns
from .posterior import Facts, Posterior
from .specification import Built
from .terms import Fixed, GroupDesign, Offset, RandomTerm, SharedParameter, Term, as_matrix

_SEARCH_ERROR = 0.01
"""A log likelihood may fall short of its maximum by this, with no sign of another peak."""
_SAME_MODEL = "The two fits are of the same model, so there is nothing to test."

_ROUNDING = 1e-7
"""A projection's residual counts as 0 below this fraction of the column's spread."""
_UNCENTRED_ROUNDING = 1e-12
"""The same as a fraction of the column's size, since a constant has no spread."""


def wald_tests(built: Built, posterior: Posterior, facts: Facts) -> pd.DataFrame:
    """Test each term, in the formula of the mean and then in the others."""
    rows: dict[str, tuple[float, int, float]] = {}
    for of, term in posterior.model.fixed_terms.items():
        (estimates,) = posterior.best().sample[term.name]
        covariance = _covariance(posterior, facts, term.name)
        x = built.model.fixed_matrices(built.designs)[of]
        for text, own, higher in _type_two(term.encoding, built.table):
            # The statistic is that of the term with its interactions, less that of those alone.
            both = _wald(estimates, covariance, own | higher)
            statistic = np.maximum(both - _wald(estimates, covariance, higher), 0.0)
            df = int(own.sum())
            p = float(chdtrc(df, statistic))
            if isinstance(built.model.distribution, Predictive):
                p = _welch(statistic, df, built, posterior, x[:, ~higher], x[:, ~(own | higher)])
            rows[f"{of}: {text}" if of else text] = statistic, df, p
        for recipe in term.aliases.left_out if term.aliases else []:  # a term may have no column
            text = recipe.term.text
            rows.setdefault(f"{of}: {text}" if of else text, (np.nan, 0, np.nan))
    if posterior.model.processes:
        warn_of_fit(
            "The tests leave out each gp term, which is a random effect. To judge one, fit the "
            "model without it too, and use compare()."
        )
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="term"), ["statistic", "df", "p"])
    return table.astype({"statistic": float, "df": int, "p": float})


def _welch(
    statistic: float,
    df: int,
    built: Built,
    posterior: Posterior,
    larger: np.ndarray,
    smaller: np.ndarray,
) -> float:
    """Return the p of a sandwich's Wald statistic, by Johansen's (1980) form of Welch's test.

    A sandwich takes each level's variance from its own few rows. With ten levels of three rows, the
    χ² distribution would reject a true hypothesis in 40% of tests at 5%.
    """
    mean, complement = mean_and_complement(
        "logit", posterior.best().central_predictor(built.designs)
    )
    roots = np.sqrt(built.response.weights * mean * complement)[:, None]
    whole, with_term, without = (
        (np.linalg.qr(roots * x)[0] ** 2).sum(axis=1)
        for x in (built.model.fixed_matrices(built.designs)[""], larger, smaller)
    )
    # A row alone in its level takes its variance from the others, and counts as one of two.
    noise = np.sum((with_term - without) ** 2 / np.maximum(1 - whole, 0.5))
    scale = df + 2 * noise - 6 * noise / (df + 2)
    return float(fdtrc(df, df * (df + 2) / (3 * noise), statistic / scale))


def _covariance(posterior: Posterior, facts: Facts, name: str) -> np.ndarray:
    """Find the coefficients' covariance. Format 1 did not store it, but its draws may have it."""
    if "covariances" in facts:
        return np.array(facts["covariances"][name])
    # With more draws than this, Laplace's method gives them exactly that covariance.
    if len(posterior) <= 2 * facts["parameters"]:
        raise ValueError("This saved fit has too few draws for a test of its terms. Fit it again.")
    return np.atleast_2d(np.cov(posterior.sample[name].T))


def _margin(node: Node, encoding: Encoding, table: pd.DataFrame) -> Node | str | None:
    """Return what a variable stands for, so that `a`, `A` and `C(a, contr.sum)` count as one."""
    if isinstance(node, Call) and node.name in LABELLING and node.arguments:
        node = node.arguments[0]
    use = encoding.state.uses.get(node)
    return node if use is None else column_name(table, use.column)


def _type_two(
    encoding: Encoding, table: pd.DataFrame
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each term, with masks of its own columns and of the interactions that contain it.

    A term is tested beside all others but those, so no choice of contrasts changes its test.
    """
    of_column = [recipe.term for recipe in encoding.recipes]
    margins = {
        term: frozenset(_margin(node, encoding, table) for node in term.variables)
        for term in of_column
    }
    for term, tested in margins.items():
        if not tested:  # the intercept
            continue
        own = np.array([other == term for other in of_column])
        higher = np.array([tested < margins[other] for other in of_column])
        yield term.text, own, higher


def _wald(estimates: np.ndarray, covariance: np.ndarray, indices: np.ndarray) -> float:
    """Return Wald's χ² for some coefficients, or NaN if one has no standard error."""
    errors = np.sqrt(np.diag(covariance)[indices])
    if not errors.all():
        return np.nan
    z = estimates[indices] / errors
    correlations = covariance[np.ix_(indices, indices)] / np.outer(errors, errors)
    try:
        return float(np.sum(np.linalg.solve(np.linalg.cholesky(correlations), z) ** 2))
    except np.linalg.LinAlgError:
        return np.nan


def wald_against(built: Built, posterior: Posterior, facts: Facts, smaller: Built) -> pd.Series:
    """Test a nested fractional fit, by Wald's test of the coefficients that it fixes."""
    if _lacking_random_term(built, smaller):
        raise ValueError(
            "The fractional family has no likelihood, and so no test of a random term. Read the "
            'interval of its sd, use compare(), or fit a family with priors="flat".'
        )
    x, own = (one.model.fixed_matrices(one.designs)[""] for one in (built, smaller))
    df = x.shape[1] - own.shape[1]
    if df <= 0:
        raise ValueError(_SAME_MODEL)
    # In an orthonormal basis of the design, the smaller model is a plane.
    basis, triangle = np.linalg.qr(x)
    across = linalg.qr(basis.T @ own)[0][:, -df:].T
    (estimates,) = posterior.best().sample["coefficients"]
    offset = _total_offset(smaller) - _total_offset(built)
    distances = across @ (triangle @ estimates - basis.T @ offset)
    covariance = _covariance(posterior, facts, "coefficients")
    covariance = across @ triangle @ covariance @ (across @ triangle).T
    statistic = _wald(distances, covariance, np.ones(df, bool))
    p = _welch(statistic, df, built, posterior, x, own)
    return pd.Series({"statistic": statistic, "df": df, "p": p})


def likelihood_ratio(larger: Facts, smaller: Facts) -> pd.Series:
    """Test the smaller of two nested fits against the larger."""
    gain = larger["log_likelihood"] - smaller["log_likelihood"]
    df = larger["parameters"] - smaller["parameters"]
    if df <= 0:
        raise ValueError(_SAME_MODEL)
    if gain < -_SEARCH_ERROR:
        raise ValueError(
            f"The larger fit's log likelihood is {-gain:.3g} below the smaller one's, so its "
            "search has ended at a local maximum, and there is no test. Simplify its random terms."
        )
    statistic = 2 * max(gain, 0.0)
    return pd.Series({"statistic": statistic, "df": df, "p": chdtrc(df, statistic)})


def check_same_rows(one: Built, other: Built) -> None:
    """Refuse fits whose likelihoods are of different observations."""

    def observed(built: Built) -> np.ndarray:
        return np.c_[built.response.y, built.response.weights, *built.response.edges()]

    if len(one.table) != len(other.table):
        raise ValueError(
            f"The fits have {len(one.table):,} and {len(other.table):,} rows. Fit both to the same "
            "rows: drop those with a missing value beforehand."
        )
    if not np.array_equal(observed(one), observed(other)):
        raise ValueError("The fits must have the same response, weights and rounding, row for row.")


def why_not_nested(smaller: Built, larger: Built) -> str | None:
    """Name what the smaller model has and the larger lacks, judged by designs and not names."""
    own, other = smaller.model.distribution, larger.model.distribution
    if (type(own.family), own.family.link) != (type(other.family), other.family.link):
        return "another family or link"
    if isinstance(own.family, Cobin | Micobin) and own.family.max_order != other.family.max_order:
        return "another max_order"
    only_one_is_ordered = isinstance(own.boundaries, Ordered) != isinstance(
        other.boundaries, Ordered
    )
    if own.boundaries.with_mass != other.boundaries.with_mass or only_one_is_ordered:
        return "other masses at 0 and 1"
    of_smaller = smaller.model.paired(smaller.designs)
    of_larger = larger.model.paired(larger.designs)
    for mine, theirs in zip(of_smaller, of_larger, strict=True):
        if missing := _lacking_column(mine, theirs, len(smaller.table)):
            return missing
    # The larger model's coefficients may make up for a difference in the offsets.
    _, basis = _fixed_columns(of_larger.mean, len(larger.table))
    if _outside((_total_offset(smaller) - _total_offset(larger))[:, None], basis).any():
        return "another offset"
    return _lacking_random_term(smaller, larger)


def _outside(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Mark each column that is no combination of the basis's."""
    axes, _ = np.linalg.qr(basis)
    residual = np.linalg.norm(columns - axes @ (axes.T @ columns), axis=0)
    spread = np.linalg.norm(columns - columns.mean(axis=0), axis=0)
    size = np.linalg.norm(columns, axis=0)
    return residual > _ROUNDING * spread + _UNCENTRED_ROUNDING * size


def _fixed_columns(terms: TermsWithDesigns, rows: int) -> tuple[list[str], np.ndarray]:
    """Return a predictor's names and columns. A constant counts as an intercept."""
    for term, design in terms:
        if isinstance(term, Fixed):
            return term.encoding.names, as_matrix(design)
        if isinstance(term, SharedParameter):
            return ["Intercept"], np.ones((rows, 1))
    return [], np.ones((rows, 0))


def _total_offset(built: Built) -> np.ndarray:
    terms = built.model.paired(built.designs).mean
    offsets = (as_matrix(design)[:, 0] for term, design in terms if isinstance(term, Offset))
    return sum(offsets, np.zeros(len(built.table)))


def _lacking_column(mine: TermsWithDesigns, theirs: TermsWithDesigns, rows: int) -> str | None:
    names, columns = _fixed_columns(mine, rows)
    _, basis = _fixed_columns(theirs, rows)
    outside = _outside(columns, basis)
    return f"the term {names[outside.argmax()]!r}" if outside.any() else None


class _Block(NamedTuple):
    """Random effects that may be correlated with each other, and with no others."""

    name: str
    groups: np.ndarray
    """Each row's group, numbered by first appearance, so that the labels do not matter."""
    x: np.ndarray

    def holds(self, other: "_Block") -> bool:
        return np.array_equal(self.groups, other.groups) and not _outside(other.x, self.x).any()


def _blocks(terms: TermsWithDesigns) -> Iterator[_Block]:
    for term, design in terms:
        if isinstance(term, Group) and isinstance(design, GroupDesign):
            x = design.x
            groups, _ = pd.factorize(design.codes)
            parts = [x] if term.covariance.correlation else np.split(x, x.shape[1], axis=1)
            yield from (_Block(term.grouping.name, groups, one) for one in parts)


def _lacking_random_term(one: Built, other: Built) -> str | None:
    """Name a random term of one model that the other cannot give."""
    mine, theirs = (built.model.paired(built.designs).mean for built in (one, other))
    available = list(_blocks(theirs))
    for block in _blocks(mine):
        if not any(larger.holds(block) for larger in available):
            return f"other random effects of {block.name!r}"
    for term, design in mine:
        if isinstance(term, RandomTerm) and not isinstance(term, Group):
            same_kind = (x for their, x in theirs if _kind(their) == _kind(term))
            if not any(np.array_equal(np.asarray(x), np.asarray(design)) for x in same_kind):
                return f"another {term.function} term"
    return None


def _kind(term: Term) -> tuple[type, float | None]:
    smoothness = term.smoothness if isinstance(term, GaussianProcess) else None
    return type(term), smoothness
