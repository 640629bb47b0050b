"""What differs between NumPy, torch and JAX arrays. Neither framework is imported here."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

if hasattr(np, "cumulative_sum"):  # from 2.1 on, NumPy has the whole array API itself
    _NUMPY: Any = np
else:
    _NUMPY = import_module("array_api_compat.numpy")

Array: TypeAlias = Any
"""A NumPy array, a torch tensor or a JAX array."""
Shape: TypeAlias = tuple[int, ...]

State = TypeVar("State")
Function = TypeVar("Function", bound=Callable[..., Any])
_NUMPY_TYPES = np.ndarray, np.generic, float
_MAX_FILL = 2**15
"""Every float type holds this. `torch.full` raises for a number that overflows."""


# Which library, and which mode


def is_torch(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_jax(x: object) -> bool:
    # torch's compiler refuses to run JAX's own instance check on a tensor.
    return "jax" in sys.modules and not is_torch(x) and isinstance(x, sys.modules["jax"].Array)


def namespace(*values: object) -> Any:
    """Return the array API of these values. (`array_namespace` warns under `torch.compile`.)"""
    xp = _NUMPY
    for value in values:  # a plain loop, since small fits spend a tenth of their time here
        if isinstance(value, _NUMPY_TYPES):
            continue
        if is_torch(value):
            import array_api_compat.torch

            return array_api_compat.torch
        if is_jax(value):
            xp = sys.modules["jax"].numpy
    return xp


def on_accelerator(x: Array) -> bool:
    """True if x is a tensor off the CPU, so that reading it makes the host wait."""
    return is_torch(x) and not x.is_cpu


def is_traced(x: Array) -> bool:
    """True if x stands in for values that Python must not read, as under jit or vmap."""
    if is_torch(x):
        torch = sys.modules["torch"]
        return bool(
            torch.compiler.is_compiling()
            or torch.jit.is_tracing()
            # The check that torch.autograd.Function.apply makes itself; it has no public name.
            or torch._C._are_functorch_transforms_active()
        )
    return is_jax(x) and isinstance(x, sys.modules["jax"].core.Tracer)


def is_subclassed(x: Array) -> bool:
    """True if x is a tensor that may carry more than its values, such as Pyro's provenance."""
    if not is_torch(x):
        return False
    torch = sys.modules["torch"]
    return type(x) not in (torch.Tensor, torch.nn.Parameter)


def is_plain(x: Array) -> bool:
    """True if a fast path may take x: it has no trace, subclass or forward-mode tangent."""
    if is_traced(x) or is_subclassed(x):
        return False
    return not is_torch(x) or sys.modules["torch"].autograd.forward_ad.unpack_dual(x)[1] is None


def is_constant(x: Array) -> bool:
    """True if x can go through NumPy with nothing lost."""
    return not getattr(x, "requires_grad", False) and is_plain(x)


def _is_compiling() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def in_inference_mode() -> bool:
    """True in torch's inference mode. Its compiler cannot ask, and caches no results."""
    return not _is_compiling() and sys.modules["torch"].is_inference_mode_enabled()


# Types and conversions


def floats(*values: Array) -> list[Array]:
    """Convert values to arrays of one library and one float type, at least 32 bits wide."""
    tensors = [value for value in values if is_torch(value)]
    if tensors:
        return float_tensors(values, tensors)
    xp = namespace(*values)
    typed = [value for value in values if hasattr(value, "dtype")]
    inexact = [value for value in typed if xp.issubdtype(value.dtype, xp.floating)]
    widest = xp.result_type(*inexact or [float])
    dtype = xp.result_type(widest, xp.float32)
    return [xp.asarray(value, dtype=dtype) for value in values]


def float_tensors(values: Sequence[Array], examples: Sequence[Array]) -> list[Array]:
    """Convert values to tensors with the widest float type, and the device, of some examples."""
    torch = sys.modules["torch"]
    width, device = 0, examples[0].device
    for tensor in reversed(examples):
        if tensor.is_floating_point():
            width = max(width, tensor.dtype.itemsize)
        if not tensor.is_cpu:
            device = tensor.device
    dtype = torch.float64 if (width or torch.get_default_dtype().itemsize) == 8 else torch.float32

    converted = []
    for value in values:
        if not isinstance(value, torch.Tensor):
            value = _new_tensor(value, dtype, device)
        elif value.device != device and _is_one_number(value):
            value = value.to(device, dtype)  # as in torch's own arithmetic
        elif value.dtype != dtype:
            value = value.to(dtype)
        converted.append(value)
    return converted


def _new_tensor(value: Array, dtype: Any, device: Any) -> Array:
    torch = sys.modules["torch"]
    # On an accelerator a copy would make the host wait, and on a CPU it is slower too.
    if isinstance(value, int | float) and abs(value) < _MAX_FILL:
        return torch.full((), value, dtype=dtype, device=device)
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError("The array has masked values. Leave them out, or mask the distribution.")
    return torch.tensor(value, dtype=dtype, device=device)


def _is_one_number(x: Array) -> bool:
    """True if a tensor is a single number, perhaps expanded by a plate."""
    return all(size == 1 or not step for size, step in zip(x.shape, x.stride(), strict=True))


def floats_like(value: Array, example: Array) -> Array:
    """Convert a value to floats at least as wide as the example. A constant stays a constant."""
    if is_torch(example):
        return float_tensors([value], [example, value] if is_torch(value) else [example])[0]
    return floats(like(0, example), value)[1]


def like(constant: Array, x: Array) -> Array:
    """Convert a constant to the library, type and device of x."""
    if is_torch(x):
        torch = sys.modules["torch"]
        # Tables are large, so their memory is shared where torch allows it.
        shared = isinstance(constant, np.ndarray) and (_is_compiling() or constant.flags.writeable)
        if shared:
            return torch.as_tensor(constant, dtype=x.dtype, device=x.device)
        return _new_tensor(constant, x.dtype, x.device)
    return namespace(x).asarray(constant, dtype=x.dtype)


def table_like(table: Array, x: Array) -> Array:
    """Like `like`, for a table that never changes. It is uploaded to an accelerator only once."""
    if on_accelerator(x) and is_plain(x):
        return _uploaded(_ByIdentity(table), x.dtype, x.device)
    return like(table, x)


class _ByIdentity:
    """A cache key for an array or a list. It keeps that alive, so no other can take its id."""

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


def arange_like(count: int, x: Array) -> Array:
    """Return 0, 1, …, count − 1, with the library, type and device of x."""
    if is_torch(x):
        return sys.modules["torch"].arange(count, dtype=x.dtype, device=x.device)
    return like(np.arange(count), x)


def indices(constant: Array, x: Array) -> Array:
    """Convert numbers to integers that can index arrays such as x."""
    if is_torch(x):
        return sys.modules["torch"].as_tensor(constant, device=x.device).long()
    return namespace(x).asarray(constant).astype(int)


def to_numpy(x: Array) -> np.ndarray:
    return x.numpy(force=True) if is_torch(x) else np.asarray(x)


def is_double(x: Array) -> bool:
    return x.dtype == namespace(x).float64


def has_doubles(x: Array) -> bool:
    """True if x can be widened to float64 at little cost. JAX and accelerators may lack it."""
    return is_double(x) or not (on_accelerator(x) or is_jax(x))


def smallest_normal(x: Array) -> float:
    """Return the smallest positive number that has all the digits of x's type."""
    return float(namespace(x).finfo(x.dtype).smallest_normal)


def largest_below_one(x: Array) -> float:
    """Return the last number before 1 in x's type. The spacing there is half of that above 1."""
    return 1 - float(namespace(x).finfo(x.dtype).eps) / 2


def into_open_interval(x: Array) -> Array:
    """Replace 0 and 1 by the nearest normal numbers between them, in the type of x."""
    return x.clip(smallest_normal(x), largest_below_one(x))


# Shapes and indexing


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's is the faster, but would fix a size that torch's compiler keeps dynamic."""
    library = sys.modules["torch"] if _is_compiling() else np
    return tuple(library.broadcast_shapes(*shapes))


def with_batch(x: Array, batch_shape: Shape) -> Array:
    """Broadcast a result, so that it has the axes of a distribution's batch too."""
    if not batch_shape or x.shape == batch_shape:
        return x
    return namespace(x).broadcast_to(x, broadcast_shapes(x.shape, batch_shape))


def size_of(shape: Shape) -> float:
    """Count the values, for choosing a method. A dynamic size counts as infinite."""
    size = math.prod(shape)
    return math.inf if _is_compiling() and not isinstance(size, int) else size


def take_rows(table: Array, rows: Array) -> Array:
    if is_torch(table):
        return sys.modules["torch"].nn.functional.embedding(rows, table)  # far faster than []
    return table[rows] if is_jax(table) else table.take(rows, axis=0)


def take_last(rows: Array, index: Array) -> Array:
    """Return rows[..., index] for integers that broadcast against the other axes."""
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


def move_axis(x: Array, source: int, target: int) -> Array:
    """Move an axis. torch gets `movedim`, since it cannot map over its own `moveaxis`."""
    return x.movedim(source, target) if is_torch(x) else namespace(x).moveaxis(x, source, target)


def contiguous(x: Array) -> Array:
    if is_torch(x):
        return x.contiguous()
    return x if is_jax(x) else np.ascontiguousarray(x)


# Operations that the array API lacks


def stop_gradient(x: Array) -> Array:
    if is_torch(x):
        return x.detach()
    return sys.modules["jax"].lax.stop_gradient(x) if is_jax(x) else x


def extremes(x: Array) -> tuple[float, float]:
    """Return the minimum and the maximum. Both are NaN if any value is."""
    if not is_torch(x):
        x = np.asarray(x)  # under jit, JAX would trace even a constant's
        return x.min().item(), x.max().item()
    if not x.is_cpu:
        return extremes_of_each(x)[0]
    least, most = x.detach().aminmax()
    return least.item(), most.item()


def extremes_of_each(*arrays: Array) -> list[tuple[float, float]]:
    """Return the `extremes` of arrays of one type and device. The host waits once for them all."""
    if not on_accelerator(arrays[0]):
        return [extremes(x) for x in arrays]
    bounds = [bound for x in arrays for bound in x.detach().aminmax()]
    pairs = sys.modules["torch"].stack(bounds).reshape(-1, 2).tolist()
    return [(least, most) for least, most in pairs]


def exact_matmul(constant: Array, x: Array) -> Array:
    """Multiply in full precision, whatever autocast or an accelerator would do to float32."""
    if is_jax(x):
        return namespace(x).matmul(like(constant, x), x, precision="highest")
    if on_accelerator(x):  # where float64 is slow or missing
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


# Compilers and loops


def jit_call(function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """Call a function, compiled if its arrays are JAX's. The keywords are static arguments."""
    first = arguments[0]
    while isinstance(first, tuple):
        first = first[0]
    return (_jitted(function, *static) if is_jax(first) else function)(*arguments, **static)


@cache
def _jitted(function: Callable[..., Any], *static: str) -> Callable[..., Any]:
    return sys.modules["jax"].jit(function, static_argnames=static)


def fold_constants(example: Array, *values: object) -> AbstractContextManager[object]:
    """Open a block that JAX runs while it traces, if the values are constants.

    The work is then done once, and its results can be checked. `example` only tells the library.
    """
    return fold_jax_constants(*values) if is_jax(example) else nullcontext()


def fold_jax_constants(*values: object) -> AbstractContextManager[object]:
    """`fold_constants` for callers that know that the library is JAX."""
    jax = sys.modules["jax"]
    traced = any(map(is_traced, jax.tree.leaves(values)))
    return nullcontext() if traced else jax.core.eval_context()


def untraced(function: Function) -> Function:
    """Have `torch.compile` call a function of plain Python values, and take its result as given."""

    def call(*arguments: Any) -> Any:  # the compiler would look through a cache around it
        return function(*arguments)

    # The mark of `torch.compiler.assume_constant_result`, which would need torch to be loaded.
    call._dynamo_marked_constant = True  # type: ignore[attr-defined]
    call.__name__ = function.__name__
    call.__doc__ = function.__doc__
    return cast(Function, call)


def without_gradient(function: Callable[..., Array], *arrays: Array) -> Array:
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


def repeat_until(
    is_done: Callable[[State], Array], limit: int, step: Callable[[State], State], state: State
) -> State:
    """Like `repeat`, but stop early once all is done. The result must need no gradient."""
    if is_jax(is_done(state)):
        _, state = sys.modules["jax"].lax.while_loop(
            lambda loop: (loop[0] < limit) & ~is_done(loop[1]).all(),
            lambda loop: (loop[0] + 1, step(loop[1])),
            (0, state),
        )
        return state
    for _ in range(limit):
        state = step(state)
        done = is_done(state)
        if not is_traced(done) and done.all():
            break
    return state


def map_rows(function: Callable[..., Array], *arrays: Array) -> Array:
    """Stack the function of each row of the arrays, holding one row's temporaries at a time."""
    if is_jax(arrays[0]):
        return sys.modules["jax"].lax.map(lambda rows: function(*rows), arrays)
    return namespace(*arrays).stack([function(*rows) for rows in zip(*arrays, strict=True)])


def narrowed(x: Array, dtype: Any) -> Array:
    """Round float64 data to `dtype`, so that a value inside (0, 1) stays inside.

    Plain rounding makes 1 − 1e-9 exactly 1 in float32, where a likelihood may have a mass, or no
    density at all. Data of any other type is returned as it is.
    """
    xp = namespace(x)
    if not hasattr(x, "dtype") or x.dtype != xp.float64 or x.dtype == dtype:
        return x
    rounded = xp.astype(x, dtype)
    inside = (x > 0) & (x < 1)
    return xp.where(inside, into_open_interval(rounded), rounded)
