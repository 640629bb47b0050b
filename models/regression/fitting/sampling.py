"""NUTS and SVI, from the mode and in coordinates in which the posterior is nearly white."""

import numpy as np

from ...inference import arviz, trees
from ...inference.engines import Draws, FitOptions, load
from ..model.likelihood import SharedOrder
from ..model.problem import Problem
from ..model.sites import Values
from .coordinates import Coordinates
from .laplace import Laplace

_START_SPREAD = 1.5
"""Chains start up to so many sds from the mode: far enough apart for R-hat to mean something."""
_LEARNING_RATE = 0.03
"""SVI starts at the mode, and a free coordinate's sd is typically a few such steps."""
_PARTICLES = 4
"""So many draws in each step halve the noise of SVI's gradient."""


def sample(
    problem: Problem, laplace: Laplace | None, method: str, backend: str, fitting: FitOptions
) -> Draws:
    """Draw the sites' values from the posterior."""
    rng = np.random.default_rng(fitting.seed)
    sites = problem.model.sampled_sites
    if laplace is not None and laplace.is_peak:
        coordinates = Coordinates.at(laplace, sites)
    else:
        coordinates = Coordinates.plain(sites, problem.model.random_terms)
    size = len(coordinates.centre)

    def values_at(z: np.ndarray) -> Values:
        free, _ = coordinates(z)
        return {site.name: site.value(free[site.name]) for site in sites}

    engine, models = load(backend, __package__)
    arguments = (problem,)
    with engine.isolated(float, fitting.seed):
        if method == "nuts":
            starts = rng.uniform(-_START_SPREAD, _START_SPREAD, (fitting.chains, size))
            draws = engine.nuts(models.model, arguments, list(starts), fitting, coordinates)
            draws.values = values_at(draws.values["z"])
        else:
            guide = engine.normal_guide(models.model, arguments, values_at(np.zeros(size)))
            shapes = {site.name: site.shape for site in sites}
            draws = engine.svi(
                models.model, guide, arguments, shapes, fitting, _LEARNING_RATE, _PARTICLES
            )
    if isinstance(problem.likelihood, SharedOrder):
        draws.values["order"] = _draw_orders(
            problem, problem.likelihood, draws.values, rng, fitting.progress
        )
    return draws


def _draw_orders(
    problem: Problem, joint: SharedOrder, values: Values, rng: np.random.Generator, progress: bool
) -> np.ndarray:
    """Draw the order that the sampler summed out, as its site holds it: log k / log max_order."""

    def orders_given(sample: Values) -> np.ndarray:
        predictors = problem.model.predictors_at(sample, problem.designs)
        log_probs = joint.log_probs(predictors)
        # With Gumbel noise added, each order is the largest as often as it is probable.
        noisy = log_probs + rng.gumbel(size=log_probs.shape)
        return 1 + noisy.argmax(axis=-1)

    arrays, _ = trees.split(joint)
    numbers_in_a_draw = max(array.size for array in arrays)
    orders = arviz.over_draws(orders_given, values, numbers_in_a_draw, progress)
    return joint.family.share_of(orders)
