"""Cobin and micobin for Pyro."""

from ..torch import cobin as plain
from .base import Distribution


class ContinuousBinomial(plain.ContinuousBinomial, Distribution):
    """Cobin, the mean of several continuous Bernoulli draws, for `pyro.sample`.

    It is `cb_ppl.torch.ContinuousBinomial`, with its arguments and methods, and Pyro's own.

    >>> ContinuousBinomial(4, logits=[0.0, 1.0]).to_event(1).event_shape
    torch.Size([2])
    """


class MixedContinuousBinomial(plain.MixedContinuousBinomial, Distribution):
    """Micobin, which is cobin with an order drawn for each value, for `pyro.sample`.

    It is `cb_ppl.torch.MixedContinuousBinomial`, with its arguments and methods, and Pyro's own.

    >>> MixedContinuousBinomial(0.5, logits=[0.0, 1.0]).to_event(1).event_shape
    torch.Size([2])
    """
