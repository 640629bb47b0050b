"""Running Pyro without touching the caller's seeds, validation or parameter store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch.distributions import Distribution

from .threads import in_turn


class OwnParameters(Messenger):
    """Answers `pyro.param` with the module's own tensor, so that the store is never asked.

    Only where they are `traced` do the parameters reach the ELBO, which costs time.
    """

    def __init__(self, traced: bool = False) -> None:
        super().__init__()
        self.traced = traced

    def _pyro_param(self, message: dict[str, Any]) -> None:
        message.update(value=message["args"][1], done=True, stop=not self.traced)


def validating() -> bool:
    return Distribution._validate_args  # torch has a setter, but no getter


@contextmanager
def validation(enabled: bool) -> Iterator[None]:
    """torch's checks of distributions, on or off. `torch.compile` alone would leave them off."""
    before = validating()
    Distribution.set_default_validate_args(enabled)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


@contextmanager
def seeded(*key: int, device: torch.device | None = None) -> Iterator[np.random.Generator]:
    """Random numbers that depend on the key alone, and no checks of data already checked."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    device = device or torch.device("cpu")
    on_cpu = device.type == "cpu"
    devices = [] if on_cpu else [device]
    with in_turn(), validation(False), torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            torch.get_device_module(device).manual_seed(seed)
        yield rng
