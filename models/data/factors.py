"""The levels of a factor, and the matching of new rows to them."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data


def levels(column: pd.Series) -> pd.Index:
    """Return a column's levels, sorted or in a categorical's own order."""
    _, found = pd.factorize(column, sort=True)
    warn_of_lookalikes(found, column.name)
    return found


def warn_of_lookalikes(levels: Iterable[object], name: Hashable) -> None:
    """Warn of levels that a reader would take for one, such as North and north."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            as_read = unicodedata.normalize("NFD", level).casefold().strip()
            spellings[as_read].append(level)
    # Escapes show how two accents that look the same differ.
    alike = [" and ".join(map(ascii, found)) for found in spellings.values() if len(found) > 1]
    if alike:
        place = "The column of labels" if name is None else f"Column {name!r}"
        warn_of_data(
            f"{place} has levels that differ only in case, in outer spaces or in how an accent "
            f"is encoded: {'; '.join(alike[:5])}. They are kept apart. If they are one level, "
            "spell them alike."
        )


def places(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """Return each row's index among the levels, or −1. The label "7" matches the number 7."""
    known = pd.Index(levels.to_numpy(object))
    found = known.get_indexer(pd.Index(column.to_numpy(object)))
    if (found < 0).any():
        as_text = known.astype(str)
        if as_text.is_unique:
            by_text = as_text.get_indexer(pd.Index(column.astype(str)))
            found = np.where(found < 0, by_text, found)
    if (found < 0).any() and levels.dtype.kind == "f" and column.dtype.kind == "O":
        # A file has "7" where the fit's column, perhaps because of a missing value, had 7.0.
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        by_number = levels.get_indexer(pd.Index(numbers))
        found = np.where(found < 0, by_number, found)
    return found


def codes(column: pd.Series, levels: pd.Index, hint: str = "") -> np.ndarray:
    """Return each row's index among the levels, and refuse a row that has none."""
    found = places(column, levels)
    if (found < 0).any():
        raise unseen_levels(column.name, column[found < 0].unique(), levels, hint)
    return found


def unseen_levels(
    name: Hashable, new: Iterable[object], known: Iterable[object], hint: str
) -> ValueError:
    """Make the error for levels that a fit has not seen."""
    return ValueError(
        f"Column {name!r} has levels that the fit has not seen: {listing(new)}. "
        f"It knows {listing(known)}.{hint}"
    )
