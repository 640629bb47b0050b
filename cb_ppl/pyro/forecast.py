"""The two operations that `pyro.contrib.forecast` needs of a noise distribution."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Distribution

from ..torch import base as plain

_MODULE = "pyro.contrib.forecast.util"


def register(kind: type) -> None:
    """Enter a class, if the user has loaded that package.

    We never load it ourselves, since it would switch funsor to torch for the whole process.
    """
    util = None if torch.compiler.is_compiling() else sys.modules.get(_MODULE)
    if util is not None and kind not in util.reshape_batch.registry:
        util.prefix_condition.register(kind, _prefix_condition)
        util.reshape_batch.register(kind, _reshape_batch)


def _reshape_batch(law: plain.Distribution, batch_shape: torch.Size) -> plain.Distribution:
    return _changed(
        law,
        lambda inner: sys.modules[_MODULE].reshape_batch(inner, batch_shape),
        lambda x: x.reshape(*batch_shape, *x.shape[len(law.batch_shape) :]),
    )


def _prefix_condition(law: plain.Distribution, data: Tensor) -> plain.Distribution:
    """Give the law of the times after the data's, which are independent of those before."""
    axis = len(law.batch_shape + law.event_shape) - 2  # that of time
    past = data.shape[-2]
    return _changed(
        law,
        lambda inner: sys.modules[_MODULE].prefix_condition(inner, data),
        lambda x: x.narrow(axis, past, x.shape[axis] - past),
    )


def _changed(
    law: plain.Distribution,
    of_inner: Callable[[Distribution], Distribution],
    of_tensor: Callable[[Tensor], Tensor],
) -> plain.Distribution:
    """Make the law again with each argument expanded to the whole batch, and then changed."""

    def change(name: str, argument: object) -> object:
        if isinstance(argument, Distribution):
            return of_inner(argument.expand(law.batch_shape))
        if not isinstance(argument, Tensor):
            return argument
        own = argument.shape[-1:] if name in law._vectors else ()
        if argument.ndim == len(own) and name not in law.arg_constraints:
            return argument  # the whole batch shares it, and another argument has the shape
        return of_tensor(argument.expand(*law.batch_shape, *own))

    return law._rebuilt(change, expand=False)
