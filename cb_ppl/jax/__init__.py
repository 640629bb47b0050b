"""Losses for plain JAX, in optax's manner. NumPyro is not needed."""

from .._extras import require

require("jax")

from .losses import cb_loss_with_logits, cc_loss_with_logits

__all__ = ["cb_loss_with_logits", "cc_loss_with_logits"]
