"""The table of a fit's parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...inference import arviz
from .intervals import interval_ends

_EACH_LEVELS = "group_effects", "gp_weights"
_INTERVAL = [2, 3]
"""The places of its ends among a summary's columns, whose names hold the probability."""


def shown(idata: Any) -> list[str]:
    """The mean's coefficients, and then all others but the random effects themselves."""
    names = (name for name in idata.posterior.data_vars if not name.startswith(_EACH_LEVELS))
    return sorted(names, key=lambda name: (name != "coefficients", name))


def table(idata: Any, facts: Mapping[str, Any], names: list[str], prob: float) -> pd.DataFrame:
    """By maximum likelihood, `mean` and `sd` are the estimate and its standard error."""
    rows = arviz.summary(idata, names, prob)
    for name, pair in facts.get("estimates", {}).items():
        if (own := rows.index.str.partition("[").get_level_values(0) == name).any():
            rows.loc[own, ["mean", "sd"]] = np.reshape(pair, (2, -1)).T
            if name.endswith("coefficients"):  # exact, so that the interval agrees with the p value
                estimate, error = np.reshape(pair, (2, -1, 1))
                rows.iloc[own, _INTERVAL] = estimate + error * ndtri(interval_ends(prob))
    return rows


def summary(idata: Any, facts: Mapping[str, Any], prob: float) -> pd.DataFrame:
    """The mean's coefficients go by their terms' names, so another of that name gets brackets."""
    rows = table(idata, facts, shown(idata), prob)
    terms = idata.posterior["term"].values.tolist()
    others = (f"({name})" if name in terms else name for name in rows.index[len(terms) :])
    return rows.set_axis([*terms, *others])


def aic(facts: Mapping[str, Any]) -> float:
    return 2 * (facts["parameters"] - facts["log_likelihood"])
