"""`Binned` for torch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import constraints

from ..methods.binned import BinnedMethods
from ..methods.checks import check, check_range
from .base import Wrapper
from .devices import on_one_device


class Binned(BinnedMethods, Wrapper):
    """The index of the cell that a value in [0, 1] falls in, with that cell's exact probability.

    Use it for 8-bit pixels, ratings and rounded percentages. Its moments are those of the index.

    Args:
        base: one of our distributions, a Beta, any other on [0, 1] with a `cdf`, or a mixture.
        bins: a number of equal cells, or their edges from 0 to 1, of shape (…, cells + 1).
        validate_args: whether to check parameters and values; by default as torch is set.

    Raises:
        ValueError: if the base is not a law of single numbers in [0, 1], or the edges are bad.

    >>> from cb_ppl.torch import ContinuousBernoulli
    >>> pixel = Binned(ContinuousBernoulli(logits=-500.0), 256)
    >>> pixel.log_prob(torch.tensor([0, 200]))
    tensor([-1.5295e-01, -3.9078e+02])
    """

    has_enumerate_support = True

    def __init__(self, base: Any, bins: Any, validate_args: bool | None = None) -> None:
        base, bins = on_one_device(base, bins)
        base_shape = self._set_base(base)
        bins_shape = self._set_bins(bins, validate_args)
        self._construct(torch.broadcast_shapes(base_shape, bins_shape), validate_args)

    def _arguments(self) -> dict[str, object]:
        return {"base": self.base_dist, "bins": self.count if self._edges is None else self._edges}

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.count - 1)

    def log_prob(self, value: Any) -> Tensor:
        if self._validate_args:
            value = value if isinstance(value, Tensor) else torch.as_tensor(value)
            message = f"The value must be a cell's index, from 0 to {self.count - 1}"
            check_range(value, message, 0, self.count - 1)
            if value.is_floating_point():
                check(value == value.round(), message, value)
        law, value = on_one_device(self, value)
        return law._log_prob(value)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._law.index_of(self._base_sample(sample_shape).contiguous())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        every = self._indices().long()
        return every.expand(-1, *self.batch_shape) if expand else every
