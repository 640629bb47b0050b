"""What `pyro.contrib.forecast` and `pyro.contrib.funsor` need to know of our distributions.

Both take a distribution apart into its arguments, and make it again.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, MixtureSameFamily, constraints

from .core.callers import caller
from .torch import base

FORECAST = "pyro.contrib.forecast.util"


def _event_dim(distribution: Distribution, name: str) -> int:
    """Count the last axes of an argument that are not the batch's."""
    if isinstance(distribution, base.Distribution):
        return distribution.event_dims.get(name, 0)
    if isinstance(distribution, MixtureSameFamily):
        return int(name == "component_distribution")
    return distribution.arg_constraints[name].event_dim


def _expanded(tensor: Tensor, batch_shape: torch.Size, event_dim: int) -> Tensor:
    return tensor.expand(batch_shape + tensor.shape[tensor.ndim - event_dim :])


# Forecasting


def register_with_forecast() -> None:
    util = sys.modules[FORECAST]
    if base.Distribution not in util.reshape_batch.registry:
        util.prefix_condition.register(base.Distribution, _prefix_condition)
        util.reshape_batch.register(base.Distribution, _reshape_batch)


def _reshape_batch(d: base.Distribution, batch_shape: torch.Size) -> base.Distribution:
    return _changed(
        d,
        lambda inner: sys.modules[FORECAST].reshape_batch(inner, batch_shape),
        lambda x: x.reshape(*batch_shape, *x.shape[len(d.batch_shape) :]),
    )


def _prefix_condition(d: base.Distribution, data: Tensor) -> base.Distribution:
    """Return the distribution of the times after the data's, which are independent of those."""
    axis = len(d.batch_shape + d.event_shape) - 2  # that of time
    past = data.shape[-2]
    return _changed(
        d,
        lambda inner: sys.modules[FORECAST].prefix_condition(inner, data),
        lambda x: x.narrow(axis, past, x.shape[axis] - past),
    )


def _changed(
    d: base.Distribution,
    of_inner: Callable[[Distribution], Distribution],
    of_tensor: Callable[[Tensor], Tensor],
) -> base.Distribution:
    """Make a distribution again with each argument expanded to the whole batch, and changed."""

    def change(name: str, argument: object) -> object:
        if isinstance(argument, Distribution):
            return of_inner(argument.expand(d.batch_shape))
        if not isinstance(argument, Tensor):
            return argument
        if argument.ndim == _event_dim(d, name) and name not in d.arg_constraints:
            return argument  # the whole batch shares it, and another argument has the shape
        return of_tensor(_expanded(argument, d.batch_shape, _event_dim(d, name)))

    return base.rebuilt(d, {name: change(name, x) for name, x in base.arguments(d).items()})


# Funsor, which needs a class whose constructor takes only tensors


_LEAF = object()
"""The place of a tensor in a `_Structure`."""


class _Structure(NamedTuple):
    """A distribution without its tensors, so that it can be hashed."""

    kind: type
    arguments: tuple[tuple[str, object], ...]

    def build(self, tensors: Iterator[Tensor]) -> Distribution:
        def filled(argument: object) -> object:
            if isinstance(argument, _Structure):
                return argument.build(tensors)
            return next(tensors) if argument is _LEAF else argument

        arguments = {name: filled(argument) for name, argument in self.arguments}
        return self.kind(**arguments, validate_args=False)


def _flatten(d: Distribution, leaves: list[tuple[Tensor, int]], depth: int = 0) -> _Structure:
    """Append the tensors and their event dims to `leaves`. A mixture's components are deeper."""
    try:
        given = base.arguments(d)
    except AttributeError as error:
        name = type(d).__name__
        raise NotImplementedError(
            f"funsor must rebuild a {name} from its tensors, and cannot."
        ) from error
    arguments: list[tuple[str, object]] = []
    for name, argument in given.items():
        if isinstance(argument, Distribution):
            argument = _flatten(argument, leaves, depth + _event_dim(d, name))
        elif isinstance(argument, Tensor):
            event_dim = _event_dim(d, name)
            leaves.append((_expanded(argument, d.batch_shape, event_dim), depth + event_dim))
            argument = _LEAF
        arguments.append((name, argument))
    return _Structure(type(d), tuple(arguments))


@cache
def _funsor_class(
    structure: _Structure, event_dims: tuple[int, ...], event_shape: torch.Size, count: int | None
) -> Any:
    """Make funsor's class for a structure. `count` is the number of values, if they are bins."""
    from funsor.distribution import make_dist

    dims = {f"tensor{place}": dim for place, dim in enumerate(event_dims)}

    class Flat:
        arg_constraints = {
            name: constraints.independent(constraints.real, n) for name, n in dims.items()
        }
        support = constraints.real if count is None else constraints.integer_interval(0, count - 1)
        has_enumerate_support = count is not None

        def __new__(cls, **tensors: Tensor) -> Any:
            return structure.build(tensors[name] for name in dims)

        @staticmethod
        def infer_shapes(**shapes: torch.Size) -> tuple[torch.Size, torch.Size]:
            batches = (shape[: len(shape) - dims[name]] for name, shape in shapes.items())
            return torch.broadcast_shapes(*batches), event_shape

    Flat.__name__ = structure.kind.__name__
    return make_dist(Flat, param_names=tuple(dims), generate_to_funsor=False)


def _is_enumerating() -> bool:
    from pyro.contrib.funsor.handlers.enum_messenger import EnumMessenger

    return caller(EnumMessenger, "_pyro_sample") is not None


def _to_funsor(d: base.Distribution, output: Any = None, dim_to_name: Any = None) -> Any:
    leaves: list[tuple[Tensor, int]] = []
    structure = _flatten(d, leaves)
    count = getattr(d, "count", None)
    kind = _funsor_class(structure, tuple(dim for _, dim in leaves), d.event_shape, count)

    def converted(tensor: Tensor, event_dim: int) -> Any:
        domain = funsor.Reals[tuple(tensor.shape[tensor.ndim - event_dim :])]
        return funsor.to_funsor(_expanded(tensor, d.batch_shape, event_dim), domain, dim_to_name)

    lazy = kind(*(converted(*leaf) for leaf in leaves))
    if count is None or not _is_enumerating():
        return lazy
    # funsor can sum a site out only as a table, which an observed one should not pay for.
    return lazy(value=funsor.Tensor(torch.arange(count), {"value": funsor.Bint[count]}, count))


if find_spec("funsor"):  # Pyro has then imported it already
    import funsor

    funsor.to_funsor.register(base.Distribution, _to_funsor)
