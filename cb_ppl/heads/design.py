"""A head's options, and the law that they make of its outputs."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .. import laws
from ..core.arrays import Array, log_softmax, namespace, stop_gradient
from .families import Family
from .moments import Moments

MAX_COMPONENTS = 64
MAX_LEVELS = 2**16
"""The levels of 16-bit data."""
PACE = 10.0
"""A head's own weights are stored divided by this, so that Adam moves them that much faster than a
network's weights, and weight decay hardly holds them back."""
_LEAST_WIDTH = 4e-7
"""It keeps learned edges apart in float32."""


@dataclass(frozen=True)
class Design:
    """Cells wrap each component, the mixture wraps those, and the ends wrap all."""

    family: Family
    components: int = 1
    levels: int = 0
    """The number of the data's levels, or 0 if it has none."""
    cells: str = "equal"
    ends: bool = False

    def __post_init__(self) -> None:
        if not _is_whole(self.components, 1, MAX_COMPONENTS):
            raise ValueError(
                f"components must be a whole number from 1 to {MAX_COMPONENTS}, "
                f"not {self.components!r}."
            )
        if not _is_whole(self.levels, 0, MAX_LEVELS) or self.levels == 1:
            raise ValueError(
                f"levels must be None, or a whole number from 2 to {MAX_LEVELS:,} such as 256 for "
                f"8 bits, not {self.levels!r}."
            )
        if self.cells not in ("equal", "learned"):
            raise ValueError(f"cells must be 'equal' or 'learned', not {self.cells!r}.")
        if self.cells == "learned" and not self.levels:
            raise ValueError("Learned cells need levels: give their number, such as levels=256.")
        if not isinstance(self.ends, bool | np.bool_):
            raise ValueError(f"ends must be True or False, not {self.ends!r}.")

    @property
    def keywords(self) -> dict[str, object]:
        """The keywords that make a `Head` with this design."""
        levels = self.levels or None
        return {
            "components": self.components,
            "levels": levels,
            "cells": self.cells,
            "ends": self.ends,
        }

    @property
    def options(self) -> str:
        """The options as a user would write them."""
        keywords = (f"{name}={value!r}" for name, value in self.keywords.items())
        return ", ".join([repr(self.family.name), *keywords])

    @property
    def outputs(self) -> int:
        """The outputs for one value: the components' own, their weights, and the ends' odds."""
        weights = self.components if self.components > 1 else 0
        return self.components * self.family.size + weights + (2 if self.ends else 0)

    @property
    def has_masses(self) -> bool:
        return bool(self.levels or self.ends or self.family.has_masses)

    @property
    def scores_ends(self) -> bool:
        return self.has_masses or self.family.scores_ends

    @property
    def top(self) -> int:
        """The law's value for data of 1."""
        return self.levels - 1 if self.levels else 1

    def initial_widths(self) -> np.ndarray | None:
        """Give the first logarithms of the learned cells' widths, over `PACE`."""
        return np.zeros(self.levels) if self.cells == "learned" else None

    def law(self, outputs: Array, widths: Array | None) -> laws.Law:
        """Make the law of outputs along the first axis. With levels, its value is their number."""
        return self.law_between(outputs, None if widths is None else edges_of(widths))

    def law_between(self, outputs: Array, edges: Array | None) -> laws.Law:
        """Do `law`, given the learned cells' edges."""
        xp = namespace(outputs)
        count = self.components
        size = self.family.size
        own = outputs if self.outputs == size else outputs[: count * size]
        if count > 1:
            own = xp.reshape(own, (size, count, *own.shape[1:]))
        law = self.family.law(own, self.levels)
        if self.levels:
            law = laws.Binned(law, self.levels, edges)
        if count > 1:
            weights = outputs[count * size :][:count]
            law = laws.Mixture(law, log_softmax(weights))
        if self.ends:
            law = laws.WithEnds(law, laws.Shares.of_odds(outputs[-2], outputs[-1]))
        return law

    def start(self, moments: Moments) -> np.ndarray:
        """Find outputs that suit the data, of shape (outputs, channels)."""
        odds = []
        levels = self.levels
        if self.ends:
            inside = 1 - moments.zeros - moments.ones
            odds = [np.log(moments.zeros / inside), np.log(moments.ones / inside)]
            moments = moments.without(moments.zeros, moments.ones)
            # What is left lies well inside, so spreading it over cells would change little.
            levels = 0
        if self.components == 1:
            return np.stack([*self.family.start(moments, levels), *odds])
        return np.stack([*self.family.mixture_start(moments, levels, self.components), *odds])


def edges_of(log_widths: Array) -> Array:
    """Turn the stored widths into the cells' edges, from 0 to 1 along the last axis."""
    xp = namespace(log_widths)
    log_widths = PACE * log_widths
    widths = xp.exp(log_widths - stop_gradient(xp.max(log_widths, axis=-1, keepdims=True)))
    widths = widths + _LEAST_WIDTH * xp.sum(widths, axis=-1, keepdims=True)
    totals = xp.cumulative_sum(widths, axis=-1)
    # A compiler may turn the division into a product, which would miss 1.
    inner = totals[..., :-1] / totals[..., -1:]
    first = xp.zeros_like(totals[..., :1])
    return xp.concat([first, inner, first + 1], axis=-1)


def _is_whole(value: object, low: int, high: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
