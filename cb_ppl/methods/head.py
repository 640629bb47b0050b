"""What the heads of all back ends share."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Array, floats, is_torch, move_axis, namespace, to_numpy
from ..heads import FAMILIES, Design, Tally, choose
from ..heads.choice import find_levels
from .checks import precision_of
from .decoded import scored_values, without_labels

_VALUES_AT_ONCE = 2**20
"""Data is read in blocks of about so many values, so that it is never copied whole to float64."""


class Decoding(NamedTuple):
    """The arguments of a head's distribution. `DecodedMethods` describes them."""

    design: Design
    output: Array
    widths: Array | None
    channel_axis: int


class HeadMethods:
    """A head's options, its start, and how it takes a network's output apart."""

    design: Design
    dim: int
    start: Array
    """It is added to the output along `dim`. Before `start_from` it is a single 0 that is not used:
    checkpoints would silently leave None out."""
    widths: Array | None
    """The learned cells' weights."""

    def _set_options(
        self, family: str, components: int, levels: int | None, cells: str, ends: bool, dim: int
    ) -> None:
        if family not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}.")
        self.design = Design(FAMILIES[family], components, levels or 0, cells, ends)
        self.dim = operator.index(dim)

    @property
    def outputs(self) -> int:
        """How many numbers the network must give for each value."""
        return self.design.outputs

    @property
    def _options(self) -> str:
        return f"{self.design.options}, dim={self.dim}"

    @property
    def _started_size(self) -> int:
        return self.start.shape[0] if self.start.ndim else 0

    def _registered(self, widths: Array, name: str) -> Array:
        """Check the learned cells that a parameter store has under this head's name."""
        if widths.shape[-1] != self.design.levels:
            raise ValueError(
                f"The parameter '{name}.widths' has {widths.shape[-1]} cells, and this head has "
                f"{self.design.levels} levels. Give each head a `name` of its own."
            )
        return widths

    def start_from(self, x: Array) -> Self:
        """Give a head for which an output of 0 suits the data."""
        raise NotImplementedError

    @classmethod
    def _for_data(cls, x: Array, dim: int, levels: int | None, **more: object) -> Self:
        """Do `for_data`. `more` holds the keywords that a subclass adds to the constructor."""
        if levels is None:
            levels = find_levels(_blocks(x, dim), precision_of(x))
        lenient = Design(FAMILIES["cb"], levels=levels)  # a CB can score all of [0, 1]
        design = choose(_tally(lenient, x, dim), levels)
        make: Callable[..., Self] = cls
        return make(design.family.name, **design.keywords, dim=dim, **more).start_from(x)

    def _start_for(self, x: Array) -> np.ndarray:
        return self.design.start(_tally(self.design, x, self.dim).moments).ravel()

    def _decoding(self, output: Array, widths: Array | None) -> Decoding:
        """Add the start to a network's output, and move each value's outputs to a last axis."""
        shape = tuple(output.shape)
        (output,) = floats(output)
        xp = namespace(output)
        axis = _axis(self.dim, shape, "The network's output")
        self._check_size(shape, axis)
        if self._started_size:
            output, start = floats(output, self.start)
            output = output + xp.reshape(start, (-1, *[1] * (len(shape) - axis - 1)))
        if widths is not None:
            output, widths = floats(output, widths)
        channels = shape[axis] // self.outputs
        output = xp.reshape(output, (*shape[:axis], self.outputs, channels, *shape[axis + 1 :]))
        return Decoding(self.design, move_axis(output, axis, -1), widths, axis - len(shape))

    def _check_size(self, shape: tuple[int, ...], axis: int) -> None:
        found = shape[axis]
        started = self._started_size
        if started and found != started:
            need = (
                f"{started} numbers along dim={self.dim}, which is {self.outputs} for each of the "
                f"{started // self.outputs} channels that the head was started from"
            )
        elif found % self.outputs:
            need = f"{self.outputs} numbers for each channel along dim={self.dim}"
        else:
            return
        raise ValueError(
            f"The network's output has the shape {shape}, but needs {need}. Give the last layer "
            "head.outputs × channels outputs, or give the head the `dim` of the channels."
        )


def _axis(dim: int, shape: tuple[int, ...], name: str) -> int:
    if not -len(shape) <= dim < len(shape):
        raise ValueError(
            f"{name} of shape {shape} has no axis dim={dim}. Give the head the `dim` of the "
            "channels or columns, or add an axis for a single one."
        )
    return dim % len(shape)


def _blocks(x: Array, dim: int) -> Iterator[np.ndarray]:
    """Yield the data as rows with a column for each channel, a part at a time."""
    x = without_labels(x)
    if np.ma.isMaskedArray(x):
        x = np.where(x.mask, np.nan, x.data)
    x = x if is_torch(x) else np.asarray(x)
    shape = tuple(x.shape)
    if len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"The data needs items and an axis of channels or columns, which the shape {shape} "
            "lacks. For a single column, pass x[:, None]."
        )
    x = move_axis(x, _axis(dim, shape, "The data"), -1)
    items = max(1, _VALUES_AT_ONCE // math.prod(x.shape[1:]))
    for first in range(0, len(x), items):
        block = x[first : first + items]
        block = to_numpy(floats(block)[0]) if is_torch(block) else block
        yield block.astype(float).reshape(-1, x.shape[-1])


def _tally(design: Design, x: Array, dim: int) -> Tally:
    """Sum the data, and raise if this design could not score it."""

    def checked(block: np.ndarray) -> Tally:
        scored_values(design, block[~np.isnan(block)], precision_of(x))
        return Tally.of(block.clip(0, 1))

    tally = functools.reduce(operator.add, map(checked, _blocks(x, dim)))
    if not tally.count.any():
        raise ValueError("The data has no value that is present: all of it is NaN.")
    return tally
