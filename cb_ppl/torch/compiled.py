"""The scores that have a compiled kernel.

Each function gives None where no kernel serves, and its caller then goes on as without Numba. That
depends on the arguments alone, so a resumed run repeats its digits. The kernels' modules load
Numba, so each is imported only where it is called.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .. import core
from ..compiled.options import Grid, Reading
from ..core import cells
from ..core.arrays import Array
from ..core.recipe import BEND
from ..core.simplex_contour import SINGLE
from ..heads import Design, families
from ..heads.design import edges_of
from ..methods.losses import level_index, level_slack
from ..methods.simplex import log_prob as simplex_log_prob
from . import simplex
from .one_pass import Score, Walk, is_readable, serves
from .threads import TorchThreads

if TYPE_CHECKING:
    from ..compiled.simplex import Curve

_LEAST_COLUMNS = 128
"""Shorter rows would leave a head's vectors half empty, so then all rows are joined into one."""
_LEAST_PARTS = 16
"""With fewer, torch's kernel is as fast, since it works on many rows at once."""


@cache
def _grid(levels: int) -> Grid:
    """Make the grid for data in [0, 1]. Half precision may miss it, and is then checked anew."""
    slack = level_slack(levels, torch.finfo(torch.float32).eps)
    return Grid(levels=int(levels), top=1.0, slack=float(slack))


def cb_log_prob(
    logits: Tensor, x: Array, levels: int = 0, scale: float | None = None
) -> Tensor | None:
    """Give the CB's log densities at x in [0, 1], or the log probabilities of x's levels.

    Given a scale, it is their sum times that.
    """
    if not serves(logits, x, logits.shape):
        return None
    return _CB(_grid(levels), scale)(logits, x)


def cb_log_level(logits: Tensor, index: Tensor, count: int, scale: float | None) -> Tensor | None:
    """Do `cb_log_prob` for the numbers of `count` equal cells."""
    if count == 1 or not serves(logits, index, logits.shape):
        return None
    grid = Grid(levels=int(count), top=count - 1.0, slack=0.0)
    return _CB(grid, scale)(logits, index)


@dataclass
class _CB(Score):
    """The CB's score. Its tensors are the logits and the data."""

    grid: Grid
    scale: float | None

    is_linear_in_data = True

    def plain(self, *tensors: Tensor) -> Tensor:
        logits, x = tensors
        levels, top, _ = self.grid
        if levels:
            index = (x * ((levels - 1) / top)).round()
            scores = cells.log_prob(logits, cells.Cell.of_index(index, levels))
        else:
            scores = core.log_prob(logits, x)
        return scores if self.scale is None else self.scale * scores.sum()

    def stand_in(self, x: Tensor) -> Tensor:
        return x.new_zeros(())

    def compute(self, with_slopes: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ..compiled import cb

        walk = Walk.through(tensors[0])
        logits, x = (walk.array(tensor, -1) for tensor in tensors)
        found = cb.score(logits, x, self.grid, self.scale, with_slopes, TorchThreads())
        if found is None:
            return None
        values, slopes = found
        value = walk.tensor(values) if self.scale is None else torch.from_numpy(values)
        return [value, walk.tensor(slopes)] if with_slopes else [value]


def head_log_prob(
    design: Design, output: Tensor, widths: Tensor | None, x: Tensor
) -> Tensor | None:
    """Score x in [0, 1] under a head's output of shape (…, outputs)."""
    if design.ends or not serves(output, x, output.shape[:-1]):
        return None
    reading = _reading(design)
    if reading is None:
        return None
    score = _Head(design, reading, _grid(design.levels))
    if widths is None:
        return score(output, x)
    if not is_readable(widths) or widths.shape != (design.levels,):
        return None
    edges = edges_of(widths)
    return score(output, x, edges) if edges.isfinite().all() else None


def _reading(design: Design) -> Reading | None:
    """Tell a kernel how to read the outputs. A family with no kernel gives None.

    So does a subclass that reads its outputs otherwise.
    """
    family = design.family
    components = int(design.components)

    def inherits(parent: type, *methods: str) -> bool:
        return all(getattr(type(family), name, None) is getattr(parent, name) for name in methods)

    if isinstance(family, families.Logistic) and inherits(families.Logistic, "law"):
        low, high = family.log_scales(design.levels)
        return Reading(is_logistic=True, components=components, bend=0.0, low=low, high=high)
    if isinstance(family, families.CB) and inherits(families.CB, "law", "logits", "capped"):
        cap = math.inf if family.max_logit is None else float(family.max_logit)
        bend = BEND if family.link == "sinh" else 0.0
        return Reading(is_logistic=False, components=components, bend=bend, low=-cap, high=cap)
    return None


@dataclass
class _Head(Score):
    """A head's score. Its tensors are the output, the data, and any learned cells' edges."""

    design: Design
    reading: Reading
    grid: Grid

    def plain(self, *tensors: Tensor) -> Tensor:
        output, x, *edges = tensors
        law = self.design.law_between(output.movedim(-1, 0), edges[0] if edges else None)
        return law.log_prob(level_index(x, self.grid.levels, None) if self.grid.levels else x)

    @staticmethod
    def _walk(output: Tensor) -> tuple[Walk, int]:
        """Choose the walk, and count its columns: the values side by side for each output."""
        walk = Walk.through(output)
        last = output.ndim - 1
        after = walk.order[walk.order.index(last) + 1 :]
        columns = math.prod(output.shape[axis] for axis in after)
        if columns >= _LEAST_COLUMNS:
            return walk, columns
        joined = Walk(output.shape, [last, *walk.without_last_axis().order])
        return joined, math.prod(output.shape[:-1])

    def compute(self, with_slopes: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ..compiled import heads

        output, x, *edges = tensors
        walk, columns = self._walk(output)
        of_values = walk.without_last_axis()
        found = heads.score(
            walk.array(output, -1, output.shape[-1], columns),
            of_values.array(x, -1, columns),
            edges[0].numpy(force=True) if edges else None,
            self.reading,
            self.grid,
            with_slopes,
            TorchThreads(),
        )
        if found is None:
            return None
        values, slopes, edge_slopes = found
        value = of_values.tensor(values).contiguous()  # as the plain operations leave it
        if not with_slopes:
            return [value]
        return [value, walk.tensor(slopes), *map(of_values.tensor, edge_slopes)]

    def others(self, grad: Tensor, kept: Sequence[Tensor], *tensors: Tensor) -> list[Tensor]:
        from ..compiled import heads

        output, x, *edges = tensors
        if not edges:
            return []
        walk = self._walk(output)[0].without_last_axis()
        arrays = (walk.array(tensor, -1) for tensor in (x, grad, *kept))
        return [torch.from_numpy(heads.edge_gradient(self.grid, *arrays))]


def cc_log_prob(logits: Tensor, x: Array, tolerance: float) -> Tensor | None:
    """Give the continuous categorical's log density, if shares add up to 1 within a tolerance."""
    if not serves(logits, x, logits.shape) or x.shape[-1:] != logits.shape[-1:]:
        return None
    return _Simplex(tolerance)(logits, x) if logits.shape[-1] >= _LEAST_PARTS else None


@cache
def _curve() -> "Curve":
    from ..compiled.simplex import Curve

    return Curve.of(SINGLE.nodes.joined(), SINGLE.log_weights.joined())


@dataclass
class _Simplex(Score):
    """The continuous categorical's score. Its tensors are the logits and the shares."""

    tolerance: float

    is_linear_in_data = True

    def plain(self, *tensors: Tensor) -> Tensor:
        logits, x = tensors
        return simplex_log_prob(logits, x, simplex.log_normalizer)

    def stand_in(self, x: Tensor) -> Tensor:
        return x.new_full(x.shape[-1:], 1 / x.shape[-1])

    def compute(self, with_slopes: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ..compiled import simplex as kernel

        shape = tensors[0].shape
        walk = Walk(shape, list(range(len(shape))))
        logits, x = (walk.array(tensor, -1, shape[-1]) for tensor in tensors)
        found = kernel.score(logits, x, self.tolerance, _curve(), with_slopes, TorchThreads())
        if found is None:
            return None
        values, slopes = found
        value = walk.without_last_axis().tensor(values)
        return [value, walk.tensor(slopes)] if with_slopes else [value]
