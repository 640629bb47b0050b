"""Running Pyro without touching the caller's seeds, validation or parameter store."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch.distributions import Distribution

from .threads import in_turn


class OwnParameters(Messenger):
    """It answers `pyro.param` with the module's own tensor, so that the store is never asked."""

    def _pyro_param(self, message: dict[str, Any]) -> None:
        message.update(value=message["args"][1], done=True, stop=True)


def validating() -> bool:
    return Distribution._validate_args  # torch has a setter, but no getter


class _ForOneThread:
    """It stands in for torch's flag: one value in its own thread, and the old one elsewhere."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.thread = threading.get_ident()
        self.before = vars(Distribution)["_validate_args"]

    def __get__(self, instance: Any, owner: Any = None) -> bool:
        if threading.get_ident() == self.thread:
            return self.enabled
        is_nested = isinstance(self.before, _ForOneThread)
        return self.before.__get__(instance) if is_nested else self.before


@contextmanager
def validation(enabled: bool) -> Iterator[None]:
    """Turn torch's checks of distributions on or off, in this thread alone."""
    with in_turn():
        flag = _ForOneThread(enabled)
        Distribution._validate_args = flag  # type: ignore[assignment]
        try:
            yield
        finally:
            Distribution._validate_args = flag.before


@contextmanager
def seeded(*key: int, device: torch.device | None = None) -> Iterator[np.random.Generator]:
    """Let random numbers depend on the key alone, and skip checks of data already checked."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    device = device or torch.device("cpu")
    on_cpu = device.type == "cpu"
    devices = [] if on_cpu else [device]
    with validation(False), torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            _seed(device, seed)
        yield rng


def _seed(device: torch.device, seed: int) -> None:
    """An accelerator's `manual_seed` seeds its current device. Apple's has only one."""
    module = torch.get_device_module(device)
    with module.device(device) if hasattr(module, "device") else nullcontext():
        module.manual_seed(seed)
