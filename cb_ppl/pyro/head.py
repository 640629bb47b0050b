"""`Head` for Pyro."""

import warnings
from typing import Any, Self

import pyro
import torch  # noqa: F401  (for the example)
from pyro.distributions import MaskedDistribution
from torch import Tensor

from ..torch import head as plain
from .base import Distribution


class _Masked(MaskedDistribution):
    """Pyro's own scores the masked values first, so they could not be NaN."""

    def log_prob(self, value: Tensor) -> Tensor:
        return self.base_dist.log_prob(value, mask=self._mask)


class Decoded(plain.Decoded, Distribution):
    """What a `Head` returns, for `pyro.sample`."""

    def mask(self, mask: Tensor | bool) -> MaskedDistribution:
        """Leave out the values where the mask is False. They may be NaN."""
        if isinstance(mask, bool):
            return MaskedDistribution(self, mask)
        self._check_shape(tuple(mask.shape), "A mask")
        return _Masked(self, mask)


class Head(plain.Head):
    """From a network's output to a distribution for `pyro.sample(…, obs=x)`.

    It is `cb_ppl.torch.Head`, with its arguments and methods. Each call enters any learned cells in
    Pyro's parameter store, as `NAME.widths`. As with any `pyro.param`, a value that the store
    already has under that name is the one that is used, with a warning.

    Args:
        name: a different one for each head of a model. With None, a module that holds the head
            must register it, as `pyro.module` and `PyroModule` do.

    >>> head = Head("beta", ends=True)
    >>> law = head(torch.zeros(5, 3 * head.outputs)).to_event(1)
    >>> law.batch_shape, law.event_shape
    (torch.Size([5]), torch.Size([3]))
    """

    def __init__(
        self,
        family: str = "cb",
        *,
        components: int = 1,
        levels: int | None = None,
        cells: str = "equal",
        ends: bool = False,
        dim: int = 1,
        channels: int | None = None,
        name: str | None = "head",
    ) -> None:
        super().__init__(
            family,
            components=components,
            levels=levels,
            cells=cells,
            ends=ends,
            dim=dim,
            channels=channels,
        )
        self.name = name

    def __getstate__(self) -> dict[str, Any]:
        if self.widths is not None:  # Pyro's weak reference, which it makes anew at each call
            self.widths.__dict__.pop("unconstrained", None)
        return super().__getstate__()

    @classmethod
    def for_data(
        cls, x: Any, *, dim: int = 1, levels: int | None = None, name: str | None = "head"
    ) -> Self:
        """Make a started head whose options suit the data, as `cb_ppl.torch.Head.for_data` does."""
        return cls._for_data(x, dim, levels, name=name)

    def forward(self, output: Tensor) -> Decoded:
        """Give the distribution that a network's output stands for."""
        widths = self.widths
        key = f"{self.name}.widths"
        # The store would thaw frozen cells as it took them in.
        is_shared = widths is not None and (widths.requires_grad or key in pyro.get_param_store())
        if is_shared and self.name is not None:
            widths = self._registered(pyro.param(key, widths), self.name)
            if pyro.get_param_store()[key] is not self.widths:
                warnings.warn(
                    f"Pyro's store already has {key!r}, so those cells are used and trained in "
                    "place of this head's own. Give each head its own `name`, or call "
                    "pyro.clear_param_store(). If you have loaded that store, all is well.",
                    stacklevel=1,
                )
        return Decoded(*self._decoding(output, widths))
