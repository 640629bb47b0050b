"""The continuous Bernoulli as a torch distribution."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import constraints

from .. import core
from ..core.arrays import Array
from ..core.quantiles import draw
from ..methods.continuous_bernoulli import ContinuousBernoulliMethods
from ..methods.rescaled import RescaledMethods
from . import compiled
from .base import Distribution, Tilted
from .devices import on_one_device


class Rescaled(RescaledMethods, Distribution):
    """What `ContinuousBernoulli.rescaled` returns."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    base_dist: "ContinuousBernoulli"
    has_rsample = True

    def __init__(
        self,
        base: "ContinuousBernoulli",
        low: Array,
        high: Array,
        validate_args: bool | None = None,
    ) -> None:
        base, low, high = on_one_device(base, low, high)
        self._set_ends(base, low, high)
        shape = torch.broadcast_shapes(base.batch_shape, self.low.shape, self.high.shape)
        self.base_dist = base.expand(shape)
        self._construct(shape, base._validate_args if validate_args is None else validate_args)

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base_dist, "low": self.low, "high": self.high}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        return type(self)(self.base_dist.expand(batch_shape), self.low, self.high)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._stretched(self.base_dist.rsample(sample_shape))


class ContinuousBernoulli(ContinuousBernoulliMethods, Tilted):
    """The distribution on [0, 1] with density C(λ) λˣ (1 − λ)¹⁻ˣ.

    It replaces torch's class of this name. Prefer `logits`: in float32, `probs`
    cannot express a logit above 16.6. From Loaiza-Ganem and Cunningham (NeurIPS 2019).

    Args:
        probs: λ, which is not the mean. 0 and 1 count as the nearest normal number inside.
        logits: η = log(λ / (1 − λ)), any finite number.
        lims: accepted for torch's sake; it has no effect.
        validate_args: whether to check parameters and values; by default as torch is set.

    >>> black = ContinuousBernoulli(logits=-500.0)
    >>> black.log_prob(torch.tensor(0.001)), black.mean
    (tensor(5.7146), tensor(0.0020))
    >>> ContinuousBernoulli.fit(torch.tensor([0.75, 0.875, 1.0])).logits
    tensor(7.9781)
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    has_rsample = True
    _rescaled = Rescaled

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        name, value = self._given(probs, logits, validate_args)
        setattr(self, name, value)
        self._construct(value.shape, validate_args)

    @property
    def param_shape(self) -> torch.Size:
        return self.batch_shape

    def log_prob(self, value: Any) -> Tensor:
        score = compiled.cb_log_prob(self.logits, value)
        if score is not None:
            return score
        return self._law.log_prob(self._in_unit(value, self.logits))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return draw(self.logits.detach(), self._uniform(sample_shape, self.logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return core.icdf(self.logits, self._uniform(sample_shape, self.logits))
