"""The likelihoods to use, for torch and JAX alike. Each has a recipe that makes a head's design."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module

import numpy as np

from cb_ppl.core.arrays import Array, is_torch, move_axis
from cb_ppl.core.checks import is_off_levels
from cb_ppl.core.numerics import sigmoid
from cb_ppl.heads import CB, PACE, Cobin, Design
from cb_ppl.survey import Moments

from ...support.choices import VAE_MIXTURES
from .base import Distribution, Likelihood
from .families import ColumnCobin
from .recipes import HEADS, Recipe

_ORDER = 1
"""The place of the order among a cobin's outputs. The logit comes first."""
_FIRST_ORDER = 4
"""Cobin's order, where it is not started from the data."""
_FINE_LEVELS = 256
"""From so many levels on, rounding moves a mean by 0.002 at most."""


@dataclass(frozen=True)
class _RunDesign(Design):
    def __post_init__(self) -> None:
        """`Settings` has checked the options, and a run may have more levels than a `Head`."""


class HeadLikelihood(Likelihood):
    """The likelihood of the recipe that the settings name."""

    @property
    def recipe(self) -> Recipe:
        return HEADS[self.settings.likelihood]

    @cached_property
    def design(self) -> Design:
        recipe = self.recipe
        settings = self.settings
        ends = recipe.ends or settings.ends
        scores_levels = self.levels >= 2 and (ends or recipe.levels != "dequantised")
        return _RunDesign(
            recipe.family(settings),
            components=settings.components if settings.likelihood in VAE_MIXTURES else 1,
            levels=self.levels if scores_levels else 0,
            cells=settings.cells if scores_levels else "equal",
            ends=ends,
        )

    @property
    def needs_levels(self) -> bool:
        return self.recipe.levels == "needed"

    @property
    def scores_ends(self) -> bool:
        return self.design.takes_boundaries

    @property
    def has_masses(self) -> bool:
        return self.design.has_masses

    @property
    def discrete(self) -> bool:
        return self.design.levels > 0

    @property
    def scored_data(self) -> str | None:
        if self.discrete:
            return "discrete"
        return "masses at 0 and 1 beside a density" if self.has_masses else None

    @property
    def outputs(self) -> int:
        return self.design.outputs

    @property
    def meanings(self) -> list[str]:
        family = self.design.family
        count = self.design.components
        if isinstance(family, CB):
            parts = [cb_meaning(family), "order"][: family.size]
        else:
            parts = [f"output {place} of {family!r}" for place in range(family.size)]
        if count > 1:
            parts.append(f"weight of a {family.name}")
            parts = [f"{part}; {n} of {count}" for part in parts for n in range(count)]
        return [*parts, "odds of 0", "odds of 1"] if self.design.ends else parts

    @property
    def _has_column_orders(self) -> bool:
        return isinstance(self.design.family, ColumnCobin)

    def initial_weights(self, size: int) -> dict[str, np.ndarray]:
        weights = {}
        if (widths := self.design.initial_widths()) is not None:
            weights["widths"] = widths
        if self._has_column_orders:
            weights["log_order"] = np.full(size, math.log(_FIRST_ORDER) / PACE)
        return weights

    def weights_for(self, moments: Moments) -> dict[str, np.ndarray]:
        if not self._has_column_orders:
            return {}
        return {"log_order": self.design.start(moments)[_ORDER]}

    def bias(self, moments: Moments) -> np.ndarray:
        start = self.design.start(moments)
        if self._has_column_orders:
            start = np.delete(start, _ORDER, axis=0)
        return start.ravel()

    def _site(self, design: Design, output: Array) -> Distribution:
        return self._site_of(design, self.split(output), self.weights.get("log_order"))

    def _site_of(self, design: Design, outputs: Array, orders: Array | None) -> Distribution:
        """Make the back end's distribution, for outputs along the first axis."""
        module = import_module(".pyro_site" if is_torch(outputs) else ".numpyro_site", __package__)
        by_value = move_axis(outputs, 0, -1)
        return module.Site(design, by_value, self.weights.get("widths"), orders)

    def distribution(self, output: Array) -> Distribution:
        return self._site(self.design, output)

    def draw_cells(self, output: Array, items: np.ndarray, columns: np.ndarray) -> Array:
        """The values are independent, so no others are drawn."""
        outputs = self.split(output)[..., items, columns]
        orders = self.weights["log_order"][columns] if self._has_column_orders else None
        return self.in_data_units(self._site_of(self.design, outputs, orders).sample())

    def mean(self, output: Array) -> Array:
        if self._shows_the_mean_before_rounding:
            return self._site(replace(self.design, levels=0), output).mean
        return super().mean(output)

    @property
    def _shows_the_mean_before_rounding(self) -> bool:
        """The mean of the levels is a sum over all of them, for any family but the CB."""
        design = self.design
        if design.cells == "learned" or design.family.name == "cb":
            return False
        return design.family.name == "logistic" or design.levels >= _FINE_LEVELS

    def parameter(self, output: Array) -> Array:
        return sigmoid(self.logits(output)) if self.outputs == 1 else self.mean(output)

    def logits(self, output: Array) -> Array:
        """Give the logits that some outputs stand for, in the CB and cobin families."""
        family = self.design.family
        if not isinstance(family, CB):
            raise ValueError(f"The {self.settings.likelihood} likelihood has no logits.")
        return family.logits(output)

    def order(self, output: Array) -> Array:
        """Give cobin's order. Where there is one for each column, the output may be None."""
        family = self.design.family
        if not isinstance(family, Cobin):
            raise ValueError(f"The {self.settings.likelihood} likelihood has no order.")
        if self._has_column_orders:
            return family.order(self.weights["log_order"])
        return family.order(self.split(output)[_ORDER])

    def fault_in(self, x: Array) -> str | None:
        if not self.discrete:
            return None
        if not is_off_levels(x, self.levels, precision=0.0).any():
            return None
        return (
            f"The values do not lie on {self.levels} even levels from 0 to 1. "
            "Give the VAE the data's `levels`, or levels=0 if it has none."
        )


def cb_meaning(family: CB) -> str:
    """A cobin has the mean of the CB of the same logit, so the two can share this output."""
    return f"logit, through the {family.link} link"
