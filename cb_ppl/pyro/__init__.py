"""The distributions for Pyro."""

from .._extras import require

require("pyro")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .binned import Binned
from .cbeta import CBeta, LogitCBeta
from .cobin import ContinuousBinomial, MixedContinuousBinomial
from .continuous_bernoulli import ContinuousBernoulli
from .head import Head
from .inflated import ZeroOneInflated
from .simplex import ContinuousCategorical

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
