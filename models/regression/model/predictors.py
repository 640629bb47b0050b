"""The container that names a model's predictors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from cb_ppl.core.arrays import Array

Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True)
class ByPredictor(Generic[Item]):
    """One item for each predictor, such as its terms, their designs, or its values.

    Iteration gives the mean's, the dispersion's, and then each of the ends'. That is the order in
    which `docs/laplace.md` numbers them.
    """

    mean: Item
    dispersion: Item
    ends: tuple[Item, ...]
    """One item for each end that has a mass."""

    @staticmethod
    def of(items: Iterable[Other]) -> "ByPredictor[Other]":
        """Collect items that come in the order of iteration."""
        mean, dispersion, *ends = items
        return ByPredictor(mean, dispersion, tuple(ends))

    def __iter__(self) -> Iterator[Item]:
        return iter((self.mean, self.dispersion, *self.ends))

    def __len__(self) -> int:
        return 2 + len(self.ends)

    def map(self, function: Callable[[Item], Other]) -> "ByPredictor[Other]":
        return ByPredictor.of(function(item) for item in self)

    def with_mean(self, mean: Item) -> "ByPredictor[Item]":
        return ByPredictor(mean, self.dispersion, self.ends)


Predictors = ByPredictor[Array]
"""The predictors' values. Each has the shape (…, rows), or (…, 1) if all rows share it."""
