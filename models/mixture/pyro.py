"""A mixture of continuous Bernoullis as a Pyro model and guide. Copy this file to change them."""

# This comes first, so that a missing extra is named.
from cb_ppl.pyro import ContinuousBernoulli, ContinuousBinomial, LogitCBeta, ZeroOneInflated

# isort: split
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.ops.indexing import Vindex
from torch import Tensor
from torch.distributions import biject_to

from cb_models.priors import logit_support

__all__ = ["Mixture"]


class Mixture:
    """A mixture with flat Dirichlet weights, whose columns are independent within a component.

    For a beta, a logit is that of its mean, and not a CB's η.

    A NaN is masked out of the likelihood, and appears as 1/2 among the observed values. Pyro's
    beta loses digits in float32 as its precision grows, so use float64 for tight clusters.

    Args:
        weights, logits: where the guide starts, such as a fit by EM, of the shapes (components,)
            and (components, columns). From an arbitrary start SVI often loses a component.
        prior: any Pyro or torch distribution of the logits, or (α, β, ν) of a C-Beta. By default ν
            is 0, and α and β are 0.01, or 1/abs(logit) where the start lies further out than 100.
        batch_size: rows in each step of SVI. Leave it out for NUTS and ArviZ.
        max_logit: a cap on the logits in the likelihood.
        likelihood: `cb`, `cb-inflated`, `beta`, `beta-inflated` or `cobin`; a fit's `likelihood_`.
        **parameters: the start's `zero_logits` and `one_logits` with inflation, a beta's
            `log_precisions`, and cobin's `orders`: whole numbers from 1 to 500, which stay fixed.

    >>> pair = Mixture([0.5, 0.5], [[-3.0, 3.0], [3.0, -3.0]], prior=dist.Normal(0.0, 5.0))
    >>> x = pair.model(None, size=50)
    >>> svi = pyro.infer.SVI(pair.model, pair.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(x)
    """

    def model(
        self, x: Tensor | None, sample_weight: Tensor | None = None, *, size: int = 100
    ) -> Tensor:
        """Observe x with the assignments summed out, for `Trace_ELBO` and NUTS.

        Args:
            x: of shape (rows, columns), with NaN for a missing value; or None to generate it.
            sample_weight: how often each row counts.
            size: the number of rows to generate.
        """
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones_like(self.weights)))
        parameters = {name: pyro.sample(name, prior) for name, prior in self.priors.items()}
        weights, parameters = _before_rows(weights, parameters)
        components = self._components(**parameters)
        with self._rows(x, sample_weight, size) as (x, present):
            if present is not None:
                components = components.mask(present[:, None])
            mixture = dist.MixtureSameFamily(dist.Categorical(weights), components.to_event(1))
            return pyro.sample("x", mixture, obs=x)

    def guide(
        self, x: Tensor | None, sample_weight: Tensor | None = None, *, size: int = 100
    ) -> None:
        """Draw the weights from a Dirichlet of `counts`, and all else from independent normals.

        x only sets the parameters' initial values, so after a fit it may be None.
        """
        rows = size if x is None else len(x)
        start = 1 + self.weights * (rows if sample_weight is None else sample_weight.sum())
        counts = pyro.param("counts", start, constraints.positive)
        pyro.sample("weights", dist.Dirichlet(counts))
        for name, prior in self.priors.items():
            to_support, centre, unit = self._coordinates(name, logit_support(prior))
            shift = pyro.param(f"{name}_shift", torch.zeros_like(centre))
            error = unit / start[:, None] ** 0.5
            scale = pyro.param(f"{name}_scale", error, constraints.positive)
            normal = dist.Normal(centre + unit * shift, scale).to_event(2)
            pyro.sample(name, dist.TransformedDistribution(normal, to_support))

    def enumerated_model(
        self, x: Tensor | None, sample_weight: Tensor | None = None, *, size: int = 100
    ) -> Tensor:
        """Draw each row's `assignment` too, for `TraceEnum_ELBO` and `infer_discrete`.

        Its likelihood is that of a row given its assignment, so use `model` for ArviZ's LOO.
        """
        weights = pyro.sample("weights", dist.Dirichlet(torch.ones_like(self.weights)))
        parameters = {name: pyro.sample(name, prior) for name, prior in self.priors.items()}
        weights, parameters = _before_rows(weights, parameters)
        with self._rows(x, sample_weight, size) as (x, present):
            choice = dist.Categorical(weights)
            k = pyro.sample("assignment", choice, infer={"enumerate": "parallel"})
            chosen = {name: Vindex(value)[..., k, :] for name, value in parameters.items()}
            component = self._components(**chosen)
            if present is not None:
                component = component.mask(present)
            return pyro.sample("x", component.to_event(1), obs=x)

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: torch.distributions.Distribution | tuple[float, float, float] | None = None,
        batch_size: int | None = None,
        max_logit: float | None = None,
        *,
        likelihood: str = "cb",
        **parameters: Any,
    ) -> None:
        _check_names(likelihood, parameters)
        weights, logits = torch.as_tensor(weights), torch.as_tensor(logits)
        logits = logits.to(torch.promote_types(torch.result_type(logits, 1.0), weights.dtype))
        self.weights = weights.to(logits)
        self.batch_size = batch_size
        self.max_logit = max_logit
        self.orders = None
        if "orders" in parameters:
            self.orders = _checked_orders(
                torch.as_tensor(parameters.pop("orders"), device=logits.device)
            )
        self.start = {"logits": logits}
        for name, value in parameters.items():
            self.start[name] = torch.as_tensor(value, dtype=logits.dtype, device=logits.device)
            if self.start[name].shape != logits.shape or not self.start[name].isfinite().all():
                raise ValueError(f"{name} must be finite, with the shape {tuple(logits.shape)}.")

        if prior is None:  # it costs α·|logit| nats, so a large logit gets a smaller α
            strength = 1 / logits.abs().clamp_min(100)
            prior = LogitCBeta(strength, strength, 0.0)
        elif not isinstance(prior, torch.distributions.Distribution):
            if not hasattr(prior, "__len__") or len(prior) != 3:
                raise TypeError(f"prior must be a Pyro distribution or (α, β, ν), not {prior!r}.")
            prior = LogitCBeta(*logits.new_tensor(prior).unbind())
        logit_support(prior)  # it refuses a prior of λ itself
        priors = {
            "logits": prior,
            "log_precisions": dist.Normal(logits.new_tensor(3), 3.0),
            "zero_logits": dist.Normal(logits.new_tensor(0), 5.0),
            "one_logits": dist.Normal(logits.new_tensor(0), 5.0),
        }
        self.priors = {
            name: _as_event(priors[name], logits.shape) for name in priors if name in self.start
        }

    def _components(
        self,
        logits: Tensor,
        log_precisions: Tensor | None = None,
        zero_logits: Tensor | None = None,
        one_logits: Tensor | None = None,
    ) -> dist.Distribution:
        """Return the distribution of each column in each component."""
        if self.max_logit is not None:
            logits = logits.clamp(-self.max_logit, self.max_logit)
        if log_precisions is not None:
            logits = logits.clamp(-40, 40)  # extreme logits must not make a shape 0
            precision = log_precisions.exp()
            base = dist.Beta(precision * logits.sigmoid(), precision * (-logits).sigmoid())
        elif self.orders is not None:
            base = ContinuousBinomial(self.orders, logits=logits)
        else:
            base = ContinuousBernoulli(logits=logits)
        return base if zero_logits is None else ZeroOneInflated(base, zero_logits, one_logits)

    def _coordinates(self, name: str, support: Any) -> tuple[Any, Tensor, Tensor]:
        """Return the bijection onto a prior's support, and the unconstrained start and unit.

        The unit is the standard error from one row, so one learning rate suits any logit.
        """
        to_support, start = biject_to(support), self.start[name]
        centre = torch.where(support.check(start), to_support.inv(start), 0)
        unit = torch.exp(-to_support.log_abs_det_jacobian(centre, to_support(centre)))
        if name == "logits" and "log_precisions" not in self.start:
            order = 1 if self.orders is None else self.orders
            unit = unit * (order * ContinuousBernoulli(logits=start).variance) ** -0.5
        return to_support, centre, unit

    @contextmanager
    def _rows(
        self, x: Tensor | None, sample_weight: Tensor | None, size: int
    ) -> Iterator[tuple[Tensor | None, Tensor | None]]:
        """Enter the plate of rows. Yield a batch with 1/2 for NaN, and the mask of its values."""
        if x is None:
            with pyro.plate("rows", size, dim=-1):
                yield None, None
            return
        with pyro.plate("rows", len(x), subsample_size=self.batch_size, dim=-1) as batch:
            x = _rounded(x[batch], self.weights.dtype).to(self.weights.device)
            weight = x.new_ones(()) if sample_weight is None else sample_weight[batch]
            # A scale must be positive, so rows of weight 0 are masked.
            counted = weight > 0
            with pyro.poutine.mask(mask=counted), pyro.poutine.scale(scale=weight + ~counted):
                yield x.nan_to_num(0.5), ~x.isnan()


def _as_event(prior: torch.distributions.Distribution, shape: torch.Size) -> dist.Independent:
    """Expand a prior to one event of this shape. Pyro's `Independent` also wraps torch's own."""
    batch_shape = shape[: len(shape) - len(prior.event_shape)]
    return dist.Independent(prior.expand(batch_shape), len(batch_shape))


def _before_rows(
    weights: Tensor, parameters: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Restore the axis of the rows, which a vectorised `Predictive`, as in ArviZ, leaves out."""

    def restored(value: Tensor, axis: int) -> Tensor:
        return value.unsqueeze(axis) if value.ndim >= -axis and value.shape[axis] > 1 else value

    return restored(weights, -2), {name: restored(value, -3) for name, value in parameters.items()}


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert x so that a value inside (0, 1) stays inside. In float32, 1 − 1e-9 would be 1."""
    rounded, limits = x.to(dtype), torch.finfo(dtype)
    return torch.where((x > 0) & (x < 1), rounded.clamp(limits.tiny, 1 - limits.eps / 2), rounded)


def _checked_orders(orders: Tensor) -> Tensor:
    wrong = orders[(orders % 1 != 0) | (orders < 1) | (orders > 500)]
    if len(wrong):
        raise ValueError(f"The orders must be whole numbers from 1 to 500, not '{wrong[0]}'.")
    return orders.long()


def _check_names(likelihood: str, parameters: dict[str, Any]) -> None:
    needs = {
        "cb": [],
        "cb-inflated": ["zero_logits", "one_logits"],
        "beta": ["log_precisions"],
        "beta-inflated": ["log_precisions", "zero_logits", "one_logits"],
        "cobin": ["orders"],
    }
    if likelihood not in needs:
        raise ValueError(f"likelihood must be one of {', '.join(needs)}, not {likelihood!r}.")
    if set(parameters) != set(needs[likelihood]):
        names = ", ".join(map(repr, ["logits", *needs[likelihood]]))
        raise ValueError(f"The {likelihood} likelihood starts from {names}.")
