"""What the distribution of the site "x" adds to a head's, for torch and JAX alike."""

from dataclasses import replace
from typing import Any

from cb_ppl.core.arrays import Array, floats_like, fold_constants, namespace
from cb_ppl.heads import Design


class OnIndices:
    """It precedes a back end's `Decoded`. On levels, the values are the levels' indices."""

    design: Design
    output: Array
    orders: Array | None
    """The weights of a `ColumnCobin`. They may be traced, so the design cannot hold them."""

    @property
    def core(self) -> Any:
        core = super().core  # type: ignore[misc]
        if self.orders is None:
            return core
        family = replace(self.design.family, weights=self.orders)  # type: ignore[call-arg]
        return replace(core, design=replace(self.design, family=family))

    def log_prob(self, value: Array, mask: Array | None = None) -> Array:
        if self.design.levels:
            with fold_constants(self.output, value):
                value = floats_like(value, self.output) / self.design.top
        return super().log_prob(value, mask)  # type: ignore[misc]

    def sample(self, *arguments: Any, **keywords: Any) -> Array:
        x = super().sample(*arguments, **keywords)  # type: ignore[misc]
        return namespace(x).round(x * self.design.top) if self.design.levels else x

    @property
    def mean(self) -> Array:
        return super().mean * self.design.top  # type: ignore[misc]

    @property
    def variance(self) -> Array:
        return super().variance * self.design.top**2  # type: ignore[misc]
