"""A mixture of continuous Bernoullis as a Pyro model and guide."""

from typing import Any

from cb_ppl._extras import require

require("pyro", "models")

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.ops.indexing import Vindex
from torch import Tensor

import cb_ppl.pyro
from cb_ppl.core.arrays import floats
from cb_ppl.pyro import LogitCBeta

from ..support.precision import narrowed
from .families.base import Parameters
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
    >>> svi = pyro.infer.SVI(pair.model, pair.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(50, 2))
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
        given = weights, logits, *parameters.values()
        self.weights, *start = floats(*map(torch.as_tensor, given))
        self._set(likelihood, dict(zip(["logits", *parameters], start, strict=True)), max_logit)
        if not isinstance(prior, LogitCBeta):
            prior = LogitCBeta(
                *(default_prior(self.logits) if prior is None else self.logits.new_tensor(prior))
            )
        self.prior = prior
        self.held = {
            name: torch.as_tensor(mask, device=self.logits.device)
            for name, mask in (held or {}).items()
        }
        self.batch_size = batch_size

    def model(self, x: Tensor, sample_weight: Tensor | None = None) -> None:
        """Score x with the assignments summed out, for `Trace_ELBO` and NUTS. NaN is missing."""
        weights, parameters = self._from_priors()
        with self._rows(x) as batch:
            rows = narrowed(x[batch], weights.dtype).to(weights)
            log_probs = self.family.log_prob(rows, weights, parameters)
            pyro.factor("x", log_probs * (1 if sample_weight is None else sample_weight[batch]))

    def enumerated_model(self, x: Tensor) -> None:
        """Draw the assignments too, for `TraceEnum_ELBO`. It needs K times the memory."""
        weights, parameters = self._from_priors()
        with self._rows(x) as batch:
            choice = dist.Categorical(weights)
            k = pyro.sample("assignment", choice, infer={"enumerate": "parallel"})
            chosen = {name: Vindex(parameters[name])[..., k, :] for name in self.family.latent}
            component = self.family.component(parameters | chosen, cb_ppl.pyro, dist)
            rows = x[batch]
            pyro.sample("x", component.mask(~rows.isnan()).to_event(1), obs=rows.nan_to_num(0.5))

    def guide(self, x: Tensor, sample_weight: Tensor | None = None) -> None:
        """Draw all sites from one low-rank normal, in units of the start's standard errors.

        The weights centre on the parameter `counts`, divided by its sum.
        """
        rows = len(x) if sample_weight is None else sample_weight.sum()
        counts = pyro.param("counts", 1 + rows * self.weights, constraints.positive)
        size, rank = self._guide_shape()
        shift = pyro.param("shift", lambda: self.logits.new_zeros(size - len(counts)))
        factor = pyro.param("factor", lambda: self.logits.new_zeros(size, rank))
        spread = pyro.param("spread", lambda: self.logits.new_ones(size), constraints.positive)
        normal = self._guide_normal(shift, factor, spread, dist)
        z = pyro.sample("z", normal, infer={"is_auxiliary": True})
        for name, (value, log_density) in self._guide_sites(z, counts, rows).items():
            pyro.sample(name, dist.Delta(value, log_density, value.ndim - log_density.ndim))

    def _from_priors(self) -> tuple[Tensor, Parameters]:
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones_like(self.weights)))
        return weights, self._parameters(pyro.sample, self.prior, dist)

    def _rows(self, x: Tensor) -> Any:
        return pyro.plate("rows", len(x), subsample_size=self.batch_size, dim=-1)
