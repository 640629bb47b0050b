"""The CB's mean fixes its variance. This compares that with the data's."""

import numpy as np

from cb_ppl import core

from ..support.messages import in_columns, warn_of_fit

_LEAST_FREEDOM = 10
"""With fewer degrees of freedom, the log of a variance is far from normal."""
_LEAST_FACTOR = 1.5
"""A smaller misfit changes an interval's width by under a quarter."""
_LEAST_ERRORS = 3.3
"""By chance, one column in a thousand is off by so many standard errors."""


def warn(
    logits: np.ndarray,
    counts: np.ndarray,
    squares: np.ndarray,
    columns: np.ndarray | None,
    advice: str,
) -> None:
    """Warn of columns whose variance is far from the fit's.

    The arrays are groups × columns: the fit, the values' number and their squared deviations.
    """
    variances = core.variance(logits)
    freedom = (counts - 1).clip(min=0).sum(axis=0)
    ratio = (squares / variances).sum(axis=0) / freedom.clip(min=1)
    # Under a CB, freedom × var(log ratio) rises from 0.8 for the flat one to 4 for a steep one.
    # This curve follows it between the two.
    flatness = (12 * variances * counts).sum(axis=0) / counts.sum(axis=0).clip(min=1)
    error = np.sqrt((4 - 3.2 * flatness) / freedom.clip(min=1))
    with np.errstate(divide="ignore"):  # a constant column is infinitely far
        misfit = np.abs(np.log(ratio))
    allowed = np.maximum(np.log(_LEAST_FACTOR), _LEAST_ERRORS * error)
    far = (freedom >= _LEAST_FREEDOM) & (misfit > allowed)
    if far.any():
        warn_of_fit(
            f"A continuous Bernoulli does not fit the spread{in_columns(far, columns)}: the "
            f"variance is {ratio[far][0]:.2g} times the model's, {advice}."
        )
