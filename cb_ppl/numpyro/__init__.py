"""The distributions for NumPyro."""

from .._extras import require

require("numpyro")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .cb import ContinuousBernoulli
from .cbeta import CBeta, LogitCBeta
from .cobin import ContinuousBinomial, MixedContinuousBinomial
from .head import Head
from .simplex import ContinuousCategorical
from .wrappers import Binned, ZeroOneInflated

__all__ = [
    "Binned",
    "CBeta",
    "ContinuousBernoulli",
    "ContinuousBinomial",
    "ContinuousCategorical",
    "Head",
    "LogitCBeta",
    "MixedContinuousBinomial",
    "ZeroOneInflated",
]
