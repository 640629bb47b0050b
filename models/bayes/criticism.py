"""Warnings about a prior that decides the result, and about data that no CB fits."""

import numpy as np

from cb_ppl import core
from cb_ppl.core.cbeta import logit_moments

from ..inference import spread
from ..support.messages import in_columns, warn_of_fit
from .exact import Prior, posterior


def warn_of_prior(prior: Prior, x: np.ndarray, columns: np.ndarray | None) -> None:
    """Compare the posterior with that of a prior a thousandth as strong."""
    mean, variance = logit_moments(posterior(prior, x))
    weak = prior[0] / 1000, prior[1] / 1000, prior[2] / 1000
    free_mean, free_variance = logit_moments(posterior(weak, x))
    pulled = np.atleast_1d(((mean - free_mean) ** 2 > free_variance) | (prior[2] > len(x)))
    if pulled.any():
        first = pulled.argmax()
        warn_of_fit(
            f"The prior outweighs the data{in_columns(pulled, columns)}: the logit is "
            f"{np.ravel(mean)[first]:.4g} ± {np.ravel(variance)[first] ** 0.5:.2g} with it, and "
            f"{np.ravel(free_mean)[first]:.4g} with a prior a thousandth as strong."
        )


def warn_of_spread(x: np.ndarray, groups: np.ndarray, columns: np.ndarray | None) -> None:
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
    spread.warn(core.inverse_mean(means.clip(1e-12, 1 - 1e-12)), counts, squares, columns, advice)
