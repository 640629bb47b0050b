"""The choice of a back end, and what both back ends' engines take and return."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from cb_ppl._extras import installed, require
from cb_ppl.core.arrays import Array, namespace

from ..support.choices import BACKENDS, check_count
from ..support.messages import one_of

TARGET_ACCEPTANCE = 0.9
"""Above the frameworks' 0.8, since shorter steps diverge less where a variance nears 0."""
FIRST_STEP_SIZE = 0.5
"""In a few coordinates of unit scale, NUTS's warm-up ends near this."""
FIRST_GUIDE_SCALE = 0.05
"""A normal guide starts narrow, so that its first draws stay near a start that is known to work."""
ADAM_DECAYS = 0.9, 0.95
"""The second is below the usual 0.999, so that Adam soon forgets the first, huge gradients."""
_START_RADIUS = 1.5
"""Chains start within this many scales of the centre: apart enough for R-hat, yet in the bulk."""
_MAX_DRAWS = 10_000_000
_RANGES = {
    "chains": (1, 1000),
    "warmup": (1, 1_000_000),
    "draws": (4, _MAX_DRAWS),
    "steps": (1, 10_000_000),
    "seed": (0, 2**128),
}
"""ArviZ's diagnostics need four draws."""

Program = Callable[..., Any]
"""A model or a guide."""
Start = dict[str, np.ndarray]
"""A value for each site."""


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
        for name, (least, most) in _RANGES.items():
            check_count(name, getattr(self, name), least, most)
            object.__setattr__(self, name, int(getattr(self, name)))
        check_count("chains × draws", self.chains * self.draws, 1, _MAX_DRAWS)

    def learning_rate(self, step: Array, first: float) -> Array:
        """Return a rate that falls a thousandfold, late in the run, so that SVI's noise fades."""
        return first * 1e-3 ** ((step / self.steps) ** 2)


@dataclass
class Draws:
    """Arrays of shape (chains, draws, …), and for SVI the loss at each step."""

    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    losses: np.ndarray | None = None


class Coordinates(Protocol):
    """What NUTS moves in: one vector z, in which the posterior is nearly standard normal."""

    def __call__(self, z: Array) -> tuple[dict[str, Array], Array]:
        """Return each site's unconstrained value, and the log Jacobian of that change."""


@dataclass(frozen=True)
class Scaled:
    """Each site's unconstrained value is its centre plus its scale times a part of z.

    Known scales spare NUTS the work of learning them.
    """

    centres: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]

    @classmethod
    def of(cls, dtype: np.dtype, **sites: tuple[Array, Array]) -> Self:
        """Take a centre and a scale for each site, which broadcast with each other."""
        centres = {}
        scales = {}
        for name, pair in sites.items():
            centre, scale = np.broadcast_arrays(*pair)
            centres[name] = np.array(centre, dtype)
            scales[name] = np.array(scale, dtype)
        return cls(centres, scales)

    def starts(self, chains: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw a z for each chain."""
        dtype = next(iter(self.centres.values())).dtype
        size = sum(map(np.size, self.centres.values()))
        return list(rng.uniform(-_START_RADIUS, _START_RADIUS, (chains, size)).astype(dtype))

    def __call__(self, z: Array) -> tuple[dict[str, Array], float]:
        """Return the sites' unconstrained values, and 0 for the constant log Jacobian."""
        free = {}
        used = 0
        for name, centre in self.centres.items():
            size = math.prod(centre.shape)
            part = namespace(z).reshape(z[..., used : used + size], (*z.shape[:-1], *centre.shape))
            free[name] = centre + self.scales[name] * part
            used += size
        return free, 0.0


class Engine(Protocol):
    """What the module of each back end offers. A model's data comes as `arguments`, in NumPy."""

    def array(self, values: np.ndarray, /) -> Array:
        """Make an array of the back end."""

    def isolated(self, dtype: DTypeLike, seed: int) -> AbstractContextManager[None]:
        """Isolate a fit from the caller's precision, seeds and parameters."""

    def logit_prior(self, parameters: np.ndarray) -> Any:
        """Make the back end's `LogitCBeta` from α, β and ν."""

    def nuts(
        self,
        model: Program,
        arguments: tuple[Any, ...],
        starts: Sequence[np.ndarray],
        fitting: FitOptions,
        coordinates: Coordinates,
    ) -> Draws:
        """Run one chain of z from each start."""

    def normal_guide(self, model: Program, arguments: tuple[Any, ...], start: Start) -> Any:
        """Make what `svi` takes for a full-rank normal guide."""

    def svi(
        self,
        model: Program,
        guide: Any,
        arguments: tuple[Any, ...],
        shapes: dict[str, tuple[int, ...]],
        fitting: FitOptions,
        rate: float,
        particles: int,
    ) -> Draws:
        """Fit a guide, and draw the sites in `shapes` from it."""


def choose_backend(backend: str | None) -> str:
    """Check the given back end, or take the first that is installed."""
    if backend is None:
        backend = next(filter(installed, BACKENDS), BACKENDS[0])
    one_of("backend", backend, BACKENDS)
    require(backend)
    return backend


def load(backend: str, package: str | None) -> tuple[Engine, ModuleType]:
    """Import a back end's engine, and a model family's module for that back end."""
    engine = import_module(f".{backend}", __package__)
    return engine, import_module(f".{backend}", package)
