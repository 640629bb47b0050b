"""Elementwise losses, to be reduced as you reduce optax's."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ..core import simplex
from ..core.arrays import floats
from ..core.checks import check_levels, checked_targets, level_index, precision_of
from . import _simplex
from ._fused import FusedCB


def cb_loss_with_logits(
    logits: ArrayLike, labels: ArrayLike, *, levels: int | None = None
) -> Array:
    """Return minus the CB's log likelihood, in place of `sigmoid_binary_cross_entropy`.

    Args:
        logits: any finite numbers. Half precision is computed in float32.
        labels: values in [0, 1], which broadcast with the logits.
        levels: how many even levels the labels lie on: 256 for 8-bit pixels. The loss is then
            minus the log probability of each label's level, and never negative.

    Returns:
        The loss of each element, in nats. Without `levels` it is often negative.

    Raises:
        ValueError: if labels that are not traced lie outside [0, 1], or off their levels.

    >>> print(f"{cb_loss_with_logits(-500.0, 0.0, levels=256):.4f}")
    0.1530
    """
    check_levels(levels)
    stored = jnp.asarray(labels)
    logits, labels = floats(jnp.asarray(logits), stored)
    labels = checked_targets(labels, "Labels must lie in [0, 1]", precision_of(stored))
    if levels is None:
        return -FusedCB(logits).log_prob(labels)
    index = level_index(labels, levels, precision_of(stored))
    return -FusedCB(logits).log_level(index, levels)


def cc_loss_with_logits(logits: ArrayLike, labels: ArrayLike) -> Array:
    """Return minus the continuous categorical's log density, for `softmax_cross_entropy`.

    Args:
        logits: of shape (…, parts). One of −∞ leaves its part out, whose proportion must then be 0.
        labels: proportions that add up to 1 along the last axis, and broadcast with the logits.

    Returns:
        The loss in nats, of shape (…). It is often negative.

    Raises:
        ValueError: if the parts differ in number, or untraced labels are no proportions.

    >>> print(f"{cc_loss_with_logits([0.0, 0.0, 0.0], [0.2, 0.8, 0.0]):.4f}")  # −log 2!
    -0.6931
    """
    stored = jnp.asarray(labels)
    logits, labels = floats(jnp.asarray(logits), stored)
    simplex.check_parts(logits, "Logits")
    simplex.check_parts(labels, "Labels", logits.shape[-1])
    simplex.check_proportions(labels, "Labels", stored)
    return -simplex.log_prob(logits, labels, _simplex.log_normalizer)
