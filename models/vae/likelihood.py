"""What a decoder's likelihood is. A new one is a subclass, named in `likelihoods.py`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from cb_ppl.core.arrays import Array, is_torch, move_axis, namespace

from .settings import Settings

Distribution = Any
"""Pyro's or NumPyro's, as the decoder's output is torch's or JAX's."""


def laws(output: Array) -> Any:
    """The distributions of the output's back end, under the same names in both."""
    return import_module(".pyro_laws" if is_torch(output) else ".numpyro_laws", __package__)


@dataclass(frozen=True)
class Moments:
    """Of each value over the training items, with one imagined uniform item among them."""

    mean: Array
    variance: Array
    zeros: Array
    """The share at 0, or on the lowest level."""
    ones: Array


@dataclass
class Likelihood:
    """From the decoder's output, of shape (items, outputs × values), to a distribution.

    Other code asks for the traits below, never for a likelihood's name.
    """

    settings: Settings = field(default_factory=Settings)
    levels: int = 256
    """Of the data; 0 where it has none."""
    colour: bool = False
    weights: Mapping[str, Array] = field(default_factory=dict)
    """The current values of `initial_weights`, which the back end trains with the networks."""

    scores_ends: ClassVar[bool] = True
    """Whether exact 0s and 1s have a finite score."""
    has_masses: ClassVar[bool] = False
    """Whether that score is a probability, and so bounded."""
    needs_levels: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.needs_levels and self.levels < 2:
            raise ValueError(
                f"The {self.settings.likelihood} likelihood needs data that lies on levels, and is "
                "not warped or clipped. Give their number with --levels."
            )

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
        """Its own parameters, for items of `size` values."""
        return {}

    def weights_for(self, moments: Moments) -> dict[str, Array]:
        """Better starts for those, given the data."""
        return {}

    def bias(self, moments: Moments) -> Array:
        """An output that suits the data."""
        xp = namespace(moments.mean)
        return xp.concat([xp.zeros_like(moments.mean)] * self.outputs)

    def distribution(self, output: Array) -> Distribution:
        """The normalised distribution, by which the model is scored."""
        raise NotImplementedError

    def objective(self, output: Array) -> Distribution:
        """What training scores the data with."""
        return self.distribution(output)

    def parameter(self, output: Array) -> Array:
        """What the paper shows as the decoder's image: λ, or the mean."""
        return self.mean(output)

    def mean(self, output: Array) -> Array:
        """In the data's units."""
        return self.in_data_units(self.distribution(output).mean)

    def for_encoder(self, x: Array) -> Array:
        """The data as the encoder may see it."""
        return x

    def fault_in(self, x: Array) -> str | None:
        """What is wrong with data that `observed` would change, if anything is."""
        return None

    def observed(self, x: Array) -> Array:
        """The value that the distribution scores for data x in [0, 1]."""
        return namespace(x).round(x * (self.levels - 1)) if self.discrete else x

    def in_data_units(self, value: Array) -> Array:
        """The inverse of `observed`."""
        return value / (self.levels - 1) if self.discrete else value

    def split(self, output: Array) -> Array:
        """With the shape (outputs, …, values)."""
        xp = namespace(output)
        return move_axis(xp.reshape(output, (*output.shape[:-1], self.outputs, -1)), -2, 0)
