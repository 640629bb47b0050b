"""The distributions for Pyro."""

from .._extras import require

require("pyro")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .cbeta import CBeta, LogitCBeta
from .cobin import ContinuousBinomial, MixedContinuousBinomial
from .continuous_bernoulli import ContinuousBernoulli

__all__ = [
    "CBeta",
    "ContinuousBernoulli",
    "ContinuousBinomial",
    "LogitCBeta",
    "MixedContinuousBinomial",
]
