"""A distribution of plain numbers lies on the CPU, and follows the tensors that it meets."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from ..methods.base import Methods


def parameters(law: Distribution) -> Iterator[Tensor]:
    """Yield the float tensors of a distribution, and of those inside it."""
    for value in vars(law).values():
        if isinstance(value, Distribution):
            yield from parameters(value)
        elif isinstance(value, Tensor) and value.is_floating_point():
            yield value


def first_parameter(law: Distribution) -> Tensor:
    for parameter in parameters(law):
        return parameter
    return torch.zeros(())  # a distribution with no float tensor follows torch's defaults


def on_one_device(*arguments: Any) -> tuple[Any, ...]:
    """Move the distributions and tensors on the CPU to any other device that is among them."""
    tensors = (first_parameter(x) if isinstance(x, Distribution) else x for x in arguments)
    devices = [x.device for x in tensors if isinstance(x, Tensor) and not x.is_cpu]
    return tuple(_moved(x, devices[0]) for x in arguments) if devices else arguments


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device) if value.is_cpu else value
    if not isinstance(value, Distribution) or not first_parameter(value).is_cpu:
        return value
    # Ours are made again from their arguments, and others are copied field by field.
    if isinstance(value, Methods):
        ours: Any = value
        return ours._rebuilt(lambda _, argument: _moved(argument, device))
    law = copy.copy(value)
    vars(law).update({name: _moved(field, device) for name, field in vars(value).items()})
    return law
