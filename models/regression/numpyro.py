"""The regression model for NumPyro. For SVI its guide is `AutoMultivariateNormal`."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from cb_ppl.numpyro import ContinuousBernoulli, MixedContinuousBinomial

from . import links
from .problem import Problem

_logits = jax.jit(links.logits, static_argnums=0)  # for the model's first, eager runs


def model(p: Problem) -> None:
    prior = dist.Normal(p.coefficient_loc, p.coefficient_scale).to_event(1)
    predictor = p.predictor(numpyro.sample("coefficients", prior))
    if p.groups is not None:
        sd = numpyro.sample("group_sd", dist.HalfNormal(p.group_scale))
        effects = numpyro.sample("group_effects", dist.Normal().expand([p.group_count]).to_event(1))
        predictor += p.unit * sd * effects[p.groups]

    if p.family == "beta":
        precision = numpyro.sample("precision", dist.LogNormal(*p.dispersion_prior))
        shapes = (precision * links.mean(p.link, side) for side in (predictor, -predictor))
        likelihood = dist.Beta(*shapes)
    elif p.family == "micobin":
        dispersion = numpyro.sample("dispersion", dist.Beta(*p.dispersion_prior))
        logits = _logits(p.link, predictor)
        likelihood = MixedContinuousBinomial(dispersion, logits=logits, max_order=p.max_order)
    else:
        likelihood = ContinuousBernoulli(logits=_logits(p.link, predictor))

    if p.family == "cobin":
        # All rows share the order, so it is summed out of their joint likelihood.
        tilts = jnp.arange(1, p.max_order + 1) * likelihood.log_prob(p.y).sum()
        numpyro.factor("y", jax.nn.logsumexp(p.dispersion_prior + tilts))
    else:
        with numpyro.plate("rows", len(p.y)):
            numpyro.sample("y", likelihood, obs=p.y)
