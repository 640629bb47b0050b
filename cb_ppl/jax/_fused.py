"""The CB's fast float32 log density and bin probability. Value and gradient share an `exp`.

The forms below are right in value only. Their derivatives come from the rules, and so from the
core. (`custom_vjp` would refuse forward mode.)
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ..core import cb
from ..core.arrays import floats, fold_constants
from ..core.base import Bin
from ..core.numerics import reflect


class FusedCB(cb.CB):
    """The core's CB, with the forms below for float32."""

    def log_prob(self, x: ArrayLike) -> Array:
        return log_prob(*floats(self.logits, x))

    def log_bin(self, bin: Bin) -> Array:
        return log_bin(self.logits, bin)

    def log_level(self, index: ArrayLike, count: int) -> Array:
        logits, index = floats(self.logits, index)
        with fold_constants(logits, index):
            bin = Bin.of_index(index, count)
        return log_bin(logits, bin)


@jax.jit
def log_prob(logits: Array, x: Array) -> Array:
    if logits.dtype != jnp.float32:
        return cb.log_prob(logits, x)
    return _value(*jnp.broadcast_arrays(logits, x))


@jax.jit
def log_bin(logits: Array, bin: Bin) -> Array:
    """This is right to the rounding of 1. The core also keeps the digits of a result near 1."""
    if logits.dtype != jnp.float32:
        return cb.log_bin(logits, bin)
    below, width, above = (jnp.asarray(length, logits.dtype) for length in bin)
    gap = jnp.where(logits > 0, above, below)
    _, a = reflect(logits)
    return _bin_value(*jnp.broadcast_arrays(a, gap, width))


def _peak(a: Array) -> Array:
    """Return the density at its peak, a / (1 − e^−a)."""
    small = a < 0.1  # the series' next term, a⁴/720, is then below 1.4e-7
    return jnp.where(small, 1 + a * (1 / 2 + a / 12), a / jnp.where(small, 1, 1 - jnp.exp(-a)))


@jax.custom_jvp
def _distance(a: Array) -> Array:
    """Return the mean distance from the peak."""
    small = a < 0.6  # the series' next term, a⁷/1209600, is then below 2.4e-8
    decay = jnp.exp(-a)
    series = 1 / 2 - a * (1 / 12 - a * a * (1 / 720 - a * a * (1 / 30240)))
    closed = (1 - decay - a * decay) / jnp.where(small, 1, a * (1 - decay))
    return jnp.where(small, series, closed)


@jax.custom_jvp
def _value(logits: Array, x: Array) -> Array:
    return logits * (x - (logits > 0)) + jnp.log(_peak(jnp.abs(logits)))


@jax.custom_jvp
def _gradient(logits: Array, x: Array) -> Array:
    distance = _distance(jnp.abs(logits))
    return jnp.where(logits > 0, (x - 1) + distance, x - distance)


@jax.custom_jvp
def _bin_value(a: Array, gap: Array, width: Array) -> Array:
    """Return the log probability of a bin that lies `gap` from the peak."""
    value = jnp.log(width * _peak(a) / _peak(a * width)) - a * gap
    # On a CPU, XLA hands a sum and the arithmetic before it to a library, which needs each operand
    # as a whole array. `minimum` would go there too; a `where` keeps it all in one loop.
    return jnp.where(value > 0, 0, value)


_distance.defjvps(lambda tangent, _, a: -tangent * cb.variance(a))
_value.defjvps(
    lambda tangent, _, logits, x: tangent * _gradient(logits, x),
    lambda tangent, _, logits, x: tangent * logits,
)
_gradient.defjvps(
    lambda tangent, _, logits, x: -tangent * cb.variance(logits),
    lambda tangent, _, logits, x: tangent,
)
_bin_value.defjvps(
    lambda tangent, _, a, gap, h: tangent * (_distance(a) - gap - h * _distance(a * h)),
    lambda tangent, _, a, gap, h: -tangent * a,
    lambda tangent, _, a, gap, h: tangent * (1 / jnp.where(h > 0, h, 1) - a * _distance(a * h)),
)
