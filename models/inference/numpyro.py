"""NUTS and SVI in NumPyro. A model here takes no arguments: its data is bound to it."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers, optim
from numpyro.distributions import biject_to
from numpyro.infer import NUTS, SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.util import potential_energy

from cb_ppl.numpyro import LogitCBeta

from ..messages import progress_bar
from ..threads import in_turn
from .engines import Draws, Effort

Start = dict[str, np.ndarray]
_BLOCK = 50
"""Steps between two looks at the progress."""

array = jnp.asarray
enable_x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64


@contextmanager
def isolated(dtype: Any, seed: int) -> Iterator[None]:
    """Compute in this precision, whatever the caller's setting is."""
    with in_turn(), enable_x64(np.dtype(dtype) == np.float64):
        yield


def _sites(model: Callable[[], Any], values: Any, key: Any = 0) -> dict[str, Any]:
    return handlers.trace(handlers.substitute(handlers.seed(model, key), values)).get_trace()


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*array(parameters))


def nuts(
    model: Callable[[], Any], starts: Sequence[Start], effort: Effort, dense: Sequence[str] = ()
) -> Draws:
    """One chain from each start. The sites in `dense` share a dense mass matrix.

    Chains run in threads: NumPyro's own parallel chains need a process-wide device count.
    """
    kernel = NUTS(
        potential_fn=lambda free: potential_energy(model, (), {}, free),
        target_accept_prob=0.9,
        dense_mass=[tuple(dense)] if dense else False,
    )
    transforms = {}

    @jax.jit
    def begin(key: jax.Array, start: Start) -> Any:
        sites = _sites(model, start)
        transforms.update({name: biject_to(sites[name]["fn"].support) for name in start})
        free = {name: transforms[name].inv(value) for name, value in start.items()}
        return kernel.init(key, effort.warmup, free)

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }
        return state, ({name: transforms[name](z) for name, z in state.z.items()}, stats)

    keys = jax.random.split(jax.random.PRNGKey(effort.seed), len(starts))
    states = [begin(key, start) for key, start in zip(keys, starts, strict=True)]
    # Compiled here, since tracing a model uses a handler stack that threads would share.
    advance = jax.jit(lambda s: jax.lax.scan(step, s, length=_BLOCK)).lower(states[0]).compile()
    double, total = jnp.zeros(()).dtype == np.float64, effort.warmup + effort.draws

    def block(state: Any) -> tuple[Any, Any]:
        with enable_x64(double):
            state, kept = advance(state)
            return state, jax.device_get(kept)

    blocks = []
    with ThreadPoolExecutor(min(len(starts), os.cpu_count() or 1)) as pool:
        for _ in progress_bar(range(0, total, _BLOCK), "NUTS", effort.progress, unit_scale=_BLOCK):
            states, kept = map(list, zip(*pool.map(block, states), strict=True))
            blocks.append(jax.tree.map(lambda *chains: np.stack(chains), *kept))
    joined = jax.tree.map(lambda *parts: np.hstack(parts)[:, effort.warmup : total], *blocks)
    return Draws(*joined)


def normal_guide(model: Callable[[], Any], start: Start) -> Any:
    values = {name: array(value) for name, value in start.items()}
    return AutoMultivariateNormal(model, init_loc_fn=init_to_value(values=values), init_scale=0.05)


def svi(
    model: Callable[[], Any],
    guide: Callable[[], Any],
    shapes: dict[str, tuple[int, ...]],
    effort: Effort,
    rate: float,
    particles: int,
) -> Draws:
    """Fit a guide, and draw the sites in `shapes` from it."""
    adam = optim.Adam(lambda step: effort.learning_rate(step, rate), b2=0.95)
    inference = SVI(model, guide, adam, Trace_ELBO(particles))
    for_fit, for_draws = jax.random.split(jax.random.PRNGKey(effort.seed))
    state, update, losses = inference.init(for_fit), jax.jit(inference.update), []
    for _ in progress_bar(range(effort.steps), "SVI", effort.progress):
        state, loss = update(state)
        losses.append(float(loss))

    def draw(key: jax.Array) -> dict[str, jax.Array]:
        sites = _sites(guide, inference.get_params(state), key)
        return {name: sites[name]["value"] for name in shapes}

    keys = jax.random.split(for_draws, effort.chains * effort.draws)
    values = jax.lax.map(draw, keys, batch_size=effort.draws)
    size = effort.chains, effort.draws
    values = {name: np.reshape(values[name], (*size, *shape)) for name, shape in shapes.items()}
    return Draws(jax.device_get(values), losses=np.array(losses))
