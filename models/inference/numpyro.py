"""NUTS and SVI in NumPyro.

A model is a function of a module, and its data comes as `arguments`. What is compiled depends on
the model and on the arguments' shapes alone, so a second fit of that shape compiles nothing.
"""

import math
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib import import_module
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike
from numpyro import handlers, optim
from numpyro.infer import SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy

from cb_ppl.numpyro import LogitCBeta

from ..support.messages import progress_bar
from ..support.state import in_turn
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

_BLOCK = 50
"""The number of steps between updates of the progress bar."""
_DRAWS_AT_ONCE = 500
"""A guide is mapped over at most this many keys together, which bounds the memory."""

array = jnp.asarray
# Older releases have it under another name.
enable_x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64


@contextmanager
def isolated(dtype: DTypeLike, seed: int) -> Iterator[None]:
    """Compute in this precision, whatever the caller's setting is."""
    with in_turn(), enable_x64(np.dtype(dtype) == np.float64):
        yield


def logit_prior(parameters: np.ndarray) -> LogitCBeta:
    return LogitCBeta(*parameters, validate_args=False)


def _compile(function: Any, leaves: list[Any], *others: Any) -> Any:
    """Compile a jitted function for the shapes of these arguments, or find it compiled."""
    tiny = all(leaf.size == 1 for leaf in leaves if isinstance(leaf, jax.Array))
    shapes, structure = jax.tree.flatten(jax.eval_shape(lambda: (leaves, *others)))
    return _compile_for(function, structure, tuple(shapes), tiny)


@lru_cache(maxsize=32)
def _compile_for(function: Any, structure: Any, shapes: tuple[Any, ...], tiny: bool) -> Any:
    """XLA's full effort costs more than it saves here, and on single numbers any effort does."""
    options: dict[str, Any] = {}
    if jax.default_backend() == "cpu":
        options["xla_backend_optimization_level"] = 0 if tiny else 1
        if version("jaxlib").startswith("0.10."):  # other releases may not know the option
            options["xla_cpu_use_fusion_emitters"] = False
    return function.lower(*jax.tree.unflatten(structure, shapes)).compile(options)


def _blank_state(advance: Callable[..., Any], *arguments: Any) -> Any:
    """Make a state of zeros. Its step count of 0 tells `advance` to initialise it."""
    shapes, _ = jax.eval_shape(advance, *arguments, None)
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)


def _key(*numbers: int) -> np.ndarray:
    """Make a random key in NumPy, since JAX would compile a function to do it."""
    return np.random.SeedSequence(numbers).generate_state(2)


def _sites(model: Program, arguments: tuple[Any, ...], values: Any, key: Any) -> dict[str, Any]:
    seeded = handlers.substitute(handlers.seed(model, key), values)
    return handlers.trace(seeded).get_trace(*arguments)


@lru_cache(maxsize=16)
def _sampler(model: Program, skeleton: Hashable, warmup: int) -> Callable[..., Any]:
    """One function makes a chain's first state and advances it, so it is compiled once."""

    def potential(*leaves: Any) -> Callable[[Any], Any]:
        arguments, coordinates = trees.join(skeleton, iter(leaves))

        def energy(z: Any) -> Any:
            free, log_jacobian = coordinates(z)
            return potential_energy(model, arguments, {}, free) - log_jacobian

        return energy

    @jax.jit
    def advance(leaves: Any, start: Any, key: Any, state: Any) -> tuple[Any, Any]:
        energy = jax.jit(potential(*leaves))  # traced once, though NUTS calls it in two places
        begin, sample = hmc(energy, algo="NUTS")
        options = {
            "target_accept_prob": TARGET_ACCEPTANCE,
            "step_size": FIRST_STEP_SIZE,
            "rng_key": key,
        }
        first = begin(start, warmup, trajectory_length=None, **options)
        if state is None:
            return first, None

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = sample(state)
            stats = {
                "diverging": state.diverging,
                "energy": state.energy,
                "lp": -state.potential_energy,
                "n_steps": state.num_steps,
                "acceptance_rate": state.accept_prob,
                "step_size": state.adapt_state.step_size,
            }
            return state, ({"z": state.z}, stats)

        state = jax.tree.map(partial(jnp.where, state.i == 0), first, state)
        return jax.lax.scan(step, state, None, length=_BLOCK)

    return advance


def nuts(
    model: Program,
    arguments: tuple[Any, ...],
    starts: Sequence[np.ndarray],
    fitting: FitOptions,
    coordinates: Coordinates,
) -> Draws:
    """Run one chain of z from each start.

    Chains run in threads: NumPyro's own parallel chains need a process-wide device count.
    """
    leaves, skeleton = trees.split((arguments, coordinates))
    leaves = jax.device_put(leaves)
    advance = _sampler(model, skeleton, fitting.warmup)
    keys = [_key(fitting.seed, chain) for chain in range(len(starts))]
    states = [_blank_state(advance, leaves, starts[0], keys[0])] * len(starts)
    # Compiled here, since tracing a model uses a handler stack that threads would share.
    compiled = _compile(advance, leaves, starts[0], keys[0], states[0])
    double = jax.dtypes.canonicalize_dtype(float) == np.float64
    total = fitting.warmup + fitting.draws

    def block(start: Any, key: Any, state: Any) -> tuple[Any, Any]:
        with enable_x64(double):
            return jax.device_get(compiled(leaves, start, key, state))

    blocks = []
    with ThreadPoolExecutor(min(len(starts), os.cpu_count() or 1)) as pool:
        for _ in progress_bar(range(0, total, _BLOCK), "NUTS", fitting.progress, unit_scale=_BLOCK):
            outcomes = list(pool.map(block, starts, keys, states))
            states = [state for state, _ in outcomes]
            kept = [draws for _, draws in outcomes]
            blocks.append(jax.tree.map(lambda *chains: np.stack(chains), *kept))
    values, stats = jax.tree.map(
        lambda *parts: np.hstack(parts)[:, fitting.warmup : total], *blocks
    )
    return Draws(values, stats)


def normal_guide(model: Program, arguments: tuple[Any, ...], start: Start) -> Any:
    """Return the start, from which `svi` makes a full-rank normal guide while it traces."""
    return start


def _step(state: Any) -> Any:
    """Read the number of steps so far from the state of `SVI`."""
    return state.optim_state[0]


class _SVIOptions(NamedTuple):
    """What a compiled SVI depends on, beside the model and the shapes."""

    steps: int
    draws: int
    rate: float
    particles: int


@lru_cache(maxsize=16)
def _optimiser(
    model: Program, guide: Any, skeleton: Hashable, names: tuple[str, ...], options: _SVIOptions
) -> tuple[Any, Any]:
    """Make the functions that advance SVI by a block, and that draw from its guide."""
    rate = partial(FitOptions(steps=options.steps).learning_rate, first=options.rate)
    adam = optim.Adam(rate, *ADAM_DECAYS)

    def prepare(leaves: Any, key: Any) -> tuple[Any, Any, Any]:
        arguments, start = trees.join(skeleton, iter(leaves))
        own = guide or AutoMultivariateNormal(
            model, init_loc_fn=init_to_value(values=start), init_scale=FIRST_GUIDE_SCALE
        )
        inference = SVI(model, own, adam, Trace_ELBO(options.particles))
        return inference, arguments, inference.init(key, *arguments)

    def advance(leaves: Any, key: Any, state: Any) -> tuple[Any, Any]:
        inference, arguments, first = prepare(leaves, key)
        if state is None:
            return first, None

        def step(state: Any, _: None) -> tuple[Any, Any]:
            """The last block may run past the end, and then changes nothing."""
            updated, loss = inference.update(state, *arguments)
            is_due = _step(state) < options.steps
            return jax.tree.map(partial(jnp.where, is_due), updated, state), loss

        state = jax.tree.map(partial(jnp.where, _step(state) == 0), first, state)
        return jax.lax.scan(step, state, None, length=_BLOCK)

    def draw(leaves: Any, key: Any, state: Any) -> dict[str, Any]:
        inference, arguments, _ = prepare(leaves, key)

        def one(key: Any) -> dict[str, Any]:
            sites = _sites(inference.guide, arguments, inference.get_params(state), key)
            return {name: sites[name]["value"] for name in names}

        return jax.lax.map(
            one,
            jax.random.split(key, options.draws),
            batch_size=math.gcd(options.draws, _DRAWS_AT_ONCE),
        )

    return jax.jit(advance), jax.jit(draw)


def svi(
    model: Program,
    guide: Any,
    arguments: tuple[Any, ...],
    shapes: dict[str, tuple[int, ...]],
    fitting: FitOptions,
    rate: float,
    particles: int,
) -> Draws:
    """Fit a guide, and draw the sites in `shapes` from it."""
    start = None
    if not callable(guide):  # it comes from `normal_guide`
        start = guide
        guide = None
    leaves, skeleton = trees.split((arguments, start))
    leaves = jax.device_put(leaves)
    key = _key(fitting.seed)
    options = _SVIOptions(fitting.steps, fitting.chains * fitting.draws, rate, particles)
    advance, draw = _optimiser(model, guide, skeleton, tuple(shapes), options)
    state = _blank_state(advance, leaves, key)
    advance = _compile(advance, leaves, key, state)
    draw = _compile(draw, leaves, key, state)

    losses = []
    blocks = range(0, fitting.steps, _BLOCK)
    for _ in progress_bar(blocks, "SVI", fitting.progress, unit_scale=_BLOCK):
        state, loss = jax.device_get(advance(leaves, key, state))
        losses.append(loss)

    drawn = jax.device_get(draw(leaves, _key(fitting.seed, 1), state))
    values = {
        name: np.reshape(drawn[name], (fitting.chains, fitting.draws, *shape))
        for name, shape in shapes.items()
    }
    return Draws(values, losses=np.concatenate(losses)[: fitting.steps])
