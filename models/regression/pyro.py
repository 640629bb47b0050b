"""The regression model for Pyro. For SVI its guide is `AutoMultivariateNormal`."""

import pyro
import pyro.distributions as dist
import torch

from cb_ppl.pyro import ContinuousBernoulli, MixedContinuousBinomial

from . import links
from .problem import Problem


def model(p: Problem) -> None:
    prior = dist.Normal(p.coefficient_loc, p.coefficient_scale).to_event(1)
    predictor = p.predictor(pyro.sample("coefficients", prior))
    if p.groups is not None:
        sd = pyro.sample("group_sd", dist.HalfNormal(p.y.new_tensor(p.group_scale)))
        standard = dist.Normal(p.y.new_zeros(p.group_count), 1.0).to_event(1)
        effects = pyro.sample("group_effects", standard)
        predictor = predictor + p.unit * sd[..., None] * effects[..., p.groups]

    if p.family == "beta":
        precision = pyro.sample("precision", dist.LogNormal(*p.dispersion_prior))[..., None]
        shapes = (precision * links.mean(p.link, side) for side in (predictor, -predictor))
        likelihood = dist.Beta(*shapes)
    elif p.family == "micobin":
        dispersion = pyro.sample("dispersion", dist.Beta(*p.dispersion_prior))[..., None]
        logits = links.logits(p.link, predictor)
        likelihood = MixedContinuousBinomial(dispersion, logits=logits, max_order=p.max_order)
    else:
        likelihood = ContinuousBernoulli(logits=links.logits(p.link, predictor))

    if p.family == "cobin":
        # All rows share the order, so it is summed out of their joint likelihood.
        tilts = torch.arange(1, p.max_order + 1) * likelihood.log_prob(p.y).sum(-1, keepdim=True)
        pyro.factor("y", (p.dispersion_prior + tilts).logsumexp(-1))
    else:
        pyro.sample("y", likelihood.to_event(1), obs=p.y)
