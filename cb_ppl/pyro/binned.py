"""`Binned` for Pyro."""

import torch  # noqa: F401  (for the example)

from ..torch import binned as plain
from .base import Distribution


class Binned(plain.Binned, Distribution):
    """The index of the cell that a value in [0, 1] falls in, for `pyro.sample`.

    It is `cb_ppl.torch.Binned`, with its arguments and methods, and Pyro's own.

    >>> Binned(torch.distributions.Beta(torch.ones(3), 2.0), 10).to_event(1).event_shape
    torch.Size([3])
    """
