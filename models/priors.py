"""What the pairs need to know about a prior, from Pyro, torch or NumPyro."""

from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, is_traced, like, namespace, stop_gradient, to_numpy

__all__ = ["logit_support", "posterior_moments"]

_REACH = 16.0
"""The first grid runs to ± sinh of this, which is 4 million."""
_NODES = np.linspace(-1, 1, 129)
_ZOOMS = 4
"""Each grid is up to 64 times as fine as the one before."""


def base_constraint(support: Any) -> Any:
    """Unwrap the support of an independent or a mixture distribution."""
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def logit_support(prior: Any) -> Any:
    """Return the constraint on one logit, also where the prior is joint or a mixture.

    Raises:
        TypeError: if the prior is not a distribution.
        ValueError: if it lies on [0, 1], and so must be meant for λ.

    >>> from pyro.distributions import Normal
    >>> logit_support(Normal(0.0, 5.0).expand([3]).to_event())
    Real()
    """
    if not hasattr(prior, "support"):
        raise TypeError(
            f"prior must be a distribution of the logit, such as a LogitCBeta, not {prior!r}."
        )
    support = base_constraint(prior.support)
    low, high = (getattr(support, name, np.nan) for name in ("lower_bound", "upper_bound"))
    if _is_everywhere(low, 0) and _is_everywhere(high, 1):
        raise ValueError(
            "The prior lies on [0, 1], but it is a prior of the logit, not of λ. For Beta(α, β) "
            "or CBeta(α, β, ν) on λ, pass LogitCBeta(α, β, ν), with ν = 0 for the beta."
        )
    return support


def _is_everywhere(bound: Array, value: int) -> bool:
    return not is_traced(bound) and bool((to_numpy(bound) == value).all())


def posterior_moments(prior: Any, to_support: Any, mean: Array, count: Any) -> tuple[Array, Array]:
    """Find where a normal guide should start, by summing the posterior over ever finer grids.

    Args:
        prior: the distribution of each logit. A joint one has no such grid, and counts as flat.
        to_support: the bijection from the real line onto `logit_support(prior)`.
        mean, count: of the CB values, for each logit.

    Returns:
        The posterior's mean and sd before `to_support`, each in the shape of `mean`.

    >>> import torch
    >>> from torch.distributions import Normal, identity_transform
    >>> loc, scale = posterior_moments(Normal(0, 1), identity_transform, torch.tensor(0.005), 400)
    >>> print(f"{loc:.1f} ± {scale:.1f}")
    -19.0 ± 0.7
    """
    while hasattr(prior, "reinterpreted_batch_ndims"):
        prior = prior.base_dist
    xp, support = namespace(mean), logit_support(prior)
    nodes = like(_NODES.reshape(-1, *[1] * mean.ndim), mean)

    def log_density(free: Array) -> Array:
        logits = to_support(free)
        is_usable = xp.isfinite(logits) & support.check(logits)
        logits = xp.where(is_usable, logits, to_support(xp.zeros_like(free)))
        total = count * core.log_prob(logits, mean) + to_support.log_abs_det_jacobian(free, logits)
        total = total if prior.event_shape else total + prior.log_prob(logits)
        return xp.where(is_usable & xp.isfinite(total), stop_gradient(total), -xp.inf)

    def moments(values: Array, weights: Array) -> tuple[Array, Array]:
        centre = (weights * values).sum(0)
        return centre, (weights * (values - centre) ** 2).sum(0) ** 0.5

    centre, reach = xp.zeros_like(mean), _REACH
    for _ in range(_ZOOMS):
        grid = centre + reach * nodes  # in asinh, since a logit may be in the thousands
        log_weights = log_density(xp.sinh(grid)) + xp.log(xp.cosh(grid))
        weights = xp.exp(log_weights - xp.max(log_weights, axis=0))
        weights = weights / weights.sum(0)
        centre, sd = moments(grid, weights)
        reach = (6 * sd + reach * (_NODES[1] - _NODES[0])).clip(None, _REACH)
    loc, scale = moments(xp.sinh(grid), weights)
    # A posterior may be narrower than the floats around it.
    return loc, xp.maximum(scale, xp.finfo(loc.dtype).eps * xp.cosh(centre))
