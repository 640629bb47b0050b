"""Distributions that the comparisons need, and that Pyro lacks or computes slowly."""

import math
from collections.abc import Callable

import torch
from pyro.distributions import Beta, Normal, TorchDistribution, constraints
from torch import Tensor


class Unnormalised(TorchDistribution):
    """Scores with a kernel that lacks its constant, and draws from the proper distribution."""

    arg_constraints: dict[str, object] = {}
    support = constraints.unit_interval

    def __init__(self, proper: TorchDistribution, log_kernel: Callable[[Tensor], Tensor]) -> None:
        super().__init__(proper.batch_shape, validate_args=False)
        self.log_prob, self.sample = log_kernel, proper.sample


class TruncatedNormal(TorchDistribution):
    """A normal cut to [0, 1], with its `loc` inside, so that its mass has no cancellation."""

    arg_constraints = {"loc": constraints.unit_interval, "scale": constraints.positive}
    support = constraints.unit_interval

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = loc, scale
        self._low, self._high = (torch.erf((end - loc) / (scale * 2**0.5)) for end in (0, 1))
        super().__init__(loc.shape)

    def log_prob(self, value: Tensor) -> Tensor:
        log_mass = (self._high - self._low).log() - math.log(2)
        return Normal(self.loc, self.scale).log_prob(value) - log_mass

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        u = torch.rand(self._extended_shape(sample_shape)).to(self.loc)
        deviation = 2**0.5 * torch.erfinv(torch.lerp(self._low, self._high, u))
        return (self.loc + self.scale * deviation).clamp(0, 1).detach()


class DirectBeta(TorchDistribution):
    """The beta distribution without the detour through a Dirichlet, which doubles its cost."""

    arg_constraints = Beta.arg_constraints
    support = constraints.unit_interval

    def __init__(self, concentration1: Tensor, concentration0: Tensor) -> None:
        self.concentration1, self.concentration0 = concentration1, concentration0
        super().__init__(concentration1.shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    def log_kernel(self, value: Tensor) -> Tensor:
        return (self.concentration1 - 1) * value.log() + (self.concentration0 - 1) * (
            -value
        ).log1p()

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self.log_kernel(value) + (a + b).lgamma() - a.lgamma() - b.lgamma()

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return Beta(self.concentration1, self.concentration0).sample(sample_shape)
