"""The ways in which a VAE, and so its stored runs, read a family otherwise than a `Head`."""

import math
from dataclasses import dataclass

import numpy as np

from cb_ppl.core.arrays import Array, log_sigmoid
from cb_ppl.core.numerics import bounded
from cb_ppl.heads import CB, PACE, Beta, Cobin, Family, Logistic
from cb_ppl.survey import Moments

from ..settings import ModelSettings

_LEAST = 1e-6
"""It keeps a scale or a shape positive where the softplus underflows."""
_LEAST_OUTPUT = -30.0
"""Here the softplus is lost in the rounding of `_LEAST`, but its slope is not yet 0."""


def family_for(name: str, settings: ModelSettings) -> Family:
    if name == "logistic":
        return Logistic(settings.least_log_scale)
    if name == "beta":
        return Beta() if settings.link == "sinh" else SoftplusBeta()
    kind = {"cb": InkCB, "cobin": Cobin, "column cobin": ColumnCobin}[name]
    return kind(settings.link, settings.max_logit)


@dataclass(frozen=True)
class InkCB(CB):
    """`cb-mixture` is for drawings and writing, and starts so on any data."""

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        if not moments.zeros.any():  # the ends have masses of their own
            return super().mixture_start(moments, levels, count)
        return self.start_for_ink(moments, levels, count)


@dataclass(frozen=True)
class ColumnCobin(Cobin):
    """Cobin whose second output is a weight for each column: the log order over `PACE`."""

    def log_order(self, output: Array) -> Array:
        return PACE * output

    def output_for_order(self, log_order: np.ndarray) -> np.ndarray:
        return log_order / PACE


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
