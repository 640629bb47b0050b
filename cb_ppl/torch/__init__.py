"""Distributions, heads and losses for plain PyTorch. Pyro is not needed."""

from .._extras import require

require("torch")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .binned import Binned
from .cobin import ContinuousBinomial, MixedContinuousBinomial
from .continuous_bernoulli import ContinuousBernoulli
from .head import Head
from .inflated import ZeroOneInflated
from .losses import CBWithLogitsLoss, cb_loss_with_logits, cc_loss_with_logits

__all__ = [
    "Binned",
    "CBWithLogitsLoss",
    "ContinuousBernoulli",
    "ContinuousBinomial",
    "Head",
    "MixedContinuousBinomial",
    "ZeroOneInflated",
    "cb_loss_with_logits",
    "cc_loss_with_logits",
]
