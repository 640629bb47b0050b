"""The ways in which a VAE reads a family's outputs otherwise than a `Head` does."""

import math
from dataclasses import dataclass

import numpy as np

from cb_ppl.core import cobin
from cb_ppl.core.arrays import Array, log_sigmoid
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.numerics import bounded
from cb_ppl.heads import CB, PACE, Beta, CBType, Cobin
from cb_ppl.survey import Moments

_LEAST = 1e-6
"""It keeps a scale or a shape positive where the softplus underflows."""
_LEAST_OUTPUT = -30.0
"""Here the softplus is lost in the rounding of `_LEAST`, but its slope is not yet 0."""


@dataclass(frozen=True)
class InkCB(CB):
    """`cb-mixture` is for drawings and writing, and starts so on any data."""

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        if not moments.zeros.any():  # the ends have masses of their own
            return super().mixture_start(moments, levels, count)
        return self.start_for_ink(moments, levels, count)


@dataclass(frozen=True)
class ColumnCobin(Cobin):
    """Cobin whose order is a weight for each column, and no output of the decoder.

    Its `start` still has two rows. The second is the start of those weights.
    """

    weights: Array | None = None
    """The orders' logarithms, over `PACE`. They are set only while a law is made."""

    size = 1

    def log_order(self, output: Array) -> Array:
        return PACE * output

    def output_for_order(self, log_order: np.ndarray) -> np.ndarray:
        return log_order / PACE

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        return cobin.Cobin(self.logits(outputs[0], cb_type), self.order(self.weights))


@dataclass(frozen=True)
class SoftplusBeta(Beta):
    """The beta under `link="identity"`: as in the paper, a softplus makes its shapes."""

    def shapes(self, outputs: Array) -> Array:
        return scale_or_shape(outputs)

    def outputs_for(self, shapes: np.ndarray) -> np.ndarray:
        return inverse_softplus(shapes)


def positive(output: Array) -> Array:
    """Make a positive number from a network's output, by a softplus."""
    return _LEAST - log_sigmoid(-output)


def scale_or_shape(output: Array) -> Array:
    """Make a likelihood's positive parameter, whose gradient leads back from any output."""
    return positive(bounded(output, _LEAST_OUTPUT, math.inf))


def inverse_softplus(y: np.ndarray) -> np.ndarray:
    """Compute log(e^y − 1), in a form that cannot overflow."""
    return y + np.log(-np.expm1(-y))
