"""How each array library runs the laws best. torch and JAX enter theirs as they are imported."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ParamSpec, TypeVar

from .. import core
from ..core import cells
from ..core.arrays import Array, is_jax, is_torch
from ..core.cells import Cell

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Library:
    """The plain formulas, which serve any arrays."""

    @staticmethod
    def constants(values: object) -> AbstractContextManager[object]:
        """Open a block that is computed once, and not at each call, if these are constants."""
        return nullcontext()

    @staticmethod
    def compiled(
        function: Callable[Arguments, Result], *static: str
    ) -> Callable[Arguments, Result]:
        """Compile a function of the core. `static` names its arguments that are no arrays."""
        return function

    def cb_log_prob(self, logits: Array, x: Array) -> Array:
        return core.log_prob(logits, x)

    def cb_log_cell(self, logits: Array, cell: Cell) -> Array:
        return cells.log_prob(logits, cell)

    def cb_log_level(self, logits: Array, index: Array, count: int) -> Array:
        """Give the log probability of one of `count` equal cells."""
        with self.constants(index):
            cell = Cell.of_index(index, count)
        return self.cb_log_cell(logits, cell)

    def sinh_link(self, output: Array) -> Array:
        return core.sinh_link(output)


LIBRARIES = dict.fromkeys(("numpy", "torch", "jax"), Library())


def library_of(x: Array) -> Library:
    if is_torch(x):
        return LIBRARIES["torch"]
    return LIBRARIES["jax" if is_jax(x) else "numpy"]
