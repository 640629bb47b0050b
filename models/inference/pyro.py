"""NUTS and SVI in Pyro. A model's data comes as `arguments`, which hold NumPy arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from numpy.typing import DTypeLike
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal, init_to_value
from pyro.poutine.messenger import Messenger
from torch.distributions import biject_to

from cb_ppl.pyro import LogitCBeta

from ..support.isolation import seeded
from ..support.messages import progress_bar
from . import trees
from .engines import (
    ADAM_DECAYS,
    FIRST_GUIDE_SCALE,
    FIRST_STEP_SIZE,
    TARGET_ACCEPTANCE,
    Coordinates,
    Draws,
    FitOptions,
    Program,
    Start,
)

_NESTING = 2
"""The most plates that any of our models nests."""

array = torch.tensor


@contextmanager
def isolated(dtype: DTypeLike, seed: int) -> Iterator[None]:
    """Use a seed and a parameter store of our own, for data that has been checked."""
    with seeded(seed), pyro.get_param_store().scope():
        yield


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*array(parameters))


def _potential(
    model: Program, arguments: tuple[Any, ...], coordinates: Coordinates
) -> Callable[..., Any]:
    def energy(point: dict[str, torch.Tensor]) -> torch.Tensor:
        free, log_jacobian = coordinates(point["z"])
        with _LogJoint(free) as joint:
            model(*arguments)
        return -(joint.total + log_jacobian)

    return energy


class _LogJoint(Messenger):
    """It adds up a model's log density at free values. A trace would cost more than the model."""

    def __init__(self, free: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.free = free
        self.total = 0.0

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if site["name"] in self.free:
            transform = biject_to(site["fn"].support)
            free = self.free[site["name"]]
            site["value"] = transform(free)
            site["is_observed"] = True
            self.total = self.total + transform.log_abs_det_jacobian(free, site["value"]).sum()
        if site["is_observed"]:
            self.total = self.total + (site["scale"] * site["fn"].log_prob(site["value"])).sum()


def nuts(
    model: Program,
    arguments: tuple[Any, ...],
    starts: Sequence[np.ndarray],
    fitting: FitOptions,
    coordinates: Coordinates,
) -> Draws:
    """Run one chain of z from each start."""
    arguments, coordinates = trees.convert((arguments, coordinates), array)
    potential = _potential(model, arguments, coordinates)
    values = []
    diverging = []
    total = len(starts) * (fitting.warmup + fitting.draws)
    with progress_bar((), "NUTS", fitting.progress, total=total) as bar:
        for start in starts:
            kernel = NUTS(
                potential_fn=potential,
                step_size=FIRST_STEP_SIZE,
                target_accept_prob=TARGET_ACCEPTANCE,
            )
            chain = MCMC(
                kernel,
                fitting.draws,
                fitting.warmup,
                initial_params={"z": array(start)},
                hook_fn=lambda *_: bar.update(),
                disable_progbar=True,
            )
            chain.run()
            values.append(chain.get_samples()["z"].numpy())
            divergences = chain.diagnostics()["divergences"]["chain 0"]
            diverging.append(np.isin(np.arange(fitting.draws), divergences))
    return Draws({"z": np.stack(values)}, {"diverging": np.stack(diverging)})


def normal_guide(model: Program, arguments: tuple[Any, ...], start: Start) -> Any:
    at_start = init_to_value(values=trees.convert(start, array))
    guide = AutoMultivariateNormal(model, init_loc_fn=at_start, init_scale=FIRST_GUIDE_SCALE)
    # Its shapes are set now, outside the plate of particles.
    guide(*trees.convert(arguments, array))
    return guide


def svi(
    model: Program,
    guide: Program,
    arguments: tuple[Any, ...],
    shapes: dict[str, tuple[int, ...]],
    fitting: FitOptions,
    rate: float,
    particles: int,
) -> Draws:
    """Fit a guide, and draw the sites in `shapes` from it."""
    adam = pyro.optim.LambdaLR(
        {
            "optimizer": torch.optim.Adam,
            "optim_args": {"lr": rate, "betas": ADAM_DECAYS},
            "lr_lambda": lambda step: fitting.learning_rate(step, 1.0),
        }
    )
    elbo = Trace_ELBO(particles, max_plate_nesting=_NESTING, vectorize_particles=particles > 1)
    inference = SVI(model, guide, adam, elbo)
    arguments = trees.convert(arguments, array)
    losses = []
    for _ in progress_bar(range(fitting.steps), "SVI", fitting.progress):
        losses.append(inference.step(*arguments))
        adam.step()

    chains = []
    for _ in range(fitting.chains):
        with torch.no_grad(), pyro.plate("draws", fitting.draws, dim=-1 - _NESTING):
            chains.append(pyro.poutine.trace(guide).get_trace(*arguments).nodes)
    values = {
        name: np.stack([sites[name]["value"].reshape(-1, *shape).numpy() for sites in chains])
        for name, shape in shapes.items()
    }
    return Draws(values, losses=np.array(losses))
