"""Infer λ with NumPyro's NUTS, and compare with the exact posterior."""

import jax
from numpyro.infer import MCMC, NUTS

from cb_models.bayes.numpyro import model
from cb_ppl.numpyro import ContinuousBernoulli, LogitCBeta

x = ContinuousBernoulli.from_mean(0.98).sample(jax.random.key(0), (200,))
prior = LogitCBeta(0.01, 0.01, 0.0)

mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=2000)
mcmc.run(jax.random.key(1), x, prior)

logits, exact = mcmc.get_samples()["logits"], prior.posterior(x)
print(f"NUTS: logit {logits.mean():.1f} ± {logits.std():.1f}")
print(f"exact: logit {exact.mean:.1f} ± {exact.variance**0.5:.1f}")
