"""The log probabilities that have a Numba kernel.

Each function returns None if no kernel applies, and its caller then uses torch's operations. The
choice depends only on the arguments, so a resumed run is reproducible. The kernels' modules load
Numba, so each is imported where it is called.
"""

import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .. import heads
from ..core import cb, simplex
from ..core.arrays import Array
from ..core.base import Bin
from ..core.checks import level_slack
from ..heads import Design, edges_of
from . import _simplex
from ._numba import Grid, HeadOptions
from ._numba.autograd import Layout, LogProb, is_readable

if TYPE_CHECKING:
    from ._numba.simplex import Contour

MIN_SIZE = 2**14
"""The fewest parameters that use a kernel. Fewer would not repay the time to load Numba."""
_MIN_COLUMNS = 128
"""A head's rows are joined into one if shorter, since they would leave vector lanes idle."""
_MIN_PARTS = 16
"""With fewer parts torch is as fast, since it vectorises across rows."""


def cb_log_prob(
    logits: Tensor, x: Array, levels: int = 0, scale: float | None = None
) -> Tensor | None:
    """Return the CB's log densities at x in [0, 1], or the log probabilities of x's levels.

    With a scale, return their sum times the scale.
    """
    if not _kernel_applies(logits, x, logits.shape):
        return None
    return _CB(_grid(levels), scale)(logits, x)


def cb_log_level(logits: Tensor, index: Tensor, count: int, scale: float | None) -> Tensor | None:
    """Like `cb_log_prob`, for the indices of `count` equal bins."""
    if count == 1 or not _kernel_applies(logits, index, logits.shape):
        return None
    grid = Grid(levels=int(count), top=count - 1.0, slack=0.0)
    return _CB(grid, scale)(logits, index)


def head_log_prob(
    design: Design, output: Tensor, widths: Tensor | None, x: Tensor
) -> Tensor | None:
    """Return the log probability of x in [0, 1] under a head's output of shape (…, outputs)."""
    if design.ends or design.coupled or not _kernel_applies(output, x, output.shape[:-1]):
        return None
    options = _head_options(design)
    if options is None:
        return None
    log_prob = _Head(design, options, _grid(design.levels))
    if widths is None:
        return log_prob(output, x)
    if not is_readable(widths) or widths.shape != (design.levels,):
        return None
    edges = edges_of(widths)
    return log_prob(output, x, edges) if edges.isfinite().all() else None


def cc_log_prob(logits: Tensor, x: Array, tolerance: float) -> Tensor | None:
    """Return the continuous categorical's log density, if x sums to 1 within the tolerance."""
    if not _kernel_applies(logits, x, logits.shape) or x.shape[-1:] != logits.shape[-1:]:
        return None
    return _Simplex(tolerance)(logits, x) if logits.shape[-1] >= _MIN_PARTS else None


@cache
def has_numba() -> bool:
    """True if Numba is installed, can be imported, and is not disabled."""
    if not find_spec("numba"):
        return False
    try:
        return not import_module("numba").config.DISABLE_JIT
    except ImportError as error:  # as when NumPy is newer than Numba supports
        warnings.warn(f"cb-ppl runs without its compiled kernels: {error}", stacklevel=1)
        return False


def _kernel_applies(parameters: Tensor, x: object, batch_shape: Sequence[int]) -> bool:
    """True if a kernel can take these parameters and data.

    Parameters that broadcast over several values are left to torch, which normalises each once.
    """
    if not (is_readable(parameters) and parameters.numel() >= MIN_SIZE):
        return False
    if not is_readable(x) or x.requires_grad or x.ndim > len(batch_shape):
        return False
    sizes = zip(x.shape[::-1], batch_shape[::-1], strict=False)
    return all(size in (1, full) for size, full in sizes) and not _is_recorded(x) and has_numba()


def _is_recorded(x: Tensor) -> bool:
    """True if `make_fx` would record a kernel's result as a constant, or tensors are fake.

    Modes that only observe must not count, or a checkpoint could recompute by another path.
    """
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracing is None:
        return False
    return tracing.get_innermost_proxy_mode() is not None or type(x.detach()) is not Tensor


@cache
def _grid(levels: int) -> Grid:
    """Return the grid for data in [0, 1]. Half-precision data may miss it, and then falls back."""
    slack = level_slack(levels, torch.finfo(torch.float32).eps)
    return Grid(levels=int(levels), top=1.0, slack=float(slack))


@dataclass
class _CB(LogProb):
    """The CB's log probability. Its tensors are the logits and the data."""

    grid: Grid
    scale: float | None

    is_linear_in_data = True

    def plain(self, *tensors: Tensor) -> Tensor:
        logits, x = tensors
        levels, top, _ = self.grid
        if levels:
            index = (x * ((levels - 1) / top)).round()
            log_probs = cb.log_bin(logits, Bin.of_index(index, levels))
        else:
            log_probs = cb.log_prob(logits, x)
        return log_probs if self.scale is None else self.scale * log_probs.sum()

    def data_to_save(self, x: Tensor) -> Tensor:
        return x.new_zeros(())

    def compute(self, with_gradients: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ._numba import cb as kernel

        layout = Layout.of(tensors[0])
        logits, x = (layout.array(tensor, -1) for tensor in tensors)
        results = kernel.log_prob(logits, x, self.grid, self.scale, with_gradients)
        if results is None:
            return None
        values, gradients = results
        value = layout.tensor(values) if self.scale is None else torch.from_numpy(values)
        return [value, layout.tensor(gradients)] if with_gradients else [value]


def _head_options(design: Design) -> HeadOptions | None:
    """Return None for a family with no kernel, or a subclass that reads its outputs differently."""
    family = design.family
    components = int(design.components)

    def inherits(parent: type, *methods: str) -> bool:
        return all(getattr(type(family), name, None) is getattr(parent, name) for name in methods)

    if isinstance(family, heads.Logistic) and inherits(heads.Logistic, "distribution", "scale"):
        low, high = family.log_scales(design.levels)
        return HeadOptions(is_logistic=True, components=components, bend=0.0, low=low, high=high)
    if isinstance(family, heads.CB) and inherits(heads.CB, "distribution", "logits", "capped"):
        cap = math.inf if family.max_logit is None else float(family.max_logit)
        bend = cb.BEND if family.link == "sinh" else 0.0
        return HeadOptions(is_logistic=False, components=components, bend=bend, low=-cap, high=cap)
    return None


@dataclass
class _Head(LogProb):
    """A head's log probability. Its tensors are the output, the data, and any learned bin edges."""

    design: Design
    options: HeadOptions
    grid: Grid

    def plain(self, *tensors: Tensor) -> Tensor:
        output, x, *edges = tensors
        distribution = self.design.distribution(output.movedim(-1, 0), edges[0] if edges else None)
        return distribution.log_prob(self.design.unchecked(x))

    @staticmethod
    def _layout(output: Tensor) -> tuple[Layout, int]:
        """Return the layout and its number of columns: the adjacent values of one output."""
        layout = Layout.of(output)
        last = output.ndim - 1
        after = layout.order[layout.order.index(last) + 1 :]
        columns = math.prod(output.shape[axis] for axis in after)
        if columns >= _MIN_COLUMNS:
            return layout, columns
        joined = Layout(output.shape, [last, *layout.without_last_axis().order])
        return joined, math.prod(output.shape[:-1])

    def compute(self, with_gradients: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ._numba import heads as kernel

        output, x, *edges = tensors
        layout, columns = self._layout(output)
        value_layout = layout.without_last_axis()
        results = kernel.log_prob(
            layout.array(output, -1, output.shape[-1], columns),
            value_layout.array(x, -1, columns),
            edges[0].numpy(force=True) if edges else None,
            self.options,
            self.grid,
            with_gradients,
        )
        if results is None:
            return None
        values, gradients, edge_gradients = results
        value = value_layout.tensor(values).contiguous()  # as torch's operations return it
        if not with_gradients:
            return [value]
        return [value, layout.tensor(gradients), *map(value_layout.tensor, edge_gradients)]

    def extra_gradients(
        self, grad: Tensor, kept: Sequence[Tensor], *tensors: Tensor
    ) -> list[Tensor]:
        from ._numba import heads as kernel

        output, x, *edges = tensors
        if not edges:
            return []
        layout = self._layout(output)[0].without_last_axis()
        arrays = (layout.array(tensor, -1) for tensor in (x, grad, *kept))
        return [torch.from_numpy(kernel.edge_gradient(self.grid, *arrays))]


@cache
def _contour() -> "Contour":
    from ._numba.simplex import Contour

    return Contour.of(simplex.SINGLE.nodes.joined(), simplex.SINGLE.log_weights.joined())


@dataclass
class _Simplex(LogProb):
    """The continuous categorical's log density. Its tensors are the logits and the proportions."""

    tolerance: float

    is_linear_in_data = True

    def plain(self, *tensors: Tensor) -> Tensor:
        logits, x = tensors
        return simplex.log_prob(logits, x, _simplex.log_normalizer)

    def data_to_save(self, x: Tensor) -> Tensor:
        return x.new_full(x.shape[-1:], 1 / x.shape[-1])

    def compute(self, with_gradients: bool, *tensors: Tensor) -> list[Tensor] | None:
        from ._numba import simplex as kernel

        shape = tensors[0].shape
        layout = Layout(shape, list(range(len(shape))))
        logits, x = (layout.array(tensor, -1, shape[-1]) for tensor in tensors)
        results = kernel.log_prob(logits, x, self.tolerance, _contour(), with_gradients)
        if results is None:
            return None
        values, gradients = results
        value = layout.without_last_axis().tensor(values)
        return [value, layout.tensor(gradients)] if with_gradients else [value]
