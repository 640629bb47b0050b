"""The likelihoods to compare ours with: the paper's, and the discretised logistic. Pyro only."""

import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.core import inverse_mean
from cb_ppl.pyro import ContinuousBernoulli

from .cb_family import CB
from .likelihood import Likelihood, Moments
from .networks import positive
from .pyro_laws import DirectBeta, DiscretisedLogistic, TruncatedNormal, Unnormalised


def _inverse_softplus(y: Tensor) -> Tensor:
    return y + torch.log(-torch.expm1(-y))


class Logistic(Likelihood):
    """Outputs: the location and the log scale, for data in [0, 1]."""

    needs_levels = True

    @property
    def outputs(self) -> int:
        return 2

    def distribution(self, output: Tensor) -> TorchDistribution:
        (loc, log_scale), top = self.split(output), self.levels - 1
        return DiscretisedLogistic(top * loc, top * log_scale.clamp(-9, 5).exp(), self.levels)

    def bias(self, moments: Moments) -> Tensor:
        """Where most values are 0, the location starts as far below 0 as gives that share."""
        scale = 0.55 * moments.variance.sqrt() + 0.05
        loc = torch.where(moments.zeros > 0.5, -scale * moments.zeros.logit(), moments.mean)
        return torch.cat([loc, scale.log()])


class TorchCB(CB):
    """torch's class, which is no density past |η| = 15.9. It is here for comparison."""

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.ContinuousBernoulli(logits=self.logits(output))


class Bernoulli(CB):
    """The common error: trained without C(λ), and scored as the CB with the same λ."""

    def logits(self, output: Tensor) -> Tensor:
        return self.clipped(output)

    def objective(self, output: Tensor) -> TorchDistribution:
        logits = self.clipped(output)

        def log_kernel(x: Tensor) -> Tensor:
            return -binary_cross_entropy_with_logits(logits, x.expand_as(logits), reduction="none")

        return Unnormalised(ContinuousBernoulli(logits=logits), log_kernel)

    def bias(self, moments: Moments) -> Tensor:
        return self.inside_cap(moments.mean.logit())


class CorrectedBernoulli(Bernoulli):
    """Trained as `Bernoulli`, and scored as the CB whose mean is that λ."""

    def logits(self, output: Tensor) -> Tensor:
        # The bound only keeps 1 / λ finite in float32.
        logits = self.clipped(output).clamp(-80, 80)
        return self.clipped(inverse_mean(logits.sigmoid(), (-logits).sigmoid()))


class Binarised(Bernoulli):
    @property
    def discrete(self) -> bool:
        return True

    @property
    def scored_data(self) -> str:
        return "binarised"

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Bernoulli(logits=self.logits(output))

    objective = distribution

    def observed(self, x: Tensor) -> Tensor:
        return (x >= 0.5).to(x.dtype)

    for_encoder = observed

    def in_data_units(self, value: Tensor) -> Tensor:
        return value


class Categorical(Likelihood):
    """One class for each of the data's levels: 256 for 8-bit images."""

    needs_levels = True

    @property
    def outputs(self) -> int:
        if self.levels > 256:
            raise ValueError("The categorical likelihood needs data with 2 to 256 levels.")
        return self.levels

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Categorical(logits=output.unflatten(-1, (self.levels, -1)).mT)

    def observed(self, x: Tensor) -> Tensor:
        return super().observed(x).long()

    def mean(self, output: Tensor) -> Tensor:
        return self.distribution(output).probs @ torch.linspace(0, 1, self.levels).to(output)


class Gaussian(Likelihood):
    """A learned scale for each value. As in the paper, colour images get a sigmoid on the mean."""

    @property
    def outputs(self) -> int:
        return 2

    @property
    def _squashed(self) -> bool:
        return self.colour

    def _loc_scale(self, output: Tensor) -> tuple[Tensor, Tensor]:
        loc, scale = output.chunk(2, dim=-1)
        return loc.sigmoid() if self._squashed else loc, positive(scale)

    def distribution(self, output: Tensor) -> TorchDistribution:
        return dist.Normal(*self._loc_scale(output))

    def bias(self, moments: Moments) -> Tensor:
        loc = moments.mean.logit() if self._squashed else moments.mean
        return torch.cat([loc, _inverse_softplus(moments.variance.sqrt() + 0.05)])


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

    def bias(self, moments: Moments) -> Tensor:
        return moments.mean


class Beta(Likelihood):
    """With the sinh link, whose tails are exponential, the shapes are exp(output)."""

    scores_ends = False

    @property
    def outputs(self) -> int:
        return 2

    def distribution(self, output: Tensor) -> TorchDistribution:
        shapes = output.clamp(-12, 12).exp() if self.settings.link == "sinh" else positive(output)
        return DirectBeta(*shapes.chunk(2, dim=-1))

    def bias(self, moments: Moments) -> Tensor:
        mean, variance = moments.mean, moments.variance
        precision = (mean * (1 - mean) / (variance + 1e-5) - 1).clamp(min=1)
        shapes = torch.cat([mean * precision, (1 - mean) * precision]).clamp(min=0.2)
        return shapes.log() if self.settings.link == "sinh" else _inverse_softplus(shapes)


class UnnormalisedBeta(Beta):
    def objective(self, output: Tensor) -> TorchDistribution:
        beta = self.distribution(output)
        return Unnormalised(beta, beta.log_kernel)
