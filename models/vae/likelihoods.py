"""The decoder's distributions. A new one is a subclass of `Likelihood`, named in `LIKELIHOODS`."""

from dataclasses import dataclass

import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.core import inverse_mean
from cb_ppl.pyro import ContinuousBernoulli

from .densities import DirectBeta, TruncatedNormal, Unnormalised
from .links import clipped, to_logits
from .networks import positive


@dataclass
class Likelihood:
    """From the decoder's output, of shape (items, outputs × values), to a distribution."""

    link: str = "sinh"
    max_logit: float | None = None
    levels: int = 256
    colour: bool = False

    outputs = 1
    discrete = False

    def distribution(self, output: Tensor) -> TorchDistribution:
        """The normalised distribution, by which the model is scored."""
        raise NotImplementedError

    def objective(self, output: Tensor) -> TorchDistribution:
        """What training scores the data with."""
        return self.distribution(output)

    def parameter(self, output: Tensor) -> Tensor:
        """What the paper shows as the decoder's image: λ, or the mean."""
        return self.mean(output)

    def mean(self, output: Tensor) -> Tensor:
        return self.distribution(output).mean

    def sample(self, output: Tensor) -> Tensor:
        return self.distribution(output).sample()

    def seen(self, x: Tensor) -> Tensor:
        """The data as the encoder may see it."""
        return x

    def observed(self, x: Tensor) -> Tensor:
        """The value that the distribution scores for data x in [0, 1]."""
        return self.seen(x)

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        """An output that suits data with these moments."""
        return mean.new_zeros(self.outputs * len(mean))


def _inverse_softplus(y: Tensor) -> Tensor:
    return y + torch.log(-torch.expm1(-y))


class CB(Likelihood):
    def logits(self, output: Tensor) -> Tensor:
        return to_logits(output, self.link, self.max_logit)

    def _clipped(self, logits: Tensor) -> Tensor:
        return clipped(logits, self.max_logit)

    def _start(self, logits: Tensor) -> Tensor:
        # A logit that starts past the clip would never get a gradient.
        return logits if self.max_logit is None else self._clipped(logits / 0.9) * 0.9

    def distribution(self, output: Tensor) -> TorchDistribution:
        return ContinuousBernoulli(logits=self.logits(output))

    def parameter(self, output: Tensor) -> Tensor:
        return self.logits(output).sigmoid()

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        logits = self._start(inverse_mean(mean))
        return torch.asinh(logits / 2) if self.link == "sinh" else logits


class TorchCB(CB):
    """torch's class, which is no density past |η| = 15.9. It is here for comparison."""

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.ContinuousBernoulli(logits=self.logits(output))


class Bernoulli(CB):
    """The common error: trained without C(λ), and scored as the CB with the same λ."""

    def logits(self, output: Tensor) -> Tensor:
        return self._clipped(output)

    def objective(self, output: Tensor) -> TorchDistribution:
        logits = self._clipped(output)

        def log_kernel(x: Tensor) -> Tensor:
            return -binary_cross_entropy_with_logits(logits, x.expand_as(logits), reduction="none")

        return Unnormalised(ContinuousBernoulli(logits=logits), log_kernel)

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        return self._start(mean.logit())


class CorrectedBernoulli(Bernoulli):
    """Trained as `Bernoulli`, and scored as the CB whose mean is that λ."""

    def logits(self, output: Tensor) -> Tensor:
        # The bound only keeps 1 / λ finite in float32.
        logits = self._clipped(output).clamp(-80, 80)
        return self._clipped(inverse_mean(logits.sigmoid(), (-logits).sigmoid()))


class Binarised(Bernoulli):
    discrete = True

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Bernoulli(logits=self.logits(output))

    objective = distribution

    def seen(self, x: Tensor) -> Tensor:
        return (x >= 0.5).to(x.dtype)


class Categorical(Likelihood):
    """One class for each of the data's levels: 256 for 8-bit images."""

    discrete = True

    @property
    def outputs(self) -> int:  # type: ignore[override]
        if not 2 <= self.levels <= 256:
            raise ValueError("The categorical likelihood needs data with 2 to 256 levels.")
        return self.levels

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Categorical(logits=output.unflatten(-1, (self.levels, -1)).mT)

    def observed(self, x: Tensor) -> Tensor:
        return (x * (self.levels - 1)).round().long()

    def mean(self, output: Tensor) -> Tensor:
        return self.distribution(output).probs @ torch.linspace(0, 1, self.levels).to(output)

    def sample(self, output: Tensor) -> Tensor:
        return self.distribution(output).sample() / (self.levels - 1)


class Gaussian(Likelihood):
    """A learned scale for each value. As in the paper, colour images get a sigmoid on the mean."""

    outputs = 2

    @property
    def _squashed(self) -> bool:
        return self.colour

    def _loc_scale(self, output: Tensor) -> tuple[Tensor, Tensor]:
        loc, scale = output.chunk(2, dim=-1)
        return loc.sigmoid() if self._squashed else loc, positive(scale)

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Normal(*self._loc_scale(output))

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        loc = mean.logit() if self._squashed else mean
        return torch.cat([loc, _inverse_softplus(variance.sqrt() + 0.05)])


class UnnormalisedGaussian(Gaussian):
    def objective(self, output: Tensor) -> TorchDistribution:
        normal = self.distribution(output)
        return Unnormalised(normal, lambda x: -0.5 * ((x - normal.loc) / normal.scale) ** 2)


class TruncatedGaussian(Gaussian):
    _squashed = True

    def distribution(self, output: Tensor) -> TorchDistribution:
        return TruncatedNormal(*self._loc_scale(output))

    def mean(self, output: Tensor) -> Tensor:
        return self._loc_scale(output)[0]  # the mode stands in for it in pictures


class FixedGaussian(Likelihood):
    """A scale of 0.1 for every value, which makes the loss a squared error."""

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Normal(output, 0.1)

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        return mean


class Beta(Likelihood):
    """With the sinh link, whose tails are exponential, the shapes are exp(output)."""

    outputs = 2

    def distribution(self, output: Tensor) -> TorchDistribution:
        shapes = output.clamp(-12, 12).exp() if self.link == "sinh" else positive(output)
        return DirectBeta(*shapes.chunk(2, dim=-1))

    def bias(self, mean: Tensor, variance: Tensor) -> Tensor:
        precision = (mean * (1 - mean) / (variance + 1e-5) - 1).clamp(min=1)
        shapes = torch.cat([mean * precision, (1 - mean) * precision]).clamp(min=0.2)
        return shapes.log() if self.link == "sinh" else _inverse_softplus(shapes)


class UnnormalisedBeta(Beta):
    def objective(self, output: Tensor) -> TorchDistribution:
        beta = self.distribution(output)
        return Unnormalised(beta, beta.log_kernel)


LIKELIHOODS: dict[str, type[Likelihood]] = {
    "cb": CB,
    "bernoulli": Bernoulli,
    "bernoulli-corrected": CorrectedBernoulli,
    "bernoulli-binarised": Binarised,
    "gaussian": Gaussian,
    "gaussian-unnormalised": UnnormalisedGaussian,
    "gaussian-fixed": FixedGaussian,
    "gaussian-truncated": TruncatedGaussian,
    "beta": Beta,
    "beta-unnormalised": UnnormalisedBeta,
    "categorical": Categorical,
    "torch-cb": TorchCB,
}
