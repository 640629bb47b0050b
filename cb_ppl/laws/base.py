"""What a law is."""

from ..core.arrays import Array, broadcast_shapes, floats, like
from ..core.cells import Cell
from .library import Library, library_of
from .noise import Noise


class Law:
    """The distribution of a number in [0, 1], for each entry of some parameters that broadcast."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        """The arrays that define the law. The first decides its library, type and device."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return broadcast_shapes(*(parameter.shape for parameter in self.parameters))

    @property
    def example(self) -> Array:
        """A zero of the parameters' library, type and device."""
        with self.library.constants(()):
            return like(0, self.parameters[0])

    @property
    def library(self) -> Library:
        return library_of(self.parameters[0])

    @property
    def top(self) -> int:
        """The largest value. It is not 1 where the values count cells."""
        return 1

    @property
    def point_inside(self) -> Array:
        """A value at which there is a density."""
        return 0.5

    @property
    def masses_at_ends(self) -> tuple[bool, bool]:
        """Whether `log_prob` is a probability at 0, and whether it is at `top`."""
        return False, False

    @property
    def has_tables(self) -> bool:
        """Whether its cells need tables, which are costly to make for cells that are traced."""
        return False

    def log_prob(self, x: Array) -> Array:
        """Give the log density, or the log probability of a value that has a mass."""
        raise NotImplementedError

    def log_cell(self, cell: Cell) -> Array:
        """Give the log probability of a closed interval."""
        with self.library.constants(cell):
            low, high = floats(cell.below, 1 - cell.above)
        return self.log_interval(low, high)

    def log_interval(self, low: Array, high: Array) -> Array:
        """Do `log_cell` from the interval's ends. A law defines one of the two, or both."""
        with self.library.constants((low, high)):
            cell = Cell.between(low, high)
        return self.log_cell(cell)

    @property
    def mean(self) -> Array:
        raise NotImplementedError

    @property
    def variance(self) -> Array:
        raise NotImplementedError

    def draw(self, noise: Noise) -> Array:
        """Draw one value for each entry of `shape`."""
        raise NotImplementedError
