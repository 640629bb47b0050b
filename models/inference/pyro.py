"""NUTS and SVI in Pyro. A model here takes no arguments: its data is bound to it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal, init_to_value

from cb_ppl.pyro import LogitCBeta

from ..isolation import seeded
from ..messages import progress_bar
from .engines import Draws, Effort

Start = dict[str, np.ndarray]
_NESTING = 2
"""The most plates that any of our models nests."""

array = torch.tensor


@contextmanager
def isolated(dtype: Any, seed: int) -> Iterator[None]:
    """A seed and a parameter store of our own. The precision follows the data."""
    with seeded(seed), pyro.get_param_store().scope():
        yield


def _at(start: Start) -> Any:
    return init_to_value(values={name: array(value) for name, value in start.items()})


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*array(parameters))


def nuts(
    model: Callable[[], Any], starts: Sequence[Start], effort: Effort, dense: Sequence[str] = ()
) -> Draws:
    """One chain from each start, in turn. The sites in `dense` share a dense mass matrix."""
    values, diverging = [], []
    total = len(starts) * (effort.warmup + effort.draws)
    with progress_bar((), "NUTS", effort.progress, total=total) as bar:
        for start in starts:
            kernel = NUTS(
                model,
                target_accept_prob=0.9,
                full_mass=[tuple(dense)] if dense else False,
                init_strategy=_at(start),
                max_plate_nesting=_NESTING,
            )
            chain = MCMC(
                kernel,
                effort.draws,
                effort.warmup,
                hook_fn=lambda *_: bar.update(),
                disable_progbar=True,
            )
            chain.run()
            values.append({name: draws.numpy() for name, draws in chain.get_samples().items()})
            divergences = chain.diagnostics()["divergences"]["chain 0"]
            diverging.append(np.isin(np.arange(effort.draws), divergences))
    stacked = {name: np.stack([chain[name] for chain in values]) for name in values[0]}
    return Draws(stacked, {"diverging": np.stack(diverging)})


def normal_guide(model: Callable[[], Any], start: Start) -> Any:
    guide = AutoMultivariateNormal(model, init_loc_fn=_at(start), init_scale=0.05)
    guide()  # its shapes are set now, outside the plate of particles
    return guide


def svi(
    model: Callable[[], Any],
    guide: Callable[[], Any],
    shapes: dict[str, tuple[int, ...]],
    effort: Effort,
    rate: float,
    particles: int,
) -> Draws:
    """Fit a guide, and draw the sites in `shapes` from it."""
    adam = pyro.optim.LambdaLR(
        {
            "optimizer": torch.optim.Adam,
            "optim_args": {"lr": rate, "betas": (0.9, 0.95)},
            "lr_lambda": lambda step: effort.learning_rate(step, 1.0),
        }
    )
    elbo = Trace_ELBO(particles, max_plate_nesting=_NESTING, vectorize_particles=particles > 1)
    inference, losses = SVI(model, guide, adam, elbo), []
    for _ in progress_bar(range(effort.steps), "SVI", effort.progress):
        losses.append(inference.step())
        adam.step()

    chains = []
    for _ in range(effort.chains):
        with torch.no_grad(), pyro.plate("draws", effort.draws, dim=-1 - _NESTING):
            chains.append(pyro.poutine.trace(guide).get_trace().nodes)
    values = {
        name: np.stack([sites[name]["value"].reshape(-1, *shape).numpy() for sites in chains])
        for name, shape in shapes.items()
    }
    return Draws(values, losses=np.array(losses))
