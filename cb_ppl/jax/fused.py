"""The tuned float32 log density and log probability of a cell. Value and slope share their `exp`.

The forms below are right in value only. Their derivatives come from the rules, and so from the
core. (`custom_vjp` would refuse forward mode.)
"""

import jax
import jax.numpy as jnp
from jax import Array

from .. import core
from ..core import cells
from ..core.cells import Cell
from ..core.logits import reflect


def log_prob(logits: Array, x: Array) -> Array:
    if logits.dtype != jnp.float32:
        return core.log_prob(logits, x)
    return _value(*jnp.broadcast_arrays(logits, x))


def log_cell(logits: Array, cell: Cell) -> Array:
    """Score cells to the rounding of 1. The core also keeps the digits of a probability near 1."""
    if logits.dtype != jnp.float32:
        return cells.log_prob(logits, cell)
    below, width, above = (jnp.asarray(length, logits.dtype) for length in cell)
    gap = jnp.where(logits > 0, above, below)
    _, a = reflect(logits)
    return _cell_value(*jnp.broadcast_arrays(a, gap, width))


def _peak(a: Array) -> Array:
    """Give the density at its peak, a / (1 − e^−a)."""
    small = a < 0.1  # the series' next term, a⁴/720, is then below 1.4e-7
    return jnp.where(small, 1 + a * (1 / 2 + a / 12), a / jnp.where(small, 1, 1 - jnp.exp(-a)))


@jax.custom_jvp
def _distance(a: Array) -> Array:
    """Give the mean distance from the peak."""
    small = a < 0.6  # the series' next term, a⁷/1209600, is then below 2.4e-8
    decay = jnp.exp(-a)
    series = 1 / 2 - a * (1 / 12 - a * a * (1 / 720 - a * a * (1 / 30240)))
    closed = (1 - decay - a * decay) / jnp.where(small, 1, a * (1 - decay))
    return jnp.where(small, series, closed)


@jax.custom_jvp
def _value(logits: Array, x: Array) -> Array:
    return logits * (x - (logits > 0)) + jnp.log(_peak(jnp.abs(logits)))


@jax.custom_jvp
def _slope(logits: Array, x: Array) -> Array:
    distance = _distance(jnp.abs(logits))
    return jnp.where(logits > 0, (x - 1) + distance, x - distance)


@jax.custom_jvp
def _cell_value(a: Array, gap: Array, width: Array) -> Array:
    """Score a cell that lies `gap` from the peak."""
    value = jnp.log(width * _peak(a) / _peak(a * width)) - a * gap
    # On a CPU, XLA hands a sum and the arithmetic before it to a library, which needs each operand
    # as a whole array. `minimum` would go there too; a `where` keeps it all in one loop.
    return jnp.where(value > 0, 0, value)


_distance.defjvps(lambda tangent, _, a: -tangent * core.variance(a))
_value.defjvps(
    lambda tangent, _, logits, x: tangent * _slope(logits, x),
    lambda tangent, _, logits, x: tangent * logits,
)
_slope.defjvps(
    lambda tangent, _, logits, x: -tangent * core.variance(logits),
    lambda tangent, _, logits, x: tangent,
)
_cell_value.defjvps(
    lambda tangent, _, a, gap, h: tangent * (_distance(a) - gap - h * _distance(a * h)),
    lambda tangent, _, a, gap, h: -tangent * a,
    lambda tangent, _, a, gap, h: tangent * (1 / jnp.where(h > 0, h, 1) - a * _distance(a * h)),
)
