"""`ZeroOneInflated` for torch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints, transform_to

from ..methods.inflated import LATENT_MASS, ZeroOneInflatedMethods
from .base import Wrapper
from .devices import on_one_device


class _WithMasses(constraints.interval):
    """[0, 1], for a law that no smooth map from the real line can follow."""


@biject_to.register(_WithMasses)
@transform_to.register(_WithMasses)
def _refuse(_: constraints.Constraint) -> None:
    raise ValueError(LATENT_MASS)


UNIT_WITH_MASSES = _WithMasses(0.0, 1.0)


class ZeroOneInflated(ZeroOneInflatedMethods, Wrapper):
    """Masses at exactly 0 and 1, beside any law on [0, 1].

    `log_prob` is a log probability at an end that has a mass, and a log density elsewhere. It is
    for observed values: NUTS and automatic guides cannot reach a mass, and refuse a latent one.

    Args:
        base: the law of the values inside, such as a CB, a cobin or a Beta.
        zero_logits, one_logits: the log odds of that end against the inside. None is no mass.
        validate_args: whether to check parameters and values; by default as torch is set.

    Raises:
        ValueError: if the base is not a law of single numbers in [0, 1].

    >>> d = ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), zero_logits=0.0)
    >>> d.log_prob(torch.tensor([0.0, 0.5])).exp()
    tensor([0.5000, 0.7500])
    """

    def __init__(
        self,
        base: Any,
        zero_logits: Tensor | float | None = None,
        one_logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base, zero_logits, one_logits = on_one_device(base, zero_logits, one_logits)
        base_shape = self._set_base(base)
        masses_shape = self._set_masses(zero_logits, one_logits, validate_args)
        self._construct(torch.broadcast_shapes(base_shape, masses_shape), validate_args)

    def _arguments(self) -> dict[str, object]:
        masses = {"zero_logits": self.zero_logits, "one_logits": self.one_logits}
        return {"base": self.base_dist, **masses}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return UNIT_WITH_MASSES if self._has_masses else constraints.unit_interval

    def log_prob(self, value: Any) -> Tensor:
        law, value = on_one_device(self, value)
        return law._log_prob(law._in_unit(value, law._example()))

    def log_interval(self, low: Any, high: Any) -> Tensor:
        law, low, high = on_one_device(self, low, high)
        return ZeroOneInflatedMethods.log_interval(law, low, high)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        x = self._base_sample(sample_shape)
        return self._law.placed(x, torch.rand_like(x)).detach()
