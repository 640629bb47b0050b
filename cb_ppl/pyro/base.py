"""What our Pyro distributions add to the plain torch ones."""

from typing import Any

import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.torch_distribution import TorchDistributionMixin
from pyro.infer import RenyiELBO

from ..methods.callers import caller, needs_score
from ..torch import base as plain
from ..torch.devices import parameters
from . import forecast


class Distribution(plain.Distribution, TorchDistribution):
    """One of our torch distributions, with Pyro's methods."""

    def _construct(self, *arguments: Any) -> None:
        super()._construct(*arguments)
        forecast.register(plain.Distribution)

    def _check_score_is_used(self) -> None:
        """Raise under `RenyiELBO`, which silently has no score term for such draws."""
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return
        elbo = caller(RenyiELBO, "loss_and_grads")
        is_site = elbo is not None and caller(TorchDistributionMixin, "__call__") is not None
        if is_site and any(parameter.requires_grad for parameter in parameters(self)):
            raise ValueError(needs_score(self, elbo))
