"""The distribution of the site "x" in NumPyro."""

from typing import Any

from jax import Array
from numpyro.distributions import constraints

from cb_ppl.heads import Design
from cb_ppl.numpyro.head import Decoded

from .site import OnIndices


class Site(OnIndices, Decoded):
    """It takes an output of shape (…, values, outputs)."""

    pytree_data_fields = ("orders",)  # type: ignore[assignment]

    def __init__(
        self, design: Design, output: Array, widths: Array | None, orders: Array | None
    ) -> None:
        self.orders = orders
        super().__init__(design, output, widths, -1)

    @constraints.dependent_property(event_dim=0)
    def support(self) -> Any:
        if self.design.levels:
            return constraints.integer_interval(0, self.design.top)
        return super().support
