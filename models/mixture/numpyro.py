"""A mixture of continuous Bernoullis as a NumPyro model and guide."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_ppl.numpyro import LogitCBeta

from .density import capped, log_prob, standard_errors

__all__ = ["Mixture"]


class Mixture:
    """Flat Dirichlet weights and C-Beta logits. Its methods take x of shape (rows, columns).

    Args:
        weights, logits: where the guide starts, such as a fit by EM. From an arbitrary start SVI
            often loses a component.
        prior: (α, β, ν) of each logit's C-Beta.
        batch_size: rows in each step of SVI. Leave it out for NUTS.
        max_logit: a cap on the logits in the likelihood.

    >>> pair = Mixture([0.5, 0.5], [[-3.0, 3.0], [3.0, -3.0]], batch_size=10)
    >>> numpyro.handlers.seed(pair.model, 0)(jnp.full((50, 2), 0.25))
    """

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: tuple[float, float, float] = (0.01, 0.01, 0.0),
        batch_size: int | None = None,
        max_logit: float | None = None,
    ) -> None:
        self.weights, self.logits = jnp.asarray(weights, float), jnp.asarray(logits, float)
        self.prior = LogitCBeta(*prior)
        self.batch_size, self.max_logit = batch_size, max_logit

    def model(self, x: Array) -> None:
        """With the assignments summed out, for `Trace_ELBO` and NUTS. NaN cells are missing."""
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones_like(self.weights)))
        logits = numpyro.sample("logits", self.prior.expand(self.logits.shape).to_event(2))
        with numpyro.plate("rows", len(x), subsample_size=self.batch_size):
            rows = numpyro.subsample(jnp.asarray(x), event_dim=1)
            numpyro.factor("x", log_prob(rows, weights, capped(logits, self.max_logit)))

    def guide(self, x: Array) -> None:
        """Dirichlet weights and normal logits, in units of the start's standard errors."""
        unit = standard_errors(self.weights, self.logits, len(x))
        counts = numpyro.param("counts", 1 + len(x) * self.weights, constraint=constraints.positive)
        shift = numpyro.param("shift", jnp.zeros_like(unit))
        spread = numpyro.param("spread", jnp.ones_like(unit), constraint=constraints.positive)
        numpyro.sample("weights", dist.Dirichlet(counts))
        numpyro.sample("logits", dist.Normal(self.logits + unit * shift, unit * spread).to_event(2))
