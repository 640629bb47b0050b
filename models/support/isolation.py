"""Running Pyro without touching the caller's seeds, validation or parameter store."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch.distributions import Distribution

from .state import in_turn

_VALIDATE_ARGS: ContextVar[bool | None] = ContextVar("validate_args", default=None)


class OwnParameters(Messenger):
    """Answers `pyro.param` with the module's own tensor, bypassing the parameter store."""

    def _pyro_param(self, message: dict[str, Any]) -> None:
        message.update(value=message["args"][1], done=True, stop=True)


def validate_args() -> bool:
    """Return `validate_args` for a model's distribution: False inside a fit, and else torch's."""
    ours = _VALIDATE_ARGS.get()
    return _torch_validates() if ours is None else ours


def _torch_validates() -> bool:
    return Distribution._validate_args  # torch has a setter, but no getter


@contextmanager
def _unchecked() -> Iterator[None]:
    token = _VALIDATE_ARGS.set(False)
    try:
        yield
    finally:
        _VALIDATE_ARGS.reset(token)


def compile_networks(*networks: torch.nn.Module) -> None:
    """Compile the networks, and restore the validation that the compiler turns off."""
    validated = _torch_validates()
    for network in networks:
        network.compile()
    if validated:
        Distribution.set_default_validate_args(True)


@contextmanager
def seeded(*key: int, device: torch.device | None = None) -> Iterator[np.random.Generator]:
    """Seed torch from the key inside a forked random state, and turn our validation off."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    device = device or torch.device("cpu")
    on_cpu = device.type == "cpu"
    devices = [] if on_cpu else [device]
    with in_turn(), _unchecked(), torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            _seed(device, seed)
        yield rng


def _seed(device: torch.device, seed: int) -> None:
    """An accelerator's `manual_seed` seeds its current device. Apple's has only one."""
    module = torch.get_device_module(device)
    with module.device(device) if hasattr(module, "device") else nullcontext():
        module.manual_seed(seed)
