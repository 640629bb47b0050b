"""Warnings about a prior that decides the result, and about data that no CB fits."""

import numpy as np

from cb_ppl import core
from cb_ppl.core.cbeta import logit_moments

from ..inference import spread
from ..support.messages import in_columns, warn_of_fit
from .exact import Prior, posterior

_OFF_THE_ENDS = 1e-12
"""A mean of exactly 0 or 1 has an infinite logit."""


def warn_of_prior(prior: Prior, x: np.ndarray, columns: np.ndarray | None) -> None:
    """Compare the posterior with that of a prior a thousandth as strong."""
    mean, variance = logit_moments(posterior(prior, x))
    alpha, beta, nu = prior
    weak = alpha / 1000, beta / 1000, nu / 1000
    free_mean, free_variance = logit_moments(posterior(weak, x))
    is_moved = (mean - free_mean) ** 2 > free_variance
    pulled = np.atleast_1d(is_moved | (nu > len(x)))
    if pulled.any():
        first = pulled.argmax()
        warn_of_fit(
            f"The prior outweighs the data{in_columns(pulled, columns)}: the logit is "
            f"{np.ravel(mean)[first]:.4g} ± {np.ravel(variance)[first] ** 0.5:.2g} with it, and "
            f"{np.ravel(free_mean)[first]:.4g} with a prior a thousandth as strong."
        )


def warn_of_spread(x: np.ndarray, groups: np.ndarray, columns: np.ndarray | None) -> None:
    """Compare the variance within groups with that of a CB at each group's mean."""
    x = x.reshape(len(x), -1).astype(float)
    counts = np.bincount(groups)[:, None]
    totals, squares = np.zeros((2, len(counts), x.shape[1]))
    np.add.at(totals, groups, x)
    means = totals / counts
    np.add.at(squares, groups, (x - means[groups]) ** 2)
    advice = (
        "so the intervals are unreliable. Regression with the micobin family has a dispersion "
        "parameter"
    )
    logits = core.inverse_mean(means.clip(_OFF_THE_ENDS, 1 - _OFF_THE_ENDS))
    spread.warn(logits, counts, squares, columns, advice)
