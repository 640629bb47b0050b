"""The table of a fit's parameters."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...inference import arviz
from ...inference.arviz import InferenceData
from ..model.predictive import COEFFICIENTS
from .facts import Facts
from .intervals import interval_ends

_NOT_SHOWN = "group_effects", "gp_weights", COEFFICIENTS
_INTERVAL = [2, 3]
"""The places of its ends among a summary's columns, whose names hold the probability."""


def shown(idata: InferenceData) -> list[str]:
    """List the mean's coefficients, and then all others but the random effects themselves."""
    variables = map(str, idata.posterior.data_vars)
    names = (name for name in variables if not name.startswith(_NOT_SHOWN))
    return sorted(names, key=lambda name: (name != "coefficients", name))


def table(idata: InferenceData, facts: Facts, names: list[str], prob: float) -> pd.DataFrame:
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
            rows.loc[own, rows.columns[_INTERVAL]] = estimate + error * ndtri(interval_ends(prob))
    return rows


def summary(idata: InferenceData, facts: Facts, prob: float) -> pd.DataFrame:
    """Label the mean's coefficients by their terms. A parameter of such a name gets brackets."""
    rows = table(idata, facts, shown(idata), prob)
    terms = idata.posterior["term"].values.tolist()
    others = (f"({name})" if name in terms else name for name in rows.index[len(terms) :])
    return rows.set_axis([*terms, *others])


def aic(facts: Facts) -> float:
    return 2 * (facts["parameters"] - facts["log_likelihood"])
