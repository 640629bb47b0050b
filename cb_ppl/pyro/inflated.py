"""`ZeroOneInflated` for Pyro."""

import torch  # noqa: F401  (for the example)

from ..torch import inflated as plain
from .base import Distribution


class ZeroOneInflated(plain.ZeroOneInflated, Distribution):
    """Masses at exactly 0 and 1 beside any law on [0, 1], for `pyro.sample`.

    It is `cb_ppl.torch.ZeroOneInflated`, with its arguments and methods, and Pyro's own.

    >>> ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), 0.0).expand([3]).to_event(1).mean
    tensor([0.2500, 0.2500, 0.2500])
    """
