"""Warnings about a fitted mixture."""

from functools import partial

import numpy as np

from ..support.messages import listing, warn_of_data, warn_of_fit
from . import em
from .families.base import Family, Terms, Total
from .rows import Rows

_ROUNDING = 1e-9
"""A mean of draws that are all at the cap may miss it by this share."""
_CHOSEN_CAP = 20
"""A cap below this, such as the paper's 9.21, is meant to be reached, and needs no advice."""


def warn_of_columns_without_values(data: Rows, columns: np.ndarray) -> None:
    if not data.has_missing:
        return
    counts = data.total(lambda x, weights: weights @ ~np.isnan(x))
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


def warn_of_cap(logits: np.ndarray, max_logit: float, advice: str) -> None:
    capped = np.count_nonzero(np.abs(logits) >= max_logit * (1 - _ROUNDING))
    if capped:
        warn_of_fit(
            f"{capped} of {logits.size} logits sit at the cap of {max_logit:g}, so scores depend "
            f"on it.{advice if max_logit > _CHOSEN_CAP else ''}"
        )


def warn_of_misfit(
    family: Family, state: em.State, data: Rows, summary: Total, columns: np.ndarray
) -> None:
    """Give the family's own warnings. The data is read again only if it asks for sums."""

    def sums(terms: Terms) -> np.ndarray:
        step = em.Expectation(family, state, data.has_missing)
        return data.total(partial(step.sums, terms))

    family.criticise(state.parameters, summary, sums, columns)
