"""The distribution of the site "x" in Pyro."""

from typing import Any

from torch import Tensor
from torch.distributions import constraints

from cb_ppl.heads import Design
from cb_ppl.pyro import Decoded

from ...support import isolation
from .site import OnIndices


class Site(OnIndices, Decoded):
    """It takes an output of shape (…, values, outputs)."""

    def __init__(
        self,
        design: Design,
        output: Tensor,
        widths: Tensor | None,
        orders: Tensor | None,
        validate_args: bool | None = None,
    ) -> None:
        self.orders = orders
        validates = isolation.validate_args() if validate_args is None else validate_args
        super().__init__(design, output, widths, -1, validates)

    @constraints.dependent_property(event_dim=0)
    def support(self) -> Any:
        if self.design.levels:
            return constraints.integer_interval(0, self.design.top)
        return super().support

    def _values(self, x: Tensor, precision: float) -> Tensor:
        """A run checks its data once. After that, an item outside the support gets −∞."""
        return super()._values(x, precision) if self._validate_args else self.design.unchecked(x)
