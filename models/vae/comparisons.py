"""The likelihoods that the paper compares the CB with. They work in Pyro only."""

import math
from collections.abc import Callable

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.core import inverse_mean
from cb_ppl.core.numerics import logit, sigmoid
from cb_ppl.heads import CB, Beta
from cb_ppl.pyro import ContinuousBernoulli
from cb_ppl.survey import Moments

from ..support.choices import VAE_HEADS, HeadOptions
from ..support.isolation import validate_args
from .likelihoods import Likelihood, inverse_softplus, scale_or_shape
from .settings import is_colour

_FINITE_LOGIT = 80
"""Up to this, 1 / λ is finite in float32, whose largest number is e^88.7."""
_MAX_CLASSES = 256
"""Each class is an output for each value, so 16-bit data would need a layer beyond any memory."""
_INITIAL_MARGIN = 0.05
"""A Gaussian's scale starts this far above the data's, which is 0 for a constant pixel."""


class _Comparison(Likelihood):
    """A likelihood that behaves as the plain CB, except where it overrides it."""

    @property
    def options(self) -> HeadOptions:
        return VAE_HEADS["cb"]

    def parameter(self, output: Tensor) -> Tensor:
        return self.mean(output)

    def sample_at(self, output: Tensor, items: np.ndarray, columns: np.ndarray) -> Tensor:
        return self.distribution(output).sample()[..., items, columns]


class _OneLogit(_Comparison):
    """The decoder gives one logit for each value, and the pictures show its λ."""

    @property
    def family(self) -> CB:
        return CB(self.settings.link, self.settings.max_logit)

    def parameter(self, output: Tensor) -> Tensor:
        return sigmoid(self.logits(output))


class TorchCB(_OneLogit):
    """torch's own class, which is not normalised beyond |η| = 15.9."""

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.ContinuousBernoulli(logits=self.logits(output), validate_args=validate_args())


class Bernoulli(_OneLogit):
    """The common error: trained without C(λ), and scored as the CB with the same λ."""

    @property
    def meanings(self) -> list[str]:
        return ["logit of the mean"]

    def logits(self, output: Tensor) -> Tensor:
        return self.family.capped(output)

    def distribution(self, output: Tensor) -> TorchDistribution:
        return ContinuousBernoulli(logits=self.logits(output), validate_args=validate_args())

    def objective(self, output: Tensor) -> TorchDistribution:
        logits = self.family.capped(output)

        def log_kernel(x: Tensor) -> Tensor:
            return -binary_cross_entropy_with_logits(logits, x.expand_as(logits), reduction="none")

        return Unnormalised(
            ContinuousBernoulli(logits=logits, validate_args=validate_args()), log_kernel
        )

    def bias(self, moments: Moments) -> np.ndarray:
        return self.family.inside_cap(logit(moments.mean))


class CorrectedBernoulli(Bernoulli):
    """Trained as `Bernoulli`, and scored as the CB whose mean is that λ."""

    def logits(self, output: Tensor) -> Tensor:
        of_mean = self.family.capped(output).clamp(-_FINITE_LOGIT, _FINITE_LOGIT)
        corrected = inverse_mean(of_mean.sigmoid(), (-of_mean).sigmoid())
        return self.family.capped(corrected)


class Binarised(Bernoulli):
    """A proper Bernoulli, on data that is cut at 1/2."""

    @property
    def discrete(self) -> bool:
        return True

    @property
    def scored_data(self) -> str:
        return "binarised"

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Bernoulli(logits=self.logits(output), validate_args=validate_args())

    objective = distribution

    def observed(self, x: Tensor) -> Tensor:
        return (x >= 0.5).to(x.dtype)


class Categorical(_Comparison):
    """One class for each of the data's levels: 256 for 8-bit images."""

    @property
    def options(self) -> HeadOptions:
        return VAE_HEADS["cb-binned"]

    @property
    def meanings(self) -> list[str]:
        return [f"logit of level {level} of {self.levels}" for level in range(self.levels)]

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {}

    @property
    def outputs(self) -> int:
        if self.levels > _MAX_CLASSES:
            raise ValueError(
                f"The categorical likelihood needs data with 2 to {_MAX_CLASSES} levels."
            )
        return self.levels

    def distribution(self, output: Tensor) -> TorchDistribution:
        by_level = output.unflatten(-1, (self.levels, -1))
        return CategoricalLevels(by_level.mT)

    def bias(self, moments: Moments) -> np.ndarray:
        return np.zeros(self.levels * len(moments.mean))


class Gaussian(_Comparison):
    """A learned scale for each value. As in the paper, colour images get a sigmoid on the mean."""

    @property
    def outputs(self) -> int:
        return 2

    @property
    def _squashed(self) -> bool:
        return is_colour(self.shape)

    @property
    def meanings(self) -> list[str]:
        return ["logit of the mean" if self._squashed else "mean", "scale, through a softplus"]

    def _loc_scale(self, output: Tensor) -> tuple[Tensor, Tensor]:
        loc, scale = output.chunk(2, dim=-1)
        if self._squashed:
            loc = loc.sigmoid()
        return loc, scale_or_shape(scale)

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Normal(*self._loc_scale(output), validate_args=validate_args())

    def bias(self, moments: Moments) -> np.ndarray:
        loc = logit(moments.mean) if self._squashed else moments.mean
        scale = np.sqrt(moments.variance) + _INITIAL_MARGIN
        return np.concatenate([loc, inverse_softplus(scale)])


class UnnormalisedGaussian(Gaussian):
    """Trained without the log of the scale, and scored with it."""

    def objective(self, output: Tensor) -> TorchDistribution:
        normal = self.distribution(output)
        return Unnormalised(normal, lambda x: -0.5 * ((x - normal.loc) / normal.scale) ** 2)


class TruncatedGaussian(Gaussian):
    """A Gaussian that is cut to [0, 1], with its mode inside."""

    _squashed = True

    def distribution(self, output: Tensor) -> TorchDistribution:
        return TruncatedNormal(*self._loc_scale(output), validate_args=validate_args())

    def mean(self, output: Tensor) -> Tensor:
        return self._loc_scale(output)[0]  # the mode stands in for it in pictures


class FixedGaussian(_Comparison):
    """A scale of 0.1 for every value, which makes the loss a squared error."""

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Normal(output, 0.1, validate_args=validate_args())

    @property
    def meanings(self) -> list[str]:
        return ["mean"]

    def bias(self, moments: Moments) -> np.ndarray:
        return moments.mean


class UnnormalisedBeta(Likelihood):
    """Trained without the beta function, and scored with it."""

    @property
    def options(self) -> HeadOptions:
        return VAE_HEADS["beta"]

    def objective(self, output: Tensor) -> TorchDistribution:
        family = self.design.family
        assert isinstance(family, Beta)
        a, b = family.shapes(self.by_value(output).movedim(-1, 0))

        def log_kernel(x: Tensor) -> Tensor:
            return (a - 1) * x.log() + (b - 1) * (-x).log1p()

        return Unnormalised(self.distribution(output), log_kernel)


COMPARISONS: dict[str, type[Likelihood]] = {
    "bernoulli": Bernoulli,
    "bernoulli-corrected": CorrectedBernoulli,
    "bernoulli-binarised": Binarised,
    "gaussian": Gaussian,
    "gaussian-unnormalised": UnnormalisedGaussian,
    "gaussian-fixed": FixedGaussian,
    "gaussian-truncated": TruncatedGaussian,
    "beta-unnormalised": UnnormalisedBeta,
    "categorical": Categorical,
    "torch-cb": TorchCB,
}


class Unnormalised(TorchDistribution):
    """Its `log_prob` lacks the normalising constant. Draws come from the proper distribution."""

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
        return dist.Normal(self.loc, self.scale, self._validate_args).log_prob(value) - log_mass

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        u = torch.rand(self._extended_shape(sample_shape)).to(self.loc)
        deviation = 2**0.5 * torch.erfinv(torch.lerp(self._low, self._high, u))
        return (self.loc + self.scale * deviation).clamp(0, 1).detach()


class CategoricalLevels(TorchDistribution):
    """A categorical whose values are the levels k/(K − 1), and not their indices."""

    arg_constraints: dict[str, object] = {}
    support = constraints.unit_interval

    def __init__(self, logits: Tensor) -> None:
        self.indices = dist.Categorical(logits=logits, validate_args=False)
        self.levels = torch.linspace(0, 1, logits.shape[-1]).to(logits)
        super().__init__(logits.shape[:-1], validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.indices.log_prob((value * (len(self.levels) - 1)).round().long())

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return self.levels[self.indices.sample(sample_shape)]

    @property
    def mean(self) -> Tensor:
        return self.indices.probs @ self.levels
