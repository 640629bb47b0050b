"""A mixture of continuous Bernoullis as a Pyro model and guide."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.ops.indexing import Vindex
from torch import Tensor

from cb_ppl.core.arrays import floats
from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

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
    >>> svi = pyro.infer.SVI(pair.model, pair.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(50, 2))
    """

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: tuple[float, float, float] = (0.01, 0.01, 0.0),
        batch_size: int | None = None,
        max_logit: float | None = None,
    ) -> None:
        self.weights, self.logits = floats(torch.as_tensor(weights), torch.as_tensor(logits))
        self.prior = LogitCBeta(*self.logits.new_tensor(prior))
        self.batch_size, self.max_logit = batch_size, max_logit

    def model(self, x: Tensor) -> None:
        """With the assignments summed out, for `Trace_ELBO` and NUTS. NaN cells are missing."""
        weights, logits = self._parameters()
        with self._rows(x) as batch:
            pyro.factor("x", log_prob(x[batch].to(logits), weights, logits))

    def enumerated_model(self, x: Tensor) -> None:
        """The same with explicit assignments, for `TraceEnum_ELBO`. It needs K times the memory."""
        weights, logits = self._parameters()
        with self._rows(x) as batch:
            k = pyro.sample(
                "assignment", dist.Categorical(weights), infer={"enumerate": "parallel"}
            )
            component = ContinuousBernoulli(logits=Vindex(logits)[..., k, :])
            rows = x[batch]
            pyro.sample("x", component.mask(~rows.isnan()).to_event(1), obs=rows.nan_to_num(0.5))

    def guide(self, x: Tensor) -> None:
        """Dirichlet weights and normal logits, in units of the start's standard errors."""
        unit = standard_errors(self.weights, self.logits, len(x))
        counts = pyro.param("counts", 1 + len(x) * self.weights, constraints.positive)
        shift = pyro.param("shift", torch.zeros_like(unit))
        spread = pyro.param("spread", torch.ones_like(unit), constraints.positive)
        pyro.sample("weights", dist.Dirichlet(counts))
        pyro.sample("logits", dist.Normal(self.logits + unit * shift, unit * spread).to_event(2))

    def _parameters(self) -> tuple[Tensor, Tensor]:
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones_like(self.weights)))
        logits = pyro.sample("logits", self.prior.expand(self.logits.shape).to_event(2))
        return weights, capped(logits, self.max_logit)

    def _rows(self, x: Tensor) -> Any:
        return pyro.plate("rows", len(x), subsample_size=self.batch_size, dim=-1)
