"""Wald tests of terms, and likelihood-ratio tests, for fits by maximum likelihood."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...data.tables import column_name
from ...support.messages import warn_of_fit
from ..formula.encoding import Encoding
from ..formula.functions import LABELLING
from ..formula.tree import Call, Node
from ..model.specification import Built
from .facts import Facts
from .posterior import Posterior

_SEARCH_ERROR = 0.01
"""A log likelihood may fall short of its maximum by this, with no sign of another peak."""


def wald_tests(built: Built, posterior: Posterior, facts: Facts) -> pd.DataFrame:
    """Test each term, in the formula of the mean and then in the others."""
    rows = {}
    for of, term in posterior.model.fixed_terms.items():
        (estimates,) = posterior.best().sample[term.name]
        covariance = _covariance(posterior, facts, term.name)
        tests = _type_two(term.encoding, built.table, estimates, covariance)
        for label, test in tests.items():
            rows[f"{of}: {label}" if of else label] = test
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="term"), ["statistic", "df"])
    table = table.astype({"statistic": float, "df": int})
    return table.assign(p=chdtrc(table["df"], table["statistic"]))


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
    use = encoding.memory.uses.get(node)
    return node if use is None else column_name(table, use.column)


def _type_two(
    encoding: Encoding, table: pd.DataFrame, estimates: np.ndarray, covariance: np.ndarray
) -> dict[str, tuple[float, int]]:
    """Test each term beside all others, except the interactions that contain it.

    Its statistic is that of the term with those interactions, less that of the interactions
    alone. No choice of contrasts changes it.
    """
    of_column = [recipe.term for recipe in encoding.recipes]
    margins = {
        term: frozenset(_margin(node, encoding, table) for node in term.variables)
        for term in of_column
    }
    tests = {}
    for term, tested in margins.items():
        if not tested:  # the intercept
            continue
        own = np.array([other == term for other in of_column])
        higher = np.array([tested < margins[other] for other in of_column])
        both = _wald(estimates, covariance, own | higher)
        alone = _wald(estimates, covariance, higher)
        tests[term.text] = np.maximum(both - alone, 0.0), int(own.sum())
    return tests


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


def likelihood_ratio(larger: Facts, smaller: Facts) -> pd.Series:
    """Test the smaller of two nested fits against the larger."""
    gain = larger["log_likelihood"] - smaller["log_likelihood"]
    df = larger["parameters"] - smaller["parameters"]
    if df <= 0:
        raise ValueError("The two fits are of the same model, so there is nothing to test.")
    if gain < -_SEARCH_ERROR:
        warn_of_fit(
            f"The larger fit's log likelihood is {-gain:.3g} below the smaller one's, so its "
            "search has ended at a lesser peak. Do not trust this test."
        )
    statistic = 2 * max(gain, 0.0)
    return pd.Series({"statistic": statistic, "df": df, "p": chdtrc(df, statistic)})
