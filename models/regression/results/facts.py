"""What a fit knows beside its draws. It is stored as JSON, under these keys."""

from typing import TypedDict

from numpy.typing import ArrayLike

Estimates = dict[str, list[ArrayLike]]
"""For each reported name, a pair: its estimates, and their standard errors."""


class ModeFacts(TypedDict, total=False):
    """Laplace's method alone gives these, and the last three only where the fit is not Bayesian."""

    log_likelihood: float
    """The fractional family has none."""
    parameters: int
    """The number of parameters, without the random effects."""
    estimates: Estimates
    covariances: dict[str, list[list[float]]]
    """The covariance of each formula's coefficients. Format 1 did not store it."""
    leverage: list[float]
    """Each row's, for the fractional family."""


class Facts(ModeFacts):
    """Every fit has these."""

    seed: int
    dropped: int
    """The number of rows that were left out for a missing value."""
