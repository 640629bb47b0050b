"""Running Pyro without touching the caller's seeds, validation or parameter store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from torch.distributions import Distribution


class OwnParameters(Messenger):
    """Answers `pyro.param` with the module's own tensor, so that the store is never asked."""

    def _pyro_param(self, message: dict[str, Any]) -> None:
        message.update(value=message["args"][1], done=True, stop=True)


@contextmanager
def seeded(*key: int, device: torch.device | None = None) -> Iterator[np.random.Generator]:
    """Random numbers that depend on the key alone, and no checks of data already checked."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    device = device or torch.device("cpu")
    validates = Distribution._validate_args
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            torch.get_device_module(device).manual_seed(seed)
        Distribution.set_default_validate_args(False)
        try:
            yield rng
        finally:
            Distribution.set_default_validate_args(validates)
