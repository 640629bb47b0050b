"""Warnings about a fitted mixture."""

import numpy as np

from cb_ppl import core
from cb_ppl.core.irwin_hall import MAX_ORDER

from ..inference import spread
from ..messages import in_columns, listing, warn_of_data, warn_of_fit
from . import em
from .families.base import Family
from .rows import Rows


def warn_of_columns_without_values(data: Rows, columns: np.ndarray) -> None:
    if not data.has_missing:
        return
    counts = data.total(lambda x, weights: weights @ ~np.isnan(x))
    if not counts.all():
        warn_of_data(
            f"The columns {listing(columns[counts == 0])} have no value in any row that counts, so "
            "their means of about 0.5 say nothing of the data. Remove them."
        )


def warn_of_empty(rows: np.ndarray, least: float) -> None:
    if len(empty := np.flatnonzero(rows < least)):
        warn_of_fit(f"The components {listing(empty)} are empty: try fewer.")


def warn_of_cap(logits: np.ndarray, max_logit: float) -> None:
    if capped := np.count_nonzero(np.abs(logits) >= max_logit * (1 - 1e-9)):
        advice = ' For data with exact 0s or 1s, likelihood="cb-inflated" needs no cap.'
        warn_of_fit(
            f"{capped} of {logits.size} logits sit at the cap of {max_logit:g}, so scores depend "
            f"on it.{advice if max_logit > 20 else ''}"
        )


def warn_of_spread(family: Family, state: em.State, data: Rows, columns: np.ndarray) -> None:
    if family.has_spread:
        if (pressed := state.parameters["orders"] == MAX_ORDER).any():
            warn_of_fit(
                f"The order is at its limit of {MAX_ORDER}{in_columns(pressed, columns)}: the "
                "clusters are tighter than cobin can be, so BIC may choose too few or too many."
            )
        return
    cells, values, squares = data.total(em.Expectation(family, state, data.has_missing).deviations)
    logits = state.parameters["logits"]
    means = core.mean(logits)
    squares = (squares - 2 * means * values + cells * means**2).clip(min=0)
    advice = 'so clusters may be merged or split. likelihood="cobin" has a spread of its own'
    spread.warn(logits, cells, squares, columns, advice)
