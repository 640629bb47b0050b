"""What a head's start, and the choice of its options, need to know of the data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core import dequantize
from ..core.logits import logit, sigmoid

PILE = 0.25
"""Past this share at an end the data is like ink on paper, and a mixture gives that a component."""
_IMAGINED_AT_END = 0.1
"""So much of an item is imagined at each end, which keeps the ends' log odds finite."""


@dataclass(frozen=True)
class Moments:
    """The data's moments and its shares at the ends, with an entry for each channel or column."""

    mean: np.ndarray
    variance: np.ndarray
    zeros: np.ndarray
    """The share at 0, or on the lowest level."""
    ones: np.ndarray

    def dequantised(self, levels: int) -> Self:
        """Spread each level over its cell. Data with no levels stays as it is."""
        if not levels:
            return self
        # Within its cell a value is uniform, which adds 1/12 to the variance of the level's number.
        variance = (self.variance * (levels - 1) ** 2 + 1 / 12) / levels**2
        return replace(self, mean=dequantize(self.mean, levels, noise=0.5), variance=variance)

    def without(self, zeros: np.ndarray, ones: np.ndarray) -> Self:
        """Give what is left when these shares of 0s and 1s are taken out."""
        left = 1 - zeros - ones
        mean = (self.mean - ones) / left
        square = (self.variance + self.mean**2 - ones) / left
        # Where next to nothing is left, the imagined item must not put these out of range.
        variance = (square - mean**2).clip(1e-8, 1 / 4)
        shares = (self.zeros - zeros) / left, (self.ones - ones) / left
        return type(self)(mean.clip(0.01, 0.99), variance, *shares)

    def split(self, count: int) -> tuple[list[Self], list[np.ndarray]]:
        """Give the moments and the weights that a mixture's components start from.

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
    def of(cls, rows: np.ndarray, stored: np.ndarray | None = None) -> Self:
        """Sum the rows, in which NaN is missing.

        If they were dequantised, `stored` has the ends.
        """
        stored = rows if stored is None else stored
        present = ~np.isnan(rows)
        terms = present, rows, rows * rows, stored == 0, stored == 1
        return cls(*(term.sum(axis=0, where=present, dtype=float) for term in terms))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def share_at_ends(self) -> float:
        """The share of exact 0s and 1s, over all columns."""
        return float((self.zeros + self.ones).sum() / max(self.count.sum(), 1))

    @property
    def moments(self) -> Moments:
        """One imagined item, uniform on [0, 1], keeps a constant or an empty column inside."""
        count = self.count + 1
        mean = (self.total + 1 / 2) / count
        variance = (self.squares + 1 / 3) / count - mean**2
        zeros = (self.zeros + _IMAGINED_AT_END) / count
        ones = (self.ones + _IMAGINED_AT_END) / count
        return Moments(mean, variance, zeros, ones)
