"""The CB's mean fixes its variance. This compares that with the data's."""

import numpy as np

from cb_ppl import core

from ..support.messages import in_columns, warn_of_fit


def warn(
    logits: np.ndarray,
    counts: np.ndarray,
    squares: np.ndarray,
    columns: np.ndarray | None,
    advice: str,
) -> None:
    """The arrays are groups × columns: the fit, the values' number and their squared deviations."""
    variances = core.variance(logits)
    freedom = (counts - 1).clip(min=0).sum(axis=0)
    ratio = (squares / variances).sum(axis=0) / freedom.clip(min=1)
    # Under a CB, freedom × var(log ratio) rises from 0.8 for the flat one to 4 for a steep one.
    # This curve follows it between the two.
    flatness = (12 * variances * counts).sum(axis=0) / counts.sum(axis=0).clip(min=1)
    error = np.sqrt((4 - 3.2 * flatness) / freedom.clip(min=1))
    far = (freedom >= 10) & (np.abs(np.log(ratio + 1e-300)) > np.maximum(np.log(1.5), 3.3 * error))
    if far.any():
        warn_of_fit(
            f"A continuous Bernoulli does not fit the spread{in_columns(far, columns)}: the "
            f"variance is {ratio[far][0]:.2g} times the model's, {advice}."
        )
