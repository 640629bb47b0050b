"""Whether stored draws still belong to the model that their formula gives."""

import numpy as np
import xarray as xr

from ...inference import arviz
from ..model.model import Model

TOLERANCE = 1e-6
"""Another machine's rounding passes, even through a spline; a changed term or level does not."""


def spaced_rows(rows: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, rows - 1, most).astype(int))


def has_labels_of(model: Model, posterior: xr.Dataset) -> bool:
    """Say whether the draws have the model's terms and levels, in its order."""
    return all(
        arviz.spelt(posterior[axis].values).equals(arviz.spelt(labels))
        for axis, labels in model.labels().items()
        if axis in posterior.coords
    )
