"""The continuous Bernoulli and its losses for plain PyTorch. Pyro is not needed."""

from .._extras import require

require("torch")

from . import kl as _kl  # noqa: F401  (registers the divergences)
from .continuous_bernoulli import ContinuousBernoulli
from .losses import CBWithLogitsLoss, cb_loss_with_logits, cc_loss_with_logits

__all__ = ["CBWithLogitsLoss", "ContinuousBernoulli", "cb_loss_with_logits", "cc_loss_with_logits"]
