"""The levels of a column of labels."""

import numpy as np
import pandas as pd

from ..messages import listing


def levels(column: pd.Series) -> pd.Index:
    """Sorted, or in a categorical's own order."""
    return pd.factorize(column, sort=True)[1]


def codes(column: pd.Series, levels: pd.Index, hint: str = "") -> np.ndarray:
    """Each row's place among the levels. The label "7" and the number 7 are one level."""
    known = pd.Index(levels.to_numpy(object))
    places = known.get_indexer(pd.Index(column.to_numpy(object)))
    if (places < 0).any() and (spelt := known.astype(str)).is_unique:
        places = np.where(places < 0, spelt.get_indexer(pd.Index(column.astype(str))), places)
    if (places < 0).any():
        raise ValueError(
            f"Column {column.name!r} has levels that the fit has not seen: "
            f"{listing(column[places < 0].unique())}. It knows {listing(levels)}.{hint}"
        )
    return places
