"""A mixture of continuous Bernoullis as a NumPyro model and guide. Copy the file to change them."""

# This comes first, so that a missing extra is named.
from cb_ppl.numpyro import ContinuousBernoulli, ContinuousBinomial, LogitCBeta, ZeroOneInflated

# isort: split
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.nn import sigmoid
from numpyro.distributions import constraints

from cb_models.priors import logit_support

__all__ = ["Mixture"]


class Mixture:
    """A mixture with flat Dirichlet weights, whose columns are independent within a component.

    For a beta, a logit is that of its mean, and not a CB's η.

    A NaN is masked out of the likelihood, and appears as 1/2 among the observed values. NumPyro's
    beta loses digits in float32 as its precision grows, so use float64 for tight clusters.

    Args:
        weights, logits: where the guide starts, such as a fit by EM, of the shapes (components,)
            and (components, columns). From an arbitrary start SVI often loses a component.
        prior: any NumPyro distribution of the logits, or (α, β, ν) of a C-Beta. By default ν is 0,
            and α and β are 0.01, or 1/abs(logit) where the start lies further out than 100.
        batch_size: rows in each step of SVI. Leave it out for NUTS and ArviZ.
        max_logit: a cap on the logits in the likelihood.
        likelihood: `cb`, `cb-inflated`, `beta`, `beta-inflated` or `cobin`; a fit's `likelihood_`.
        **parameters: the start's `zero_logits` and `one_logits` with inflation, a beta's
            `log_precisions`, and cobin's `orders`: whole numbers from 1 to 500, which stay fixed.

    >>> pair = Mixture([0.5, 0.5], [[-3.0, 3.0], [3.0, -3.0]], prior=dist.Normal(0.0, 5.0))
    >>> numpyro.handlers.seed(pair.model, 0)(None, size=50).shape
    (50, 2)
    """

    def model(
        self, x: Array | None, sample_weight: Array | None = None, *, size: int = 100
    ) -> Array:
        """Observe x with the assignments summed out, for `Trace_ELBO` and NUTS.

        Args:
            x: of shape (rows, columns), with NaN for a missing value; or None to generate it.
            sample_weight: how often each row counts.
            size: the number of rows to generate.
        """
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones_like(self.weights)))
        parameters = {name: numpyro.sample(name, prior) for name, prior in self.priors.items()}
        components = self._components(**parameters)
        with self._rows(x, sample_weight, size) as (x, present):
            if present is not None:
                components = components.mask(present[:, None])
            mixture = dist.MixtureSameFamily(dist.Categorical(weights), _Row(components, 1))
            return numpyro.sample("x", mixture, obs=x)

    def guide(
        self, x: Array | None, sample_weight: Array | None = None, *, size: int = 100
    ) -> None:
        """Draw the weights from a Dirichlet of `counts`, and all else from independent normals.

        x only sets the parameters' initial values, so after a fit it may be None.
        """
        rows = size if x is None else len(x)
        start = 1 + self.weights * (rows if sample_weight is None else sample_weight.sum())
        counts = numpyro.param("counts", start, constraint=constraints.positive)
        numpyro.sample("weights", dist.Dirichlet(counts))
        for name, prior in self.priors.items():
            to_support, centre, unit = self._coordinates(name, logit_support(prior))
            shift = numpyro.param(f"{name}_shift", jnp.zeros_like(centre))
            error = unit / start[:, None] ** 0.5
            scale = numpyro.param(f"{name}_scale", error, constraint=constraints.positive)
            normal = dist.Normal(centre + unit * shift, scale).to_event(2)
            numpyro.sample(name, dist.TransformedDistribution(normal, to_support))

    def __init__(
        self,
        weights: Any,
        logits: Any,
        prior: dist.Distribution | tuple[float, float, float] | None = None,
        batch_size: int | None = None,
        max_logit: float | None = None,
        *,
        likelihood: str = "cb",
        **parameters: Any,
    ) -> None:
        _check_names(likelihood, parameters)
        self.weights, logits = jnp.asarray(weights, float), jnp.asarray(logits, float)
        self.batch_size = batch_size
        self.max_logit = max_logit
        self.orders = None
        if "orders" in parameters:
            self.orders = _checked_orders(parameters.pop("orders"))
        self.start = {"logits": logits}
        for name, value in parameters.items():
            self.start[name] = jnp.asarray(value, float)
            is_finite = isinstance(value, jax.core.Tracer) or np.isfinite(value).all()
            if self.start[name].shape != logits.shape or not is_finite:
                raise ValueError(f"{name} must be finite, with the shape {tuple(logits.shape)}.")

        if prior is None:  # it costs α·|logit| nats, so a large logit gets a smaller α
            strength = 1 / jnp.maximum(abs(logits), 100)
            prior = LogitCBeta(strength, strength, 0.0)
        elif not isinstance(prior, dist.Distribution):
            if not hasattr(prior, "__len__") or len(prior) != 3:
                raise TypeError(f"prior must be a NumPyro distribution or (α, β, ν), not {prior}.")
            prior = LogitCBeta(*prior)
        logit_support(prior)  # it refuses a prior of λ itself
        priors = {
            "logits": prior,
            "log_precisions": dist.Normal(3.0, 3.0),
            "zero_logits": dist.Normal(0.0, 5.0),
            "one_logits": dist.Normal(0.0, 5.0),
        }
        self.priors = {
            name: priors[name].expand(logits.shape[: 2 - priors[name].event_dim]).to_event()
            for name in priors
            if name in self.start
        }

    def _components(
        self,
        logits: Array,
        log_precisions: Array | None = None,
        zero_logits: Array | None = None,
        one_logits: Array | None = None,
    ) -> dist.Distribution:
        """Return the distribution of each column in each component."""
        if self.max_logit is not None:
            logits = jnp.clip(logits, -self.max_logit, self.max_logit)
        if log_precisions is not None:
            logits = jnp.clip(logits, -40, 40)  # extreme logits must not make a shape 0
            precision = jnp.exp(log_precisions)
            base = dist.Beta(precision * sigmoid(logits), precision * sigmoid(-logits))
        elif self.orders is not None:
            base = ContinuousBinomial(self.orders, logits=logits)
        else:
            base = ContinuousBernoulli(logits=logits)
        return base if zero_logits is None else ZeroOneInflated(base, zero_logits, one_logits)

    def _coordinates(self, name: str, support: Any) -> tuple[Any, Array, Array]:
        """Return the bijection onto a prior's support, and the unconstrained start and unit.

        The unit is the standard error from one row, so one learning rate suits any logit.
        """
        to_support, start = dist.biject_to(support), self.start[name]
        centre = jnp.where(support.check(start), to_support.inv(start), 0)
        unit = jnp.exp(-to_support.log_abs_det_jacobian(centre, to_support(centre)))
        if name == "logits" and "log_precisions" not in self.start:
            order = 1 if self.orders is None else self.orders
            unit = unit * (order * ContinuousBernoulli(logits=start).variance) ** -0.5
        return to_support, centre, unit

    @contextmanager
    def _rows(
        self, x: Array | None, sample_weight: Array | None, size: int
    ) -> Iterator[tuple[Array | None, Array | None]]:
        """Enter the plate of rows. Yield a batch with 1/2 for NaN, and the mask of its values."""
        if x is None:
            with numpyro.plate("rows", size, dim=-1):
                yield None, None
            return
        with numpyro.plate("rows", len(x), subsample_size=self.batch_size, dim=-1) as batch:
            x = _rounded(x)[batch]
            weight = jnp.ones(()) if sample_weight is None else jnp.asarray(sample_weight)[batch]
            # A scale must be positive, so rows of weight 0 are masked.
            counted = weight > 0
            with (
                numpyro.handlers.mask(mask=counted),
                numpyro.handlers.scale(scale=weight + ~counted),
            ):
                yield jnp.nan_to_num(x, nan=0.5), ~jnp.isnan(x)


class _Row(dist.Independent):
    """What `to_event` returns, with a support that NumPyro 0.20 and 0.21 also agree to mix."""

    class Support(constraints.independent, getattr(constraints, "ParameterFreeConstraint", object)):  # type: ignore[misc]
        """The values of all columns."""

    support = Support(constraints.unit_interval, 1)


def _rounded(x: Array) -> Array:
    """Convert x so that a value inside (0, 1) stays inside. In float32, 1 − 1e-9 would be 1."""
    rounded = jnp.asarray(x, float)
    limits = jnp.finfo(rounded.dtype)
    return jnp.where((x > 0) & (x < 1), rounded.clip(limits.tiny, 1 - limits.epsneg), rounded)


def _checked_orders(orders: Any) -> Any:
    if not isinstance(orders, jax.core.Tracer):
        orders = np.asarray(orders)
        wrong = orders[~np.isin(orders, range(1, 501))]
        if len(wrong):
            raise ValueError(f"The orders must be whole numbers from 1 to 500, not '{wrong[0]}'.")
    return orders.astype(int)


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
