"""Distributions, heads and losses for plain PyTorch. Pyro is not needed."""

from .._extras import require

require("torch")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .cb import ContinuousBernoulli
from .cbeta import CBeta, LogitCBeta
from .cobin import ContinuousBinomial, MixedContinuousBinomial
from .head import Head
from .losses import CBWithLogitsLoss, cb_loss_with_logits, cc_loss_with_logits
from .simplex import ContinuousCategorical
from .wrappers import Binned, ZeroOneInflated

__all__ = [
    "Binned",
    "CBWithLogitsLoss",
    "CBeta",
    "ContinuousBernoulli",
    "ContinuousBinomial",
    "ContinuousCategorical",
    "Head",
    "LogitCBeta",
    "MixedContinuousBinomial",
    "ZeroOneInflated",
    "cb_loss_with_logits",
    "cc_loss_with_logits",
]
