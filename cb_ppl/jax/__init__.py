"""Heads, and losses in optax's manner, for plain JAX. NumPyro is not needed."""

from .._extras import require

require("jax")

from .head import Head
from .losses import cb_loss_with_logits, cc_loss_with_logits

__all__ = ["Head", "cb_loss_with_logits", "cc_loss_with_logits"]
