"""Wald tests of terms, and likelihood-ratio tests, for fits that are not Bayesian."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from ...data.tables import column_name
from ...support.messages import warn_of_fit
from ..formula.encoding import Encoding
from ..formula.functions import LABELLING
from ..formula.tree import Call, Node
from ..model import links, nesting
from ..model.predictive import Predictive
from ..model.specification import Built
from .facts import Facts
from .posterior import Posterior

_SEARCH_ERROR = 0.01
"""A log likelihood may fall short of its maximum by this, with no sign of another peak."""
_SAME_MODEL = "The two fits are of the same model, so there is nothing to test."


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
            if isinstance(built.model.law, Predictive):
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
    mean, rest = links.mean_and_rest("logit", posterior.best().central_predictor(built.designs))
    roots = np.sqrt(built.response.weights * mean * rest)[:, None]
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
    """Tell what a variable stands for, so that `a`, `A` and `C(a, contr.sum)` count as one."""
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


def _wald(estimates: np.ndarray, covariance: np.ndarray, places: np.ndarray) -> float:
    """Compute Wald's χ² for some places. It is NaN if one is held, and has no standard error."""
    errors = np.sqrt(np.diag(covariance)[places])
    if not errors.all():
        return np.nan
    z = estimates[places] / errors
    correlations = covariance[np.ix_(places, places)] / np.outer(errors, errors)
    try:
        return float(np.sum(np.linalg.solve(np.linalg.cholesky(correlations), z) ** 2))
    except np.linalg.LinAlgError:
        return np.nan


def wald_against(built: Built, posterior: Posterior, facts: Facts, smaller: Built) -> pd.Series:
    """Test whether the coefficients lie where a nested fractional fit holds them."""
    if nesting.lacking_random_term(built, smaller):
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
    offset = nesting.total_offset(smaller) - nesting.total_offset(built)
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
            "search has ended at a lesser peak, and there is no test. Simplify its random terms."
        )
    statistic = 2 * max(gain, 0.0)
    return pd.Series({"statistic": statistic, "df": df, "p": chdtrc(df, statistic)})
