"""A whole call of `fit_lambda` on 200 values in a fresh process, and a second of the same shape.

python -m benchmarks.fit_lambda METHOD BACKEND [groups]

The method `plain` is the peer: NUTS at the same effort, on the model that one would write without
cb-ppl. Its prior is flat in λ. Both fit the plain CB.
"""

import sys
import time
from importlib import import_module

import arviz
import numpy as np

from cb_models.bayes import fit_lambda
from cb_ppl import core

CHAINS, WARMUP, DRAWS = 4, 500, 1000
PRIOR = 0.01, 0.01, 0.0


def plain_numpyro(x: np.ndarray) -> np.ndarray:
    import jax
    import numpyro

    def model(x: np.ndarray) -> None:
        logits = numpyro.sample("logits", numpyro.distributions.Logistic())
        numpyro.factor("x", x * logits + jax.numpy.log(logits / jax.numpy.expm1(logits)))

    effort = {"num_chains": CHAINS, "num_warmup": WARMUP, "num_samples": DRAWS}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), **effort, progress_bar=False)
    mcmc.run(jax.random.key(0), x)
    return np.array(mcmc.get_samples(group_by_chain=True)["logits"])


def plain_pyro(x: np.ndarray) -> np.ndarray:
    import pyro
    import torch

    def model(x: torch.Tensor) -> None:
        probs = pyro.sample("probs", pyro.distributions.Uniform(0.0, 1.0))
        pyro.sample("x", pyro.distributions.ContinuousBernoulli(probs), obs=x)

    chains = []
    for _ in range(CHAINS):  # in this process, whose time is measured
        mcmc = pyro.infer.MCMC(pyro.infer.NUTS(model), DRAWS, WARMUP, disable_progbar=True)
        mcmc.run(torch.tensor(x, dtype=torch.float32))
        chains.append(mcmc.get_samples()["probs"].logit())
    return np.array(chains)


def draws_of_logits(x: np.ndarray) -> np.ndarray:
    if method == "plain":
        return {"numpyro": plain_numpyro, "pyro": plain_pyro}[backend](x)
    groups = np.arange(len(x)) % 20 if grouped else None
    idata = fit_lambda(x, PRIOR, method, backend, groups=groups, dispersion=1, progress=False)
    return idata.posterior["logits"].to_numpy()


method, backend, *grouped = sys.argv[1:]
import_module(f"cb_ppl.{backend}")
for seed in range(2 if backend == "numpyro" else 1):  # only NumPyro compiles
    x = core.icdf(-3.0, np.random.default_rng(seed).random(200))
    start = time.process_time()
    draws = draws_of_logits(x).reshape(CHAINS, DRAWS, -1)
    seconds = time.process_time() - start
    ess = min(arviz.ess(one) for one in np.moveaxis(draws, -1, 0))
    print(*sys.argv[1:], f"{seconds:.1f} s, ESS {ess:.0f}", flush=True)
