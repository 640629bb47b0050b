"""The C-Beta's log normaliser for 1,000 parameter sets, against a loop over SciPy's quad."""

import math
from functools import partial
from types import ModuleType
from typing import Any

import jax
import numpy as np
import torch
from scipy import integrate, optimize

from cb_ppl import numpyro, pyro

from .timing import race, show


def by_quad(functions: ModuleType, alpha: float, beta: float, nu: float) -> float:
    """Split at the mode and scaled by the height there, as it must be to get the right answer."""

    def minus_log(eta: float) -> float:
        a = abs(eta) + 1e-300
        tails = (beta if eta > 0 else alpha) * a + (alpha + beta) * functions.log1p(
            functions.exp(-a)
        )
        return tails - nu * functions.log(a / functions.tanh(a / 2))

    best = optimize.minimize_scalar(minus_log)
    sides = (-np.inf, best.x), (best.x, np.inf)
    mass = sum(
        integrate.quad(lambda eta: functions.exp(best.fun - minus_log(eta)), *s)[0] for s in sides
    )
    return math.log(mass) - best.fun


def loop(functions: ModuleType) -> list[float]:
    return [by_quad(functions, *one) for one in parameters.T.tolist()]


def ours(backend: ModuleType, values: Any) -> np.ndarray:
    return np.asarray(backend.LogitCBeta(*values).log_normalizer)


torch.set_num_threads(1)
jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
counts, means = 10 ** rng.uniform(0, 3, 1000), rng.uniform(0.01, 0.99, 1000)
parameters = np.stack([1 + counts * means, 1 + counts * (1 - means), counts])

runners = {f"quad, integrand in {m.__name__}": partial(loop, m) for m in (np, math)}
for dtype in ("float32", "float64"):
    runners[f"Pyro, {dtype}"] = partial(ours, pyro, torch.tensor(parameters.astype(dtype)))
    runners[f"NumPyro, {dtype}"] = partial(ours, numpyro, jax.device_put(parameters.astype(dtype)))
show("1,000 parameter sets", race(runners, 5))
print(
    "Largest difference from quad:", np.abs(ours(pyro, torch.tensor(parameters)) - loop(math)).max()
)
batches = {
    f"{n:,} sets": torch.tensor(np.tile(parameters, n // 1000)).float() for n in (1000, 10_000)
}
show("Pyro, float32", race({name: partial(ours, pyro, v) for name, v in batches.items()}, 3))
