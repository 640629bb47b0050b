"""The few things in which NumPy, torch and JAX differ. Neither framework is loaded from here."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

if hasattr(np, "cumulative_sum"):  # from 2.1 on, NumPy has the whole array API itself
    _NUMPY: Any = np
else:
    _NUMPY = import_module("array_api_compat.numpy")

Array: TypeAlias = Any
"""A NumPy array, a torch tensor or a JAX array."""

State = TypeVar("State")
Function = TypeVar("Function", bound=Callable[..., Any])
_PLAIN = np.ndarray, np.generic, float
"""The types that belong to neither framework."""
_MOST_FILLED = 2**15
"""Every float type holds this. `torch.full` raises for a number that overflows."""
_SERIES_REACH, _SERIES_TERMS = 0.35, 7
"""On either side of this reach, `expm1` keeps float32's digits to 2e-7."""


def is_torch(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_jax(x: object) -> bool:
    # torch's compiler refuses to run JAX's own check of an instance on a tensor.
    return "jax" in sys.modules and not is_torch(x) and isinstance(x, sys.modules["jax"].Array)


def namespace(*values: object) -> Any:
    """Give the array API of these values. (`array_namespace` warns under `torch.compile`.)"""
    xp = _NUMPY
    for value in values:  # a plain loop, since small fits spend a tenth of their time here
        if isinstance(value, _PLAIN):
            continue
        if is_torch(value):
            import array_api_compat.torch

            return array_api_compat.torch
        if is_jax(value):
            xp = sys.modules["jax"].numpy
    return xp


def floats(*values: Array) -> list[Array]:
    """Make the values arrays of one library and one float type, at least 32 bits wide."""
    xp = namespace(*values)
    typed = [value for value in values if is_torch(value) or hasattr(value, "dtype")]
    tensors = [value for value in typed if is_torch(value)]
    if tensors:
        return _float_tensors(values, tensors)
    inexact = [value for value in typed if xp.issubdtype(value.dtype, xp.floating)]
    widest = xp.result_type(*inexact or [float])
    dtype = xp.result_type(widest, xp.float32)
    return [xp.asarray(value, dtype=dtype) for value in values]


def _float_tensors(values: Sequence[Array], tensors: list[Array]) -> list[Array]:
    """Do `floats` for torch. The `tensors` among the values decide the type and the device."""
    torch = sys.modules["torch"]
    widths = [tensor.dtype.itemsize for tensor in tensors if tensor.is_floating_point()]
    width = max(widths or [torch.get_default_dtype().itemsize])
    dtype = torch.float64 if width == 8 else torch.float32
    remote = [tensor for tensor in tensors if not tensor.is_cpu]
    device = (remote or tensors)[0].device

    converted = []
    for value in values:
        if not is_torch(value):
            converted.append(_new_tensor(value, dtype, device))
        elif _is_one_number(value, device):
            # As in torch's own arithmetic, a single number follows the others to their device.
            converted.append(value.to(device, dtype))
        else:
            converted.append(value.to(value.device, dtype))
    return converted


def _new_tensor(value: Array, dtype: Any, device: Any) -> Array:
    """Make a tensor.

    An accelerator fills a single number in itself, where a copy would make the host wait.
    """
    torch = sys.modules["torch"]
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError("The array has masked values. Leave them out, or mask the distribution.")
    if device.type != "cpu" and isinstance(value, int | float) and abs(value) < _MOST_FILLED:
        return torch.full((), value, dtype=dtype, device=device)
    return torch.tensor(value, dtype=dtype, device=device)


def _is_one_number(x: Array, device: Any) -> bool:
    """Tell whether a tensor on another device is a single number, perhaps expanded by a plate."""
    if x.device == device:
        return False
    return all(size == 1 or not step for size, step in zip(x.shape, x.stride(), strict=True))


def like(constant: Array, x: Array) -> Array:
    """Give a constant the library, type and device of x."""
    if is_torch(x):
        torch = sys.modules["torch"]
        # Tables are large, so their memory is shared where torch allows it.
        shared = isinstance(constant, np.ndarray) and (_is_compiling() or constant.flags.writeable)
        if shared:
            return torch.as_tensor(constant, dtype=x.dtype, device=x.device)
        return _new_tensor(constant, x.dtype, x.device)
    return namespace(x).asarray(constant, dtype=x.dtype)


def table_like(table: Array, x: Array) -> Array:
    """Do `like` for a lasting table that nobody changes. An accelerator gets it only once."""
    if is_remote(x) and is_plain(x):
        return _uploaded(_ByIdentity(table), x.dtype, x.device)
    return like(table, x)


class _ByIdentity:
    """A key for an array or a list. It keeps that alive, so that no other can take its id."""

    def __init__(self, table: Array) -> None:
        self.table = table

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.table is self.table


@lru_cache(maxsize=64)
def _uploaded(key: _ByIdentity, dtype: Any, device: Any) -> Array:
    torch = sys.modules["torch"]
    with torch.inference_mode(False):  # or no later gradient could pass through it
        return torch.tensor(key.table, dtype=dtype, device=device)


def is_remote(x: Array) -> bool:
    """Tell whether x is a tensor on an accelerator, so that reading it makes the host wait."""
    return is_torch(x) and not x.is_cpu


def counting(count: int, x: Array) -> Array:
    """Give 0, 1, …, count − 1, with the library, type and device of x."""
    if is_torch(x):
        return sys.modules["torch"].arange(count, dtype=x.dtype, device=x.device)
    return like(np.arange(count), x)


def indices(constant: Array, x: Array) -> Array:
    """Convert numbers to integers that can index arrays such as x."""
    if is_torch(x):
        return sys.modules["torch"].as_tensor(constant, device=x.device).long()
    return namespace(x).asarray(constant).astype(int)


def is_double(x: Array) -> bool:
    return x.dtype == namespace(x).float64


def has_doubles(x: Array) -> bool:
    """Tell whether x can be widened to float64 at little cost. JAX and accelerators may lack it."""
    return is_double(x) or not (is_remote(x) or is_jax(x))


def smallest_normal(x: Array) -> float:
    """Give the smallest positive number that has all the digits of x's type."""
    return float(namespace(x).finfo(x.dtype).smallest_normal)


def largest_below_one(x: Array) -> float:
    """Give the last number before 1 in x's type. The spacing there is half of that above 1."""
    return 1 - float(namespace(x).finfo(x.dtype).eps) / 2


def off_the_ends(x: Array) -> Array:
    """Replace 0 and 1 by the nearest normal numbers between them, in the type of x."""
    return x.clip(smallest_normal(x), largest_below_one(x))


def stop_gradient(x: Array) -> Array:
    if is_torch(x):
        return x.detach()
    return sys.modules["jax"].lax.stop_gradient(x) if is_jax(x) else x


def is_traced(x: Array) -> bool:
    """Tell whether x stands in for values that Python must not read, as under jit or vmap."""
    if is_torch(x):
        torch = sys.modules["torch"]
        return bool(
            torch.compiler.is_compiling()
            or torch.jit.is_tracing()
            # The check that torch.autograd.Function.apply makes itself; it has no public name.
            or torch._C._are_functorch_transforms_active()
        )
    return is_jax(x) and isinstance(x, sys.modules["jax"].core.Tracer)


def has_tangent(x: Array) -> bool:
    """Tell whether torch's forward mode differentiates through x."""
    if not is_torch(x):
        return False
    return sys.modules["torch"].autograd.forward_ad.unpack_dual(x).tangent is not None


def is_subclassed(x: Array) -> bool:
    """Tell whether x is a tensor that may carry more than its values, such as Pyro's provenance."""
    if not is_torch(x):
        return False
    torch = sys.modules["torch"]
    return type(x) not in (torch.Tensor, torch.nn.Parameter)


def is_plain(x: Array) -> bool:
    """Tell whether a fast path may serve x: it is just values, with at most autograd's graph."""
    return not (is_traced(x) or is_subclassed(x) or has_tangent(x))


def is_constant(x: Array) -> bool:
    """Tell whether x can go through NumPy with nothing lost."""
    return is_plain(x) and not getattr(x, "requires_grad", False)


def _is_compiling() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def is_inferring() -> bool:
    """Tell whether torch is in inference mode. Its compiler cannot ask, and keeps no results."""
    return not _is_compiling() and sys.modules["torch"].is_inference_mode_enabled()


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """NumPy's is the faster, but would fix a size that torch's compiler keeps open."""
    library = sys.modules["torch"] if _is_compiling() else np
    return tuple(library.broadcast_shapes(*shapes))


def size_of(shape: tuple[int, ...]) -> float:
    """Count the values, for choosing a method. A size that is kept open counts as infinite."""
    size = math.prod(shape)
    return math.inf if _is_compiling() and not isinstance(size, int) else size


def untraced(function: Function) -> Function:
    """Have `torch.compile` call a function of plain Python values, and take its result as given."""

    def call(*arguments: Any) -> Any:  # the compiler would look through a cache around it
        return function(*arguments)

    # The mark of `torch.compiler.assume_constant_result`, which would need torch to be loaded.
    call._dynamo_marked_constant = True  # type: ignore[attr-defined]
    call.__name__ = function.__name__
    call.__doc__ = function.__doc__
    return cast(Function, call)


def to_numpy(x: Array) -> np.ndarray:
    return x.numpy(force=True) if is_torch(x) else np.asarray(x)


def take_rows(table: Array, rows: Array) -> Array:
    if is_torch(table):
        return sys.modules["torch"].nn.functional.embedding(rows, table)  # far faster than []
    return table[rows] if is_jax(table) else table.take(rows, axis=0)


def take_last(rows: Array, index: Array) -> Array:
    """Take rows[..., index] for whole numbers, which broadcast against the other axes."""
    xp = namespace(rows)
    shape = broadcast_shapes(rows.shape[:-1], index.shape)
    index = xp.broadcast_to(index, shape)[..., None]  # torch cannot map over a single index
    if size_of(rows.shape[:-1]) == 1:
        return xp.reshape(rows, (-1,))[index][..., 0]
    rows = xp.broadcast_to(rows, (*shape, rows.shape[-1]))
    # torch's `take_along_dim` would fix the sizes of an exported program.
    taken = rows.gather(-1, index) if is_torch(rows) else xp.take_along_axis(rows, index, axis=-1)
    return taken[..., 0]


def add_at(values: Array, places: Array, count: int) -> Array:
    """Make `count` sums along the last axis, and add each value to the one at its place."""
    shape = (*values.shape[:-1], count)
    if is_torch(values):
        return values.new_zeros(shape).index_add(-1, places, values)
    sums = namespace(values).zeros(shape, dtype=values.dtype)
    if is_jax(values):
        return sums.at[..., places].add(values)
    np.add.at(sums, (..., places), values)  # type: ignore[arg-type]
    return sums


def extremes(x: Array) -> tuple[float, float]:
    """Find the least and the greatest value. Both are NaN if any value is."""
    if is_remote(x):
        return extremes_of_each(x)[0]
    x = np.asarray(x) if is_jax(x) else x  # under jit, JAX would trace even a constant's
    least, most = x.detach().aminmax() if is_torch(x) else (x.min(), x.max())
    return least.item(), most.item()


def extremes_of_each(*arrays: Array) -> list[tuple[float, float]]:
    """Find the `extremes` of arrays of one type and device. The host waits once for them all."""
    if not is_remote(arrays[0]):
        return [extremes(x) for x in arrays]
    ends = [end for x in arrays for end in x.detach().aminmax()]
    pairs = sys.modules["torch"].stack(ends).reshape(-1, 2).tolist()
    return [(least, most) for least, most in pairs]


def move_axis(x: Array, source: int, target: int) -> Array:
    """Move an axis. torch gets `movedim`, since it cannot map over its own `moveaxis`."""
    return x.movedim(source, target) if is_torch(x) else namespace(x).moveaxis(x, source, target)


def contiguous(x: Array) -> Array:
    if is_torch(x):
        return x.contiguous()
    return x if is_jax(x) else np.ascontiguousarray(x)


def exact_matmul(constant: Array, x: Array) -> Array:
    """Multiply in full precision, whatever autocast or an accelerator would do to float32."""
    if is_jax(x):
        return namespace(x).matmul(like(constant, x), x, precision="highest")
    if is_remote(x):  # where float64 is slow or missing
        columns = table_like(constant, x).T
        return sum(column[:, None] * row for column, row in zip(columns, x, strict=True))
    wide = x.double() if is_torch(x) else x
    return namespace(x).astype(like(constant, wide) @ wide, x.dtype, copy=False)


def log_gamma(x: Array) -> Array:
    if is_torch(x):
        return x.lgamma()
    if is_jax(x):
        return sys.modules["jax"].lax.lgamma(x)
    from scipy.special import gammaln  # only the models, which have SciPy, come here

    return gammaln(x)


def log_sigmoid(x: Array) -> Array:
    if is_torch(x):
        return sys.modules["torch"].nn.functional.logsigmoid(x)
    return sys.modules["jax"].nn.log_sigmoid(x) if is_jax(x) else -np.logaddexp(0, -x)


def log_softmax(x: Array) -> Array:
    """Normalise log weights along the first axis."""
    return x.log_softmax(dim=0) if is_torch(x) else x - logsumexp(x, axis=0)


def sort(x: Array) -> Array:
    return namespace(x).sort(x, axis=-1)


def frozen(function: Callable[..., Array], *arrays: Array) -> Array:
    """Compute function(*arrays) as a constant. For many small steps NumPy beats eager torch."""
    constants = [stop_gradient(array) for array in arrays]
    first = constants[0]
    if not (is_torch(first) and first.is_cpu and all(map(is_plain, constants))):
        return function(*constants)
    with np.errstate(all="ignore"):
        return like(function(*map(to_numpy, constants)), first)


def repeat(times: int, step: Callable[[State], State], state: State) -> State:
    """Apply a step to an array or a tuple of arrays. JAX compiles the step once."""
    if is_jax(state[0] if isinstance(state, tuple) else state):
        return sys.modules["jax"].lax.fori_loop(0, times, lambda _, s: step(s), state)
    for _ in range(times):
        state = step(state)
    return state


def clamp(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """Hold x within bounds, with its whole gradient at a tie. NaN stays NaN."""
    xp = namespace(x)
    if low is not None:
        x = xp.where(x < low, low, x)
    return x if high is None else xp.where(x > high, high, x)


def bounded(x: Array, low: float, high: float) -> Array:
    """Clip x, and keep a gradient past the bounds, so that it can come back.

    That gradient fades with the distance. Data beyond a bound's reach pushes outwards for ever, and
    at full strength would crowd out all else that a network learns.
    """
    largest = float(namespace(x).finfo(x.dtype).max)  # infinity less itself would be NaN
    finite, clipped = x.clip(-largest, largest), stop_gradient(x.clip(low, high))
    fading = stop_gradient(1 / (1 + abs(finite - clipped))) ** 2
    return clipped + fading * (finite - stop_gradient(finite))


def expm1(x: Array) -> Array:
    """Compute eˣ − 1. Apple's devices do just that subtraction, so accelerators get a series."""
    xp = namespace(x)
    if not is_remote(x) or x.dtype != xp.float32:
        return xp.expm1(x)
    is_small = abs(x) < _SERIES_REACH
    small = xp.where(is_small, x, 0.0)
    total = 1 + small / _SERIES_TERMS
    for k in range(_SERIES_TERMS - 1, 1, -1):
        total = 1 + total * small / k
    return xp.where(is_small, total * small, xp.exp(x) - 1)


def logsumexp(x: Array, axis: int = -1) -> Array:
    """Compute log Σ exp(x) over an axis that holds a finite entry."""
    xp = namespace(x)
    top = stop_gradient(xp.max(x, axis=axis, keepdims=True))
    return xp.squeeze(top, axis=axis) + xp.log(xp.sum(xp.exp(x - top), axis=axis))


def log_total(x: Array, axis: int = -1) -> Array:
    """Do `logsumexp` where all entries may be −∞. The gradient there is 0."""
    xp = namespace(x)
    empty = xp.max(stop_gradient(x), axis=axis, keepdims=True) == -xp.inf
    total = logsumexp(xp.where(empty, 0.0, x), axis)
    return xp.where(xp.squeeze(empty, axis=axis), -xp.inf, total)


def capped_log_prob(log_prob: Array) -> Array:
    """Undo the error that takes a log probability above 0, and keep its gradient."""
    return log_prob - stop_gradient(clamp(log_prob, low=0.0))
