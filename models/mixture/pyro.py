"""A mixture of continuous Bernoullis as a Pyro model and guide."""

from typing import Any

from cb_ppl._extras import require

require("pyro")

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
    >>> svi = pyro.infer.SVI(pair.model, pair.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(50, 2))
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
        given = weights, logits, *parameters.values()
        self.weights, *start = floats(*map(torch.as_tensor, given))
        self._set(likelihood, dict(zip(["logits", *parameters], start, strict=True)), max_logit)
        made = isinstance(prior, LogitCBeta)
        self.prior = prior if made else LogitCBeta(*self.logits.new_tensor(prior))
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
        """Draw Dirichlet weights and normal logits, in units of the start's standard errors."""
        rows = len(x) if sample_weight is None else sample_weight.sum()
        counts = pyro.param("counts", 1 + rows * self.weights, constraints.positive)
        pyro.sample("weights", dist.Dirichlet(counts))
        for name, suffix, start, unit in self._guide_sites(rows):
            shift = pyro.param("shift" + suffix, torch.zeros_like(unit))
            spread = pyro.param("spread" + suffix, torch.ones_like(unit), constraints.positive)
            pyro.sample(name, dist.Normal(start + unit * shift, unit * spread).to_event(2))

    def _from_priors(self) -> tuple[Tensor, Parameters]:
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones_like(self.weights)))
        return weights, self._parameters(pyro.sample, self.prior, dist)

    def _rows(self, x: Tensor) -> Any:
        return pyro.plate("rows", len(x), subsample_size=self.batch_size, dim=-1)
