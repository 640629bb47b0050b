"""`ZeroOneInflated` for Pyro."""

from collections.abc import Sequence
from typing import Any

import torch
from pyro.distributions import constraints
from torch import Tensor

from ..methods.inflated import ZeroOneInflatedMethods
from .base import Wrapper


class ZeroOneInflated(ZeroOneInflatedMethods, Wrapper):
    """Masses at exactly 0 and 1, beside any law on [0, 1].

    `log_prob` is a log probability at an end that has a mass, and a log density elsewhere. It is
    for observed values: NUTS and reparameterised guides cannot move a latent one onto a mass.

    Args:
        base: the law of the values inside, such as a CB, a cobin or a Beta.
        zero_logits, one_logits: the log odds of that end against the inside. None is no mass.
        validate_args: whether to check parameters and values; by default as Pyro is set.

    Raises:
        ValueError: if the base is not a law of single numbers in [0, 1].

    >>> d = ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), zero_logits=0.0)
    >>> d.log_prob(torch.tensor([0.0, 0.5])).exp()
    tensor([0.5000, 0.7500])
    """

    support = constraints.unit_interval

    def __init__(
        self,
        base: Any,
        zero_logits: Tensor | float | None = None,
        one_logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shapes = self._set_base(base), self._set_masses(zero_logits, one_logits, validate_args)
        self._construct(torch.broadcast_shapes(*shapes), validate_args)

    def log_prob(self, value: Any) -> Tensor:
        return self._log_prob(self._in_unit(value, self._example()))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        x = self._base_sample(sample_shape)
        return self._with_ends(x, torch.rand_like(x)).detach()
