"""A mixture of continuous Bernoullis as a NumPyro model and guide."""

# ruff: noqa: E402
from typing import Any

from cb_ppl._extras import require

require("numpyro", "models")

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from cb_ppl.numpyro import LogitCBeta

from ..support.precision import narrowed
from .pair import Pair, default_prior

__all__ = ["Mixture"]


class Mixture(Pair):
    """A mixture with flat Dirichlet weights and C-Beta logits.

    Its methods take x of shape (rows, columns), and perhaps a weight for each row.

    Args:
        weights, logits: where the guide starts, such as a fit by EM. From an arbitrary start SVI
            often loses a component.
        prior: (α, β, ν) of each logit's C-Beta, or that distribution. By default ν is 0, and α
            and β are 0.01, or 1/abs(logit) where the start lies further out than 100.
        batch_size: rows in each step of SVI. Leave it out for NUTS.
        max_logit: a cap on the logits in the likelihood.
        likelihood: `cb`, `cb-inflated`, `beta`, `beta-inflated` or `cobin`; a fit's `likelihood_`.
        held: masks, by a parameter's name, of the entries that the guide keeps at the start.
        **parameters: the start's `zero_logits` and `one_logits` where it has masses, a beta's
            `log_precisions`, and cobin's `orders`: whole numbers from 1 to 500, which stay fixed.

    >>> pair = Mixture([0.5, 0.5], [[-3.0, 3.0], [3.0, -3.0]], batch_size=10)
    >>> numpyro.handlers.seed(pair.model, 0)(jnp.full((50, 2), 0.25))
    """

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: tuple[float, float, float] | LogitCBeta | None = None,
        batch_size: int | None = None,
        max_logit: float | None = None,
        *,
        likelihood: str = "cb",
        held: dict[str, Any] | None = None,
        **parameters: Any,
    ) -> None:
        given = {"logits": logits, **parameters}
        start = {name: jnp.asarray(value, float) for name, value in given.items()}
        self._set(likelihood, start, max_logit)
        self.weights = jnp.asarray(weights, float)
        self.batch_size = batch_size
        if not isinstance(prior, LogitCBeta):
            prior = LogitCBeta(*(default_prior(self.logits) if prior is None else prior))
        self.prior = prior
        self.held = held or {}

    def model(self, x: Array, sample_weight: Array | None = None) -> None:
        """Score x with the assignments summed out, for `Trace_ELBO` and NUTS. NaN is missing."""
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones_like(self.weights)))
        parameters = self._parameters(numpyro.sample, self.prior, dist)
        with numpyro.plate("rows", len(x), subsample_size=self.batch_size) as batch:
            rows = jnp.asarray(narrowed(x, jnp.result_type(float)))[batch]
            log_probs = self.family.log_prob(rows, weights, parameters)
            numpyro.factor("x", log_probs * (1 if sample_weight is None else sample_weight[batch]))

    def guide(self, x: Array, sample_weight: Array | None = None) -> None:
        """Draw all sites from one low-rank normal, in units of the start's standard errors.

        The weights centre on the parameter `counts`, divided by its sum.
        """
        rows = len(x) if sample_weight is None else sample_weight.sum()
        positive = constraints.positive
        counts = numpyro.param("counts", 1 + rows * self.weights, constraint=positive)
        size, rank = self._guide_shape()
        shift = numpyro.param("shift", jnp.zeros(size - len(counts)))
        factor = numpyro.param("factor", jnp.zeros((size, rank)))
        spread = numpyro.param("spread", jnp.ones(size), constraint=positive)
        normal = self._guide_normal(shift, factor, spread, dist)
        z = numpyro.sample("z", normal, infer={"is_auxiliary": True})
        for name, (value, log_density) in self._guide_sites(z, counts, rows).items():
            numpyro.sample(name, dist.Delta(value, log_density, value.ndim - log_density.ndim))
