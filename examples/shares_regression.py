"""Regress the proportions of three parts, some of them exactly 0, on a covariate."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from cb_ppl.numpyro import ContinuousCategorical

rng = np.random.default_rng(0)
x, slopes = rng.normal(size=1000), np.array([8.0, -5.0])


def likelihood(intercepts, slopes):
    logits = intercepts + x[:, None] * slopes
    return ContinuousCategorical(logits=jax.numpy.pad(logits, ((0, 0), (0, 1))))  # the last is 0


def model(proportions):
    intercepts = numpyro.sample("intercepts", dist.Normal(0, 10).expand([2]).to_event(1))
    slopes = numpyro.sample("slopes", dist.Normal(0, 10).expand([2]).to_event(1))
    with numpyro.plate("rows", len(x)):
        numpyro.sample("proportions", likelihood(intercepts, slopes), obs=proportions)


# Recorded as whole percentages, as such data often is. A Dirichlet has no density at zeros.
drawn = np.asarray(likelihood(0.0, slopes).sample(jax.random.key(0)))
proportions = np.diff(np.round(100 * drawn.cumsum(axis=1)), prepend=0) / 100

mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=200, num_samples=300)
mcmc.run(jax.random.key(1), proportions)
print(f"{(proportions == 0).any(axis=1).sum()} rows have an exact zero")
print("true slopes: {:.2f} {:.2f}".format(*slopes))
print("posterior means: {:.2f} {:.2f}".format(*mcmc.get_samples()["slopes"].mean(axis=0)))
