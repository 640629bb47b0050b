"""The training loss, from the traces of the VAE's Pyro model and guide.

It is the loss of Pyro's `Trace_ELBO`, `TraceMeanField_ELBO` or `RenyiELBO`. Those read each site's
score on the host, to report it and to look for NaN, and so wait for a GPU a dozen times in a step.
The guide's draws are reparameterised, so none needs their score terms.
"""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ...support.isolation import OwnParameters
from ..model.parameter_store import unregistered
from ..pyro import VAE
from ..settings import TrainingSettings

Site = Any
"""What a trace holds of one `pyro.sample`."""


class Batch:
    """Fabric would round a bare tensor to the networks' mixed precision, and with it the data."""

    def __init__(self, x: Tensor, condition: Tensor | None = None) -> None:
        self.arguments = x, condition


class Objective(nn.Module):
    """The loss that `SVI` would give a batch, as a module that DistributedDataParallel can wrap."""

    def __init__(self, vae: VAE) -> None:
        super().__init__()
        self.vae = vae
        self.settings: TrainingSettings = vae.settings

    def forward(self, batch: Batch) -> Tensor:
        draws = self.settings.importance_samples
        if draws == 1:
            totals = [term.sum() for term in self._terms(batch)]
            return -torch.stack(totals).sum()
        with pyro.plate("draws", draws, dim=-2):  # left of the items' plate
            log_weights = functools.reduce(torch.add, self._terms(batch))
        bounds = log_weights.logsumexp(dim=0) - math.log(draws)
        return -bounds.sum()

    def _terms(self, batch: Batch) -> list[Tensor]:
        """Give terms that add up to log p(x, z) − log q(z | x), for a draw of z from the guide."""
        guide_trace = _trace(self.vae.guide, batch)
        model_trace = _trace(poutine.replay(self.vae.model, guide_trace), batch)
        of_guide = _samples(guide_trace)
        of_model = _samples(model_trace)
        terms = []
        if self.settings.analytic_kl:
            for name in [name for name in of_guide if name in of_model]:
                with suppress(NotImplementedError):  # as for a fitted mixture; the draw then serves
                    kl = kl_divergence(of_guide[name]["fn"], of_model[name]["fn"])
                    terms.append(-_scaled(kl, of_guide[name]))
                    del of_guide[name], of_model[name]
        terms += [_log_prob(site) for site in of_model.values()]
        terms += [-_log_prob(site) for site in of_guide.values()]
        return terms


def _trace(program: Callable[..., object], batch: Batch) -> poutine.Trace:
    """A user's networks may call `pyro.module` themselves, which must not reach the store."""
    with poutine.trace() as tracer, OwnParameters(), unregistered():
        program(*batch.arguments)
    return tracer.trace


def _samples(trace: poutine.Trace) -> dict[str, Site]:
    return {
        name: site
        for name, site in trace.nodes.items()
        if site["type"] == "sample" and not site_is_subsample(site)
    }


def _log_prob(site: Site) -> Tensor:
    return _scaled(site["fn"].log_prob(site["value"]), site)


def _scaled(term: Tensor, site: Site) -> Tensor:
    return scale_and_mask(term, site["scale"], site["mask"])
