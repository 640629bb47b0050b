"""The continuous Bernoulli for Pyro."""

import torch  # noqa: F401  (for the example)

from ..torch import continuous_bernoulli as plain
from .base import Distribution


class Rescaled(plain.Rescaled, Distribution):
    """What `ContinuousBernoulli.rescaled` returns."""


class ContinuousBernoulli(plain.ContinuousBernoulli, Distribution):
    """The distribution on [0, 1] with density C(λ) λˣ (1 − λ)¹⁻ˣ, for `pyro.sample`.

    It is `cb_ppl.torch.ContinuousBernoulli`, with its arguments and methods, and Pyro's own.

    >>> ContinuousBernoulli(logits=torch.zeros(3)).to_event(1).event_shape
    torch.Size([3])
    """

    _rescaled = Rescaled
