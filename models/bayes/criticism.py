"""Warnings about a prior that decides the result, and about data that no CB fits."""

import numpy as np

from cb_ppl import core
from cb_ppl.core.cbeta import logit_moments

from ..messages import listing, warn_of_fit
from .exact import Prior, posterior


def _where(wrong: np.ndarray, columns: np.ndarray | None) -> str:
    return "" if columns is None else f" in the columns {listing(columns[wrong], 5)}"


def warn_of_prior(prior: Prior, x: np.ndarray, columns: np.ndarray | None) -> None:
    """Compare the posterior with that of a prior a thousandth as strong."""
    mean, variance = logit_moments(posterior(prior, x))
    weak = prior[0] / 1000, prior[1] / 1000, prior[2] / 1000
    free_mean, free_variance = logit_moments(posterior(weak, x))
    pulled = np.atleast_1d(((mean - free_mean) ** 2 > free_variance) | (prior[2] > len(x)))
    if pulled.any():
        first = pulled.argmax()
        warn_of_fit(
            f"The prior outweighs the data{_where(pulled, columns)}: the logit is "
            f"{np.ravel(mean)[first]:.4g} ± {np.ravel(variance)[first] ** 0.5:.2g} with it, and "
            f"{np.ravel(free_mean)[first]:.4g} with a prior a thousandth as strong."
        )


def warn_of_spread(x: np.ndarray, groups: np.ndarray, columns: np.ndarray | None) -> None:
    """The CB's mean fixes its variance. Compare that with the variance within groups."""
    x, counts = x.reshape(len(x), -1).astype(float), np.bincount(groups)
    if (freedom := len(x) - len(counts)) < 10:
        return
    totals = np.zeros((len(counts), x.shape[1]))
    np.add.at(totals, groups, x)
    means = totals / counts[:, None]
    logits = core.inverse_mean(means.clip(1e-12, 1 - 1e-12))
    ratio = ((x - means[groups]) ** 2 / core.variance(logits)[groups]).sum(axis=0) / freedom
    # Under a CB, freedom × var(log ratio) rises from 0.8 for the flat one to 4 for a steep one.
    # This curve follows it between the two.
    flatness = np.average(12 * core.variance(logits), axis=0, weights=counts)
    error = np.sqrt((4 - 3.2 * flatness) / freedom)
    far = np.abs(np.log(ratio + 1e-300)) > np.maximum(np.log(1.5), 3.3 * error)
    if far.any():
        warn_of_fit(
            f"A continuous Bernoulli does not fit the spread{_where(far, columns)}: the variance "
            f"is {ratio[far][0]:.2g} times the model's, so the intervals are unreliable. "
            "Regression with the micobin family has a dispersion parameter."
        )
