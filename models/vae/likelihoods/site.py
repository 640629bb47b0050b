"""What the distribution of the site "x" adds to a head's, for torch and JAX alike."""

from dataclasses import replace

from cb_ppl.core.arrays import Array, move_axis
from cb_ppl.laws import Law
from cb_ppl.methods.decoded import DecodedMethods


class SiteMethods(DecodedMethods):
    """On levels, its values are the levels' numbers, and not floats in [0, 1]."""

    orders: Array | None
    """The weights of a `ColumnCobin`. They may be traced, so the design cannot hold them."""

    @property
    def _unit(self) -> int:
        return 1

    def _in_unit_interval(self, x: Array) -> Array:
        return x / self.design.top if self.design.levels else x

    def _law_of(self, output: Array) -> Law:
        design = self.design
        if self.orders is not None:
            family = replace(design.family, weights=self.orders)  # type: ignore[call-arg]
            design = replace(design, family=family)
        return design.law(move_axis(output, -1, 0), self.widths)
