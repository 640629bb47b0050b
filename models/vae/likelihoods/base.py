"""What a decoder's likelihood is. A new one is a recipe of `recipes.py`, or else a subclass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cb_ppl.core.arrays import Array, move_axis, namespace
from cb_ppl.survey import Moments

from ..settings import DataSettings, ModelSettings, changes_values

Distribution = Any
"""Pyro's or NumPyro's, as the decoder's output is torch's or JAX's."""


def levels_for(settings: DataSettings, levels: int | None) -> int:
    """Count the data's levels as a likelihood meets them. Warping and clipping leave none."""
    return 0 if changes_values(settings) else levels or 0


@dataclass
class Likelihood:
    """It turns the decoder's output, of shape (items, outputs × values), into a distribution.

    Other code asks for the traits below, never for a likelihood's name.
    """

    settings: ModelSettings = field(default_factory=ModelSettings)
    levels: int = 256
    """The number of the data's levels, or 0 where it has none."""
    colour: bool = False
    weights: Mapping[str, Array] = field(default_factory=dict)
    """The current values of `initial_weights`, which the back end trains with the networks."""

    def __post_init__(self) -> None:
        if self.needs_levels and self.levels < 2:
            raise ValueError(
                f"The {self.settings.likelihood} likelihood needs data that lies on levels, and is "
                "not warped or clipped. Give their number with --levels."
            )

    @property
    def needs_levels(self) -> bool:
        """Whether it has no meaning for data that lies on no levels."""
        return False

    @property
    def scores_ends(self) -> bool:
        """Whether exact 0s and 1s have a finite score."""
        return True

    @property
    def has_masses(self) -> bool:
        """Whether that score is a probability, and so bounded."""
        return False

    @property
    def meanings(self) -> list[str]:
        """A name for each output. Likelihoods that read an output alike give it the same name."""
        return [f"output {n} of {self.settings.likelihood}" for n in range(self.outputs)]

    @property
    def outputs(self) -> int:
        """How many numbers the decoder gives for each value."""
        return 1

    @property
    def discrete(self) -> bool:
        """Whether it scores the index of a level. Otherwise levels are dequantised."""
        return self.needs_levels

    @property
    def scored_data(self) -> str | None:
        """What it scores, where that is not a plain density."""
        return "discrete" if self.discrete else None

    def initial_weights(self, size: int) -> dict[str, np.ndarray]:
        """Give its own parameters, for items of `size` values."""
        return {}

    def weights_for(self, moments: Moments) -> dict[str, np.ndarray]:
        """Give better starts for those parameters, from the data."""
        return {}

    def bias(self, moments: Moments) -> np.ndarray:
        """Give an output that suits the data."""
        return np.zeros(self.outputs * len(moments.mean))

    def distribution(self, output: Array) -> Distribution:
        """Make the normalised distribution, by which the model is scored."""
        raise NotImplementedError

    def objective(self, output: Array) -> Distribution:
        """Make the distribution that training scores the data with."""
        return self.distribution(output)

    def parameter(self, output: Array) -> Array:
        """Give what the paper shows as the decoder's image: λ, or the mean."""
        return self.mean(output)

    def mean(self, output: Array) -> Array:
        """Give the mean, in the data's units."""
        return self.in_data_units(self.distribution(output).mean)

    def draw_cells(self, output: Array, items: np.ndarray, columns: np.ndarray) -> Array:
        """Draw in the data's units, with a last axis for these pairs of an item and a column."""
        return self.in_data_units(self.distribution(output).sample())[..., items, columns]

    def for_encoder(self, x: Array) -> Array:
        """Give the data as the encoder may see it."""
        return x

    def fault_in(self, x: Array) -> str | None:
        """Say what is wrong with data that `observed` would change, if anything is."""
        return None

    def observed(self, x: Array) -> Array:
        """Give the value that the distribution scores for data x in [0, 1]."""
        return namespace(x).round(x * (self.levels - 1)) if self.discrete else x

    def in_data_units(self, value: Array) -> Array:
        """Undo `observed`."""
        return value / (self.levels - 1) if self.discrete else value

    def split(self, output: Array) -> Array:
        """Reshape the decoder's rows to (outputs, …, values)."""
        by_output = namespace(output).reshape(output, (*output.shape[:-1], self.outputs, -1))
        return move_axis(by_output, -2, 0)
