"""What a head needs to know of its data: the levels, and each channel's moments."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .core import dequantize
from .core.arrays import Array, Shape, floats, is_torch, move_axis, to_numpy
from .core.numerics import logit, sigmoid

MAX_FOUND_LEVELS = 256
"""The most levels that `for_data` detects or learns bins for."""
PILE = 0.25
"""Above this proportion at 0 or 1, data is like ink on paper. The pile gets its own component."""

_VALUES_AT_ONCE = 2**20
"""Data is read in blocks of about this size, so that it is never copied whole to float64."""
_ROUNDING = 4 * 2.0**-23
"""Data of any type may have been divided in float32."""
_MAX_DOUBT = 0.1
"""If rounding may move a value by more than this fraction of a step, any data would fit."""
_MIN_CORRELATION = 0.5
"""Above this correlation of two channels' errors, coupling saves the second 0.2 bits."""
_PSEUDO_COUNT = 0.1
"""This is added to the counts of 0s and of 1s, which keeps their log odds finite."""


def without_labels(values: Array) -> Array:
    """Turn a pandas table or column into an array, with NaN for NA. Return anything else as is."""
    if not hasattr(values, "to_numpy"):
        return values
    array = values.to_numpy()
    return values.to_numpy(float, na_value=np.nan) if array.dtype == object else array


def axis_of(dim: int, shape: Shape, name: str) -> int:
    if not -len(shape) <= dim < len(shape):
        raise ValueError(
            f"{name} of shape {shape} has no axis dim={dim}. Give the head the `dim` of the "
            "channels or columns, or add an axis for a single one."
        )
    return dim % len(shape)


def blocks(x: Array, dim: int) -> Iterator[np.ndarray]:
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
    x = move_axis(x, axis_of(dim, shape, "The data"), -1)
    items = max(1, _VALUES_AT_ONCE // math.prod(x.shape[1:]))
    for first in range(0, len(x), items):
        block = x[first : first + items]
        block = to_numpy(floats(block)[0]) if is_torch(block) else block
        yield block.astype(float).reshape(-1, x.shape[-1])


def find_levels(blocks: Iterable[np.ndarray], precision: float = 0.0) -> int:
    """Find the fewest even levels, up to 256, that hold all values of this precision, or 0."""
    distinct = np.empty(0)
    for block in blocks:
        distinct = np.union1d(distinct, block[~np.isnan(block)])
        if len(distinct) > 4 * MAX_FOUND_LEVELS:  # a level may have been rounded in several ways
            return 0
    rounding = max(precision / 4, _ROUNDING)  # half of a spacing, which below 1 is precision / 2
    distance = np.minimum(distinct, 1 - distinct)
    if 0 < distance.max(initial=0) < rounding:  # tiny values, and no binary data
        return 0
    for top in range(1, min(MAX_FOUND_LEVELS, int(_MAX_DOUBT / rounding))):
        steps = distinct * top
        if np.abs(steps - steps.round()).max(initial=0) <= rounding * top:
            return top + 1
    return 0


def channels_change_together(pixels: np.ndarray) -> bool:
    """True if green follows red, and blue green, from each pixel's row to the next."""
    red, green, blue = np.nan_to_num(np.diff(pixels, axis=0)).T
    pairs = (red, green), (green, blue)
    return all(a @ b > _MIN_CORRELATION * np.sqrt((a @ a) * (b @ b)) for a, b in pairs)


@dataclass(frozen=True)
class Moments:
    """The data's moments and its proportions of 0s and 1s, for each channel or column."""

    mean: np.ndarray
    variance: np.ndarray
    zeros: np.ndarray
    """The proportion at 0, or on the lowest level."""
    ones: np.ndarray

    def dequantised(self, levels: int) -> Self:
        """Spread each level over its bin. Data with no levels stays as it is."""
        if not levels:
            return self
        # Within its bin a value is uniform, which adds 1/12 to the variance of the level's number.
        variance = (self.variance * (levels - 1) ** 2 + 1 / 12) / levels**2
        return replace(self, mean=dequantize(self.mean, levels, noise=0.5), variance=variance)

    def without(self, zeros: np.ndarray, ones: np.ndarray) -> Self:
        """Return the moments of the values that remain once these proportions of 0s and 1s go."""
        left = 1 - zeros - ones
        mean = (self.mean - ones) / left
        square = (self.variance + self.mean**2 - ones) / left
        # Where next to nothing is left, the pseudo-observation must not put these out of range.
        variance = (square - mean**2).clip(1e-8, 1 / 4)
        rest = (self.zeros - zeros) / left, (self.ones - ones) / left
        return type(self)(mean.clip(0.01, 0.99), variance, *rest)

    def split(self, count: int) -> tuple[list[Self], list[np.ndarray]]:
        """Return the moments and the weights that a mixture's components start from.

        They must differ, or they would learn alike. So they run from low and narrow to high and
        wide, and where the data piles up at 0, the first takes that pile.
        """
        has_pile = self.zeros > PILE
        nothing = np.zeros_like(self.mean)
        rest = self.without(self.zeros, nothing)._where(has_pile, self)
        parts = [rest._shifted(step) for step in np.linspace(-0.5, 0.5, count)]
        # A spike just inside 0, so that every family has a finite start for it.
        pile = type(self)(
            mean=nothing + 1e-3, variance=nothing + 1e-6, zeros=nothing + 0.99, ones=nothing
        )
        parts[0] = pile._where(has_pile, parts[0])
        first = np.where(has_pile, self.zeros, 1 / count)
        other = (1 - first) / (count - 1)
        return parts, [first, *[other] * (count - 1)]

    def _shifted(self, step: float) -> Self:
        """Move the mean by about `step` standard deviations, and scale those by 2 to that power.

        The move is made on the logit, so that the mean stays inside.
        """
        spread_of_logit = np.sqrt(self.variance) / (self.mean * (1 - self.mean))
        mean = sigmoid(logit(self.mean) + step * spread_of_logit.clip(max=2))
        return replace(self, mean=mean, variance=self.variance * 4**step)

    def _where(self, condition: np.ndarray, other: Self) -> Self:
        """Take these moments where the condition holds, and the other's elsewhere."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.where(condition, own, others) for own, others in pairs))


@dataclass(frozen=True)
class Tally:
    """Sums over the values that are present, for each column. Those of several batches add up."""

    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    zeros: np.ndarray
    ones: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """Sum the rows, in which NaN is missing."""
        present = ~np.isnan(rows)
        terms = present, rows, rows * rows, rows == 0, rows == 1
        return cls(*(term.sum(axis=0, where=present, dtype=float) for term in terms))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def boundary_fraction(self) -> float:
        """The proportion of exact 0s and 1s, over all columns."""
        return float((self.zeros + self.ones).sum() / max(self.count.sum(), 1))

    @property
    def moments(self) -> Moments:
        """One uniform pseudo-observation keeps a constant or an empty column inside (0, 1)."""
        count = self.count + 1
        mean = (self.total + 1 / 2) / count
        variance = (self.squares + 1 / 3) / count - mean**2
        zeros = (self.zeros + _PSEUDO_COUNT) / count
        ones = (self.ones + _PSEUDO_COUNT) / count
        return Moments(mean, variance, zeros, ones)
