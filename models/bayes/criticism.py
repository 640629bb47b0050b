"""Data that decides no posterior, and a prior that decides it."""

import numpy as np

from cb_ppl.core.cbeta import logit_moments

from ..support.messages import in_columns, warn_of_fit
from .dispersion import Summary
from .exact import posterior
from .hyperprior import FLAT, Prior


def check_ends(data: Summary, prior: Prior, columns: np.ndarray | None) -> None:
    """Refuse data that is all 0 or all 1, unless a prior of the user's holds its logit."""
    at_end = (data.means == 0) | (data.means == 1)
    if at_end.any() and prior == FLAT:
        raise ValueError(
            f"Every value is {data.means[at_end][0]:g}{in_columns(at_end, columns)}, so the logit "
            "is infinite, and only a prior can say how far from that the mean may be. Give "
            "prior=(0.01, 0.01, 0) or your own, with dispersion=1 (--prior, --dispersion)."
        )


def check_spread(has_spread: np.ndarray, columns: np.ndarray | None, where: str = "") -> None:
    """Refuse to estimate a dispersion from a single value, or from equal ones."""
    if not has_spread.all():
        raise ValueError(
            f"No two values differ{where}{in_columns(~has_spread, columns)}, so the dispersion "
            "cannot be estimated. Give it: dispersion=1 (--dispersion 1) is a CB's spread."
        )


def warn_of_prior(
    prior: Prior, data: Summary, dispersion: float | None, columns: np.ndarray | None
) -> None:
    """Compare the posterior with that of a prior a thousandth as strong."""
    counts = data.counts / (dispersion or data.dispersions)
    mean, _ = logit_moments(posterior(prior, data.means, counts))
    alpha, beta, nu = prior
    weak = alpha / 1000, beta / 1000, nu / 1000
    free_mean, free_variance = logit_moments(posterior(weak, data.means, counts))
    pulled = ((mean - free_mean) ** 2 > free_variance) | (nu > counts)
    if pulled.any():
        first = pulled.argmax()
        sd = free_variance[first] ** 0.5
        warn_of_fit(
            f"The prior outweighs the data{in_columns(pulled, columns)}: with one a thousandth as "
            f"strong, the logit would be {free_mean[first]:.4g} ± {sd:.2g}."
        )
