"""The choice of a back end, and what both back ends' engines take and give."""

from dataclasses import dataclass, field
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from cb_ppl._extras import installed, require

from ..support.choices import BACKENDS
from ..support.messages import one_of

TARGET_ACCEPTANCE = 0.9


@dataclass(frozen=True)
class FitOptions:
    """How long to sample (`chains`, `warmup`, `draws` for each chain) or to optimise (`steps`)."""

    chains: int = 4
    warmup: int = 500
    draws: int = 1000
    steps: int = 2000
    seed: int = 0
    progress: bool = True

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "warmup": 1, "draws": 4, "steps": 1, "seed": 0}.items():
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value}.")
            object.__setattr__(self, name, int(value))

    def learning_rate(self, step: Any, first: float) -> Any:
        """It falls a thousandfold, late in the run, so that SVI's own noise dies away."""
        return first * 1e-3 ** ((step / self.steps) ** 2)


@dataclass
class Draws:
    """Arrays of shape (chains, draws, …), and for SVI the loss at each step."""

    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    losses: np.ndarray | None = None


def choose_backend(backend: str | None) -> str:
    if backend is None:
        backend = next(filter(installed, BACKENDS), BACKENDS[0])
    one_of("backend", backend, BACKENDS)
    require(backend)
    return backend


def load(backend: str, package: str | None) -> tuple[Any, Any]:
    """A back end's engine, and a model family's module for that back end."""
    return import_module(f".{backend}", __package__), import_module(f".{backend}", package)
