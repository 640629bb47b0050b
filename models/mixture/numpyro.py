"""A mixture of continuous Bernoullis as a NumPyro model and guide."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_ppl.numpyro import LogitCBeta

from ..support.precision import narrowed
from .pair import Pair

__all__ = ["Mixture"]


class Mixture(Pair):
    """A mixture with flat Dirichlet weights and C-Beta logits.

    Its methods take x of shape (rows, columns), and perhaps a weight for each row.

    Args:
        weights, logits: where the guide starts, such as a fit by EM. From an arbitrary start SVI
            often loses a component.
        prior: (α, β, ν) of each logit's C-Beta, or that distribution.
        batch_size: rows in each step of SVI. Leave it out for NUTS.
        max_logit: a cap on the logits in the likelihood.
        likelihood: `cb`, `cb-inflated`, `cobin` or `beta`.
        **parameters: the start's `zero_logits` and `one_logits` for `cb-inflated`, its
            `log_precisions` for `beta`, and for `cobin` its `orders`: whole numbers from 1 to 500,
            which stay fixed.

    >>> pair = Mixture([0.5, 0.5], [[-3.0, 3.0], [3.0, -3.0]], batch_size=10)
    >>> numpyro.handlers.seed(pair.model, 0)(jnp.full((50, 2), 0.25))
    """

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: tuple[float, float, float] | LogitCBeta = (0.01, 0.01, 0.0),
        batch_size: int | None = None,
        max_logit: float | None = None,
        *,
        likelihood: str = "cb",
        **parameters: Any,
    ) -> None:
        given = {"logits": logits, **parameters}
        start = {name: jnp.asarray(value, float) for name, value in given.items()}
        self._set(likelihood, start, max_logit)
        self.weights = jnp.asarray(weights, float)
        self.batch_size = batch_size
        self.prior = prior if isinstance(prior, LogitCBeta) else LogitCBeta(*prior)

    def model(self, x: Array, sample_weight: Array | None = None) -> None:
        """Score x with the assignments summed out, for `Trace_ELBO` and NUTS. NaN is missing."""
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones_like(self.weights)))
        parameters = self._parameters(numpyro.sample, self.prior, dist)
        with numpyro.plate("rows", len(x), subsample_size=self.batch_size) as batch:
            rows = jnp.asarray(narrowed(x, jnp.result_type(float)))[batch]
            log_probs = self.family.log_prob(rows, weights, parameters)
            numpyro.factor("x", log_probs * (1 if sample_weight is None else sample_weight[batch]))

    def guide(self, x: Array, sample_weight: Array | None = None) -> None:
        """Draw Dirichlet weights and normal logits, in units of the start's standard errors."""
        rows = len(x) if sample_weight is None else sample_weight.sum()
        positive = constraints.positive
        counts = numpyro.param("counts", 1 + rows * self.weights, constraint=positive)
        numpyro.sample("weights", dist.Dirichlet(counts))
        for name, suffix, start, unit in self._guide_sites(rows):
            shift = numpyro.param("shift" + suffix, jnp.zeros_like(unit))
            spread = numpyro.param("spread" + suffix, jnp.ones_like(unit), constraint=positive)
            numpyro.sample(name, dist.Normal(start + unit * shift, unit * spread).to_event(2))
