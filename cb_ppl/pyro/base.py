"""What our Pyro distributions add to the plain torch ones."""

from collections.abc import Sequence
from typing import Any

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from ..torch import base as plain


class Distribution(plain.Distribution, TorchDistribution):
    pass


class Tilted(plain.Tilted, TorchDistribution):
    pass


class Wrapper(Distribution):
    """A distribution around another. `expand` leaves that one small."""

    arg_constraints: dict[str, Any] = {}
    base_dist: Any

    def _example(self) -> Tensor:
        return _first_parameter(self.base_dist).new_zeros(())

    def _base_sample(self, sample_shape: Sequence[int]) -> Tensor:
        return self.base_dist.expand(self.batch_shape).sample(torch.Size(sample_shape))


def _first_parameter(law: Any) -> Tensor:
    """Any float tensor of a distribution, or of one inside it."""
    for value in vars(law).values():
        if isinstance(value, torch.distributions.Distribution):
            return _first_parameter(value)
        if isinstance(value, Tensor) and value.is_floating_point():
            return value
    return torch.zeros(())
