"""The distributions that the likelihoods use in Pyro: ours, and some that Pyro lacks."""

import math
from collections.abc import Callable

import torch
from pyro.distributions import Beta, Categorical, Normal, TorchDistribution, constraints
from torch import Tensor
from torch.nn.functional import logsigmoid

from cb_ppl.pyro import Binned as Binned
from cb_ppl.pyro import ContinuousBernoulli as ContinuousBernoulli
from cb_ppl.pyro import ContinuousBinomial as ContinuousBinomial
from cb_ppl.pyro import ZeroOneInflated as ZeroOneInflated
from cb_ppl.torch.fused import sinh_link as sinh_link


def log_softmax(x: Tensor) -> Tensor:
    return x.log_softmax(dim=0)


class LeadingMixture(TorchDistribution):
    """A mixture along the first batch axis. A short last axis would be several times slower."""

    arg_constraints: dict[str, object] = {}

    def __init__(self, log_weights: Tensor, components: TorchDistribution) -> None:
        self.log_weights, self.components = log_weights, components
        super().__init__(components.batch_shape[1:], validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        return self.components.support

    def log_prob(self, value: Tensor) -> Tensor:
        axis = -1 - len(self.batch_shape)
        value = value.reshape((1,) * (-1 - axis - value.ndim) + value.shape).unsqueeze(axis)
        joint = self.components.log_prob(value) + self.log_weights
        # The floor keeps exp clear of denormal numbers, which are slow and add nothing.
        top = joint.detach().amax(axis, keepdim=True)
        return (joint - top).clamp_min(-50).exp().sum(axis).log() + top.squeeze(axis)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        each = self.components.sample(sample_shape).movedim(len(sample_shape), -1)
        choice = Categorical(logits=self.log_weights.movedim(0, -1)).expand(self.batch_shape)
        return each.gather(-1, choice.sample(sample_shape)[..., None])[..., 0]


class DiscretisedLogistic(TorchDistribution):
    """The level nearest to a logistic number; the outer levels take the tails."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}

    def __init__(self, loc: Tensor, scale: Tensor, levels: int) -> None:
        self.loc, self.scale, self.top = loc, scale, levels - 1
        super().__init__(loc.shape)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.top)

    @property
    def mean(self) -> Tensor:
        """That of the number held to [0, top], before it is rounded."""
        above = (logsigmoid((end - self.loc) / self.scale) for end in (self.top, 0))
        return self.scale * torch.sub(*above)

    def log_prob(self, value: Tensor) -> Tensor:
        # σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a − b)), in which nothing cancels.
        rate = self.scale.reciprocal()
        has_above, has_below = (value < self.top).to(rate), (value > 0).to(rate)
        return (
            has_above * logsigmoid((value + 0.5 - self.loc) * rate)
            + has_below * logsigmoid((self.loc - value + 0.5) * rate)
            + has_above * has_below * (-torch.expm1(-rate)).log()
        )

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        u = torch.rand(self._extended_shape(sample_shape)).to(self.loc)
        return (self.loc + self.scale * u.logit()).round().clamp(0, self.top).detach()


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
        a, b = self.concentration1, self.concentration0
        return (a - 1) * value.log() + (b - 1) * (-value).log1p()

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self.log_kernel(value) + (a + b).lgamma() - a.lgamma() - b.lgamma()

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return Beta(self.concentration1, self.concentration0).sample(sample_shape)
