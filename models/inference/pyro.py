"""NUTS and SVI in Pyro. A model's data comes as `arguments`, which hold NumPy arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal, init_to_value
from pyro.poutine.messenger import Messenger
from torch.distributions import biject_to

from cb_ppl.pyro import LogitCBeta

from ..support.isolation import seeded
from ..support.messages import progress_bar
from . import trees
from .engines import TARGET_ACCEPTANCE, Draws, FitOptions

Start = dict[str, np.ndarray]
_NESTING = 2
"""The most plates that any of our models nests."""

array = torch.tensor


@contextmanager
def isolated(dtype: Any, seed: int) -> Iterator[None]:
    """A seed and a parameter store of our own, for data that has been checked."""
    with seeded(seed), pyro.get_param_store().scope():
        yield


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*array(parameters))


def _potential(model: Callable[..., Any], arguments: Any, coordinates: Any) -> Callable[..., Any]:
    def energy(point: dict[str, torch.Tensor]) -> torch.Tensor:
        free, log_jacobian = coordinates(point["z"])
        with _LogJoint(free) as joint:
            model(*arguments)
        return -(joint.total + log_jacobian)

    return energy


class _LogJoint(Messenger):
    """Adds up a model's log density at free values. A trace would cost more than the model does."""

    def __init__(self, free: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.free, self.total = free, 0.0

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if site["name"] in self.free:
            transform, free = biject_to(site["fn"].support), self.free[site["name"]]
            site["value"], site["is_observed"] = transform(free), True
            self.total = self.total + transform.log_abs_det_jacobian(free, site["value"]).sum()
        if site["is_observed"]:
            self.total = self.total + (site["scale"] * site["fn"].log_prob(site["value"])).sum()


def nuts(
    model: Callable[..., Any],
    arguments: Any,
    starts: Sequence[np.ndarray],
    fitting: FitOptions,
    coordinates: Any,
) -> Draws:
    """One chain of z from each start. `coordinates(z)` gives free sites and a log Jacobian."""
    potential = _potential(model, *trees.convert((arguments, coordinates), array))
    values, diverging = [], []
    total = len(starts) * (fitting.warmup + fitting.draws)
    with progress_bar((), "NUTS", fitting.progress, total=total) as bar:
        for start in starts:
            chain = MCMC(
                NUTS(potential_fn=potential, step_size=0.5, target_accept_prob=TARGET_ACCEPTANCE),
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


def normal_guide(model: Callable[..., Any], arguments: Any, start: Start) -> Any:
    at_start = init_to_value(values=trees.convert(start, array))
    guide = AutoMultivariateNormal(model, init_loc_fn=at_start, init_scale=0.05)
    # Its shapes are set now, outside the plate of particles.
    guide(*trees.convert(arguments, array))
    return guide


def svi(
    model: Callable[..., Any],
    guide: Callable[..., Any],
    arguments: Any,
    shapes: dict[str, tuple[int, ...]],
    fitting: FitOptions,
    rate: float,
    particles: int,
) -> Draws:
    """Fit a guide, and draw the sites in `shapes` from it."""
    adam = pyro.optim.LambdaLR(
        {
            "optimizer": torch.optim.Adam,
            "optim_args": {"lr": rate, "betas": (0.9, 0.95)},
            "lr_lambda": lambda step: fitting.learning_rate(step, 1.0),
        }
    )
    elbo = Trace_ELBO(particles, max_plate_nesting=_NESTING, vectorize_particles=particles > 1)
    inference = SVI(model, guide, adam, elbo)
    arguments, losses = trees.convert(arguments, array), []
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
