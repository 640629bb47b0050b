"""Warnings about a fitted mixture."""

import numpy as np

from ..support.messages import listing, warn_of_data, warn_of_fit
from .survey import Census

_ROUNDING = 1e-9
"""A mean of draws that are all at the cap may miss it by this share."""


def warn_of_columns_without_values(census: Census, columns: np.ndarray) -> None:
    counts = census.counts.sum(axis=0)
    if not counts.all():
        warn_of_data(
            f"The columns {listing(columns[counts == 0])} have no value in any row that counts, so "
            "their means of about 0.5 say nothing of the data. Remove them."
        )


def warn_of_empty(rows: np.ndarray) -> None:
    """Warn of components whose number of rows rounds to 0."""
    empty = np.flatnonzero(rows < 0.5)
    if len(empty):
        warn_of_fit(f"The components {listing(empty)} are empty: try fewer.")


def warn_of_cap(logits: np.ndarray, max_logit: np.ndarray) -> None:
    capped = np.abs(logits) >= max_logit * (1 - _ROUNDING)
    if capped.any():
        warn_of_fit(
            f"{capped.sum()} of {logits.size} logits sit at the cap of "
            f"{np.abs(logits[capped]).min():g}, so scores depend on it."
        )
