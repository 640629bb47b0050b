"""Choosing the number of components."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from ..support.messages import as_trials, progress_bar
from .estimator import CBMixture


def choose_components(mixture: CBMixture, x: Any, counts: range) -> pd.Series:
    """Give the BIC of a fit by EM for each count; the lowest is the best."""
    if counts[-1] > len(x):
        raise ValueError(f"There are more components ({counts[-1]}) than rows ({len(x)}).")
    # Too many components are tried on purpose. The chosen fit gives its own warnings.
    with as_trials():
        bic = {
            count: clone(mixture).set_params(n_components=count, method="em").fit(x).bic(x)
            for count in progress_bar(counts, "components")
        }
    return pd.Series(bic, name="bic").rename_axis("components")
