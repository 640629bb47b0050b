"""The distributions that the paper's comparisons need, and that Pyro lacks."""

import math
from collections.abc import Callable

import torch
from pyro.distributions import Categorical, Normal, TorchDistribution, constraints
from torch import Tensor


class Unnormalised(TorchDistribution):
    """Scores with a kernel that lacks its constant, and draws from the proper distribution."""

    arg_constraints: dict[str, object] = {}
    support = constraints.unit_interval

    def __init__(self, proper: TorchDistribution, log_kernel: Callable[[Tensor], Tensor]) -> None:
        super().__init__(proper.batch_shape, validate_args=False)
        self.log_prob = log_kernel
        self.sample = proper.sample


class TruncatedNormal(TorchDistribution):
    """A normal cut to [0, 1], with its `loc` inside, so that its mass has no cancellation."""

    arg_constraints = {"loc": constraints.unit_interval, "scale": constraints.positive}
    support = constraints.unit_interval

    def __init__(self, loc: Tensor, scale: Tensor, validate_args: bool | None = None) -> None:
        self.loc = loc
        self.scale = scale
        # The normal's cdf is (1 + erf) / 2. These two have opposite signs.
        self._low = torch.erf(-loc / (scale * 2**0.5))
        self._high = torch.erf((1 - loc) / (scale * 2**0.5))
        super().__init__(loc.shape, validate_args=validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        log_mass = (self._high - self._low).log() - math.log(2)
        return Normal(self.loc, self.scale, self._validate_args).log_prob(value) - log_mass

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        u = torch.rand(self._extended_shape(sample_shape)).to(self.loc)
        deviation = 2**0.5 * torch.erfinv(torch.lerp(self._low, self._high, u))
        return (self.loc + self.scale * deviation).clamp(0, 1).detach()


class CategoricalLevels(TorchDistribution):
    """A categorical whose values are the levels k/(K − 1), and not their indices."""

    arg_constraints: dict[str, object] = {}
    support = constraints.unit_interval

    def __init__(self, logits: Tensor) -> None:
        self.indices = Categorical(logits=logits, validate_args=False)
        self.levels = torch.linspace(0, 1, logits.shape[-1]).to(logits)
        super().__init__(logits.shape[:-1], validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.indices.log_prob((value * (len(self.levels) - 1)).round().long())

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return self.levels[self.indices.sample(sample_shape)]

    @property
    def mean(self) -> Tensor:
        return self.indices.probs @ self.levels
