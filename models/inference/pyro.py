"""NUTS and SVI in Pyro. A model's data comes as `arguments`, which hold NumPy arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import FunctionType, MethodType, SimpleNamespace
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
    """Use a seed and a parameter store of our own, for data that has been checked.

    These fits are many small steps in float64, so they run on the CPU whatever torch's default is.
    """
    is_on_cpu = torch.empty(()).is_cpu  # a device's context slows every call
    device = nullcontext() if is_on_cpu else torch.device("cpu")
    with device, seeded(seed), pyro.get_param_store().scope():
        yield


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*array(parameters), validate_args=False)  # type: ignore[misc]


def _potential(
    model: Program, arguments: tuple[Any, ...], coordinates: Coordinates
) -> Callable[..., Any]:
    def energy(point: dict[str, torch.Tensor]) -> torch.Tensor:
        free, log_jacobian = coordinates(point["z"])
        with _LogJoint(free) as joint:
            model(*arguments)
        return -(joint.total + log_jacobian)

    return energy


def _diverging_where_invalid(energy: Callable[..., Any]) -> Callable[..., Any]:
    """A distribution that checks its arguments raises at a proposal whose values overflow."""

    def guarded(point: dict[str, torch.Tensor]) -> torch.Tensor:
        try:
            return energy(point)
        except ValueError:
            return 0 * point["z"].sum() + math.inf  # NUTS asks for its gradient

    return guarded


class _LogJoint(Messenger):
    """Adds up a model's log density at unconstrained values, for less than a trace costs."""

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


def _kernel(potential: Callable[..., Any]) -> NUTS:
    """Make Pyro's NUTS, but stop its warm-up from toggling validation for all threads."""
    kernel = NUTS(
        potential_fn=potential, step_size=FIRST_STEP_SIZE, target_accept_prob=TARGET_ACCEPTANCE
    )
    _leave_validation_alone(kernel, "sample")
    _leave_validation_alone(kernel._adapter, "reset_step_size_adaptation")
    return kernel


def _leave_validation_alone(owner: object, name: str) -> None:
    """Return one object a copy of its method, in which `pyro.validation_enabled` does nothing."""
    method = getattr(type(owner), name)
    inert = SimpleNamespace(**vars(pyro) | {"validation_enabled": nullcontext})
    names = method.__globals__ | {"pyro": inert}
    copy = FunctionType(method.__code__, names, name, method.__defaults__, method.__closure__)
    setattr(owner, name, MethodType(copy, owner))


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
            potential({"z": array(start)})  # an error here is the model's, not a divergence
            chain = MCMC(
                _kernel(_diverging_where_invalid(potential)),
                fitting.draws,
                fitting.warmup,
                initial_params={"z": array(start)},
                hook_fn=lambda *_: bar.update(),
                disable_progbar=True,
                disable_validation=None,  # or it sets the flags of the whole process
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
        try:
            losses.append(inference.step(*arguments))
        except ValueError as error:
            if not losses:  # the start is valid, so this error is the model's own
                raise
            raise FloatingPointError(
                "SVI reached values that the model cannot take. Try another method."
            ) from error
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
