"""Masses at exactly 0 and 1, beside any law."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from ..core.arrays import Array, broadcast_shapes, floats, log_total, logsumexp, namespace
from ..core.cells import Cell
from .base import Law
from .noise import Noise, Purpose


class Ways(NamedTuple):
    """For each observation, whether it can have come from 0, from the law inside, and from 1."""

    zero: Array
    inside: Array
    one: Array


class Shares(NamedTuple):
    """The log probabilities of 0, of the law inside and of 1. An end with no mass has None."""

    zero: Array | None
    inside: Array
    one: Array | None

    @classmethod
    def of_odds(cls, zero: Array | None, one: Array | None) -> Self:
        """Make the shares from each end's log odds against the inside."""
        given = [odds for odds in (zero, one) if odds is not None]
        if not given:
            return cls(None, 0.0, None)
        xp = namespace(*given)
        every = xp.broadcast_arrays(xp.zeros_like(given[0]), *given)
        total = logsumexp(xp.stack(every), axis=0)
        return cls(
            zero=None if zero is None else zero - total,
            inside=-total,
            one=None if one is None else one - total,
        )

    @property
    def has_masses(self) -> bool:
        return self.zero is not None or self.one is not None

    def probabilities(self) -> list[Array]:
        """Give the probabilities of 0, of the inside and of 1."""
        return [0.0 if share is None else namespace(share).exp(share) for share in self]

    def mean(self, inside_mean: Array, top: int = 1) -> Array:
        """Give the mean of the whole, from that of the law inside."""
        if not self.has_masses:
            return inside_mean
        _, inside, one = self.probabilities()
        return inside * inside_mean + one * top

    def _masses(self, ways: Ways) -> list[tuple[Array, Array]]:
        """Pair each end that has a mass with the observations that can have come from it."""
        pairs = (ways.zero, self.zero), (ways.one, self.one)
        return [(way, share) for way, share in pairs if share is not None]

    def log_of_one_way(self, ways: Ways, score: Array) -> Array:
        """Score observations that have one way each, given the score of the law inside."""
        total = self.inside + score
        for way, share in self._masses(ways):
            total = namespace(total).where(way, share, total)
        return total

    def log_of_any_way(self, ways: Ways, score: Array) -> Array:
        """Score observations that may have several ways, such as a cell that reaches an end."""
        xp = namespace(score)
        within = self.inside + score
        if ways.inside is not True:
            within = xp.where(ways.inside, within, -xp.inf)
        at_ends = [xp.where(way, share, -xp.inf) for way, share in self._masses(ways)]
        return log_total(xp.stack(xp.broadcast_arrays(within, *at_ends)), axis=0)


@dataclass(frozen=True)
class WithEnds(Law):
    """With the `shares`' probabilities the value is 0 or the top, and otherwise the base's."""

    base: Law
    shares: Shares

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.base.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return broadcast_shapes(self.base.shape, getattr(self.shares.inside, "shape", ()))

    @property
    def top(self) -> int:
        return self.base.top

    @property
    def point_inside(self) -> Array:
        return self.base.point_inside

    @property
    def masses_at_ends(self) -> tuple[bool, bool]:
        at_zero, at_top = self.base.masses_at_ends
        return at_zero or self.shares.zero is not None, at_top or self.shares.one is not None

    @property
    def has_tables(self) -> bool:
        return self.base.has_tables

    def log_prob(self, x: Array) -> Array:
        inner = self.base.point_inside
        base_has_zero, base_has_top = self.base.masses_at_ends
        with self.library.constants((x, inner)):
            _, x = floats(self.example, x)
            xp = namespace(x)
            nowhere = xp.zeros_like(x, dtype=xp.bool)
            at_zero = nowhere if self.shares.zero is None else x == 0
            at_top = nowhere if self.shares.one is None else x == self.top
            # Beside a mass a density counts for nothing, and it or its gradient may be infinite.
            zero_alone = nowhere if base_has_zero else at_zero
            top_alone = nowhere if base_has_top else at_top
            is_inside = ~(zero_alone | top_alone)
            safe = xp.where(is_inside, x, inner)
        score = self.base.log_prob(safe)
        ways = Ways(at_zero, is_inside, at_top)
        if base_has_zero or base_has_top:
            return self.shares.log_of_any_way(ways, score)
        return self.shares.log_of_one_way(ways, score)

    def log_cell(self, cell: Cell) -> Array:
        ways = Ways(cell.below == 0, True, cell.above == 0)
        return self.shares.log_of_any_way(ways, self.base.log_cell(cell))

    @property
    def mean(self) -> Array:
        return self.shares.mean(self.base.mean, self.top)

    @property
    def variance(self) -> Array:
        zero, inside, one = self.shares.probabilities()
        mean = self.base.mean
        # Between the three ways, each pair adds its probabilities times its squared distance.
        from_inside = zero * mean**2 + one * (self.top - mean) ** 2
        return inside * (self.base.variance + from_inside) + zero * one * self.top**2

    def placed(self, x: Array, u: Array) -> Array:
        """Move some draws of the base to the ends, as the uniform numbers u decide."""
        xp = namespace(x)
        zero, _, one = self.shares.probabilities()
        is_zero = u < zero
        is_top = 1 - u <= one
        return xp.where(is_zero, 0.0, xp.where(is_top, float(self.top), x))

    def draw(self, noise: Noise) -> Array:
        """Draw one value for each entry of the base, which must have the whole shape."""
        x = self.base.draw(noise)
        if not self.shares.has_masses:
            return x
        return self.placed(x, noise.uniform(Purpose.ENDS, x))
