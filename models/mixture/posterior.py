"""`CBMixture`'s posterior by SVI or NUTS in either back end, started from a fit by EM.

The model here has the joint density of the public `Mixture.model`, but as a factor of matrix
products, which needs no array of rows × components × columns. The guide has correlations.
"""

import math
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import clamp, logsumexp

from ..inference import arviz
from ..inference.engines import FitOptions, Scaled, load
from . import em
from .families import FAMILIES, Family, Parameters
from .rows import Rows

_RATE = 0.05
"""SVI's first learning rate. The guide's parameters are in units of standard errors."""
_PARTICLES = 4
"""With fewer, the gradient's noise leaves the guide too narrow where components overlap."""
_MAX_RANK = 10
"""The rank of the guide's correlations. Their cost is linear in the number of columns."""
_PRIOR_STRENGTH = 0.01
"""The default prior's α and β. It costs α·|logit| nats, so a large logit gets a smaller one."""


class Setup(NamedTuple):
    """The arguments of `model` and `guide` beside the data. The engines trace its arrays."""

    ppl: ModuleType
    """`pyro` or `numpyro`."""
    weights: Array
    start: Parameters
    prior: Any
    likelihood: str
    fixed: Parameters
    """Masks, by a parameter's name, of the entries that the guide keeps at the start."""
    batch_size: int | None = None
    max_logit: float | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.likelihood]


def model(x: Array, sample_weight: Array, setup: Setup) -> None:
    """Observe x with the assignments summed out. NaN is missing."""
    ppl, logits = setup.ppl, setup.start["logits"]
    flat = ppl.distributions.Dirichlet(namespace(logits).ones_like(setup.weights))
    weights = ppl.sample("weights", flat)
    parameters = dict(setup.start)
    for name in setup.family.latent:
        prior = setup.family.prior(name, setup.prior, ppl.distributions, logits)
        parameters[name] = ppl.sample(name, prior.expand(logits.shape).to_event(2))
    with ppl.plate("rows", len(x), subsample_size=setup.batch_size, dim=-1) as batch:
        log_probs = setup.family.log_prob(x[batch], weights, _capped(parameters, setup.max_logit))
        ppl.factor("x", log_probs * sample_weight[batch])


def guide(x: Array, sample_weight: Array, setup: Setup) -> None:
    """Draw all sites from one low-rank normal, in units of the start's standard errors."""
    ppl, dist, xp = setup.ppl, setup.ppl.distributions, namespace(x)
    positive = dist.constraints.positive
    rows = sample_weight.sum()
    counts = ppl.param("counts", 1 + rows * setup.weights, constraint=positive)
    size = len(counts) + len(setup.family.latent) * math.prod(setup.start["logits"].shape)
    shift = ppl.param("shift", xp.zeros(size - len(counts), dtype=x.dtype))
    factor = ppl.param("factor", xp.zeros((size, min(size, _MAX_RANK)), dtype=x.dtype))
    spread = ppl.param("spread", xp.ones(size, dtype=x.dtype), constraint=positive)
    # The weights come first. They have no shift, since `counts` places them.
    mean = xp.concat([xp.zeros_like(setup.weights), shift])
    normal = dist.LowRankMultivariateNormal(mean, factor, spread**2)
    z = ppl.sample("z", normal, infer={"is_auxiliary": True})
    for name, (value, log_density) in _guide_sites(setup, z, counts, rows).items():
        ppl.sample(name, dist.Delta(value, log_density, value.ndim - log_density.ndim))


def infer(
    data: Rows,
    start: em.State,
    method: str,
    backend: str,
    fitting: FitOptions,
    coords: dict[str, Any],
    prior: tuple[float, float, float] | None,
    **options: Any,
) -> tuple[arviz.InferenceData, bool]:
    """Return ArviZ data, and whether its diagnostics are good. `options` are fields of `Setup`."""
    rng = np.random.default_rng(fitting.seed)
    family = FAMILIES[options["likelihood"]]
    engine, _ = load(backend, __package__)
    counts = 1 + data.count * start.weights  # the 1 is the flat Dirichlet's
    x = data.take(np.arange(len(data)))
    latent = {name: start.parameters[name] for name in family.latent}

    with engine.isolated(float, fitting.seed):
        of_logits = engine.logit_prior(np.array(prior or default_prior(start.parameters["logits"])))
        ppl = import_module(backend)
        setup = Setup(ppl, counts / counts.sum(), start.parameters, of_logits, **options)
        arguments = np.asarray(x, float), np.array(data.weights), setup
        if method == "svi":
            shapes = {name: value.shape for name, value in {"weights": counts, **latent}.items()}
            draws = engine.svi(model, guide, arguments, shapes, fitting, _RATE, _PARTICLES)
        else:
            coordinates = _coordinates(family, start, counts, data.count, options["fixed"])
            starts = coordinates.starts(fitting.chains, rng)
            draws = engine.nuts(model, arguments, starts, fitting, coordinates)
            draws.values, _ = coordinates(draws.values["z"])
            draws.values["weights"] = _break_sticks(draws.values["weights"])

    values = {name: np.array(draws.values[name]) for name in ("weights", *latent)}
    values = _capped(values, options["max_logit"])
    relabel(values, family, start.parameters)
    chains = (_at(values, chain, start.parameters) for chain in range(fitting.chains))
    means = np.stack([family.distribution(chain).mean for chain in chains])
    draws.values = values | {"means": means}

    def states(sample: arviz.Sample) -> list[em.State]:
        return [
            em.State(weights, _at(sample, draw, start.parameters))
            for draw, weights in enumerate(sample["weights"])
        ]

    def log_likelihood(sample: arviz.Sample) -> np.ndarray:
        steps = (em.Expectation(family, state, data.has_missing) for state in states(sample))
        return np.array([data.each(step.log_probs) for step in steps]) * data.weights

    def predict(sample: arviz.Sample) -> np.ndarray:
        drawn = (em.sample_rows(family, state, len(x), rng) for state in states(sample))
        return np.array([rows for rows, _ in drawn])

    idata = arviz.to_arviz(
        draws,
        {"weights": ("component",), **dict.fromkeys((*latent, "means"), ("component", "column"))},
        coords | {"component": np.arange(len(counts))},
        {"x": (("row", "column"), x)},
        {"method": method, "backend": backend, "likelihood": options["likelihood"]},
    )
    idata = arviz.with_pointwise_of(idata, draws.values, log_likelihood, predict, fitting.progress)
    return idata, arviz.warn_of_diagnostics(idata, draws)


def default_prior(logits: Array) -> tuple[Array, Array, Array]:
    """Return α, β and ν for each logit, such that the prior weighs no more than one row."""
    strength = 1 / clamp(abs(logits), 1 / _PRIOR_STRENGTH, math.inf)
    return strength, strength, 0 * strength


def _at(values: arviz.Sample, index: int | tuple[int, ...], start: Parameters) -> Parameters:
    """Return all parameters at some draws. Those that are not drawn have the start's values."""
    return {name: values[name][index] if name in values else start[name] for name in start}


def relabel(values: arviz.Sample, family: Family, reference: Parameters) -> None:
    """Undo label switching: reorder each draw's components to match the reference's."""
    for index in np.ndindex(values["weights"].shape[:2]):
        distances = family.distances(reference, _at(values, index, reference)).sum(axis=-1)
        _, order = linear_sum_assignment(distances)
        for array in values.values():
            array[index] = array[index][order]


def _capped(parameters: Parameters, max_logit: float | None) -> Parameters:
    if max_logit is None:
        return parameters
    return parameters | {"logits": clamp(parameters["logits"], -max_logit, max_logit)}


# The guide's parts


def _guide_sites(
    setup: Setup, z: Array, counts: Array, rows: Array
) -> dict[str, tuple[Array, Array]]:
    """Map the guide's normal to each site's value, with the log density that the map adds."""
    xp = namespace(z)
    used = len(setup.weights)
    weights, log_density = _guide_weights(setup, z[..., :used], counts, rows)
    sites = {"weights": (weights, log_density)}
    # A component is more uncertain in the draws that give it less weight.
    widening = ((1 + rows * setup.weights) / (1 + rows * weights))[..., None] ** 0.5
    for name, error in setup.family.standard_errors(setup.weights, setup.start, rows).items():
        size = math.prod(error.shape)
        part = xp.reshape(z[..., used : used + size], (*z.shape[:-1], *error.shape))
        used += size
        unit = widening * error
        value, log_density = setup.start[name] + unit * part, -xp.log(unit)
        if name in setup.fixed:
            value = xp.where(setup.fixed[name], setup.start[name], value)
            log_density = xp.where(setup.fixed[name], _unused_log_density(part), log_density)
        sites[name] = value, xp.sum(log_density, axis=(-2, -1))
    return sites


def _guide_weights(setup: Setup, z: Array, counts: Array, rows: Array) -> tuple[Array, Array]:
    """Move each log count by z standard errors. For a standard normal z it is nearly Dirichlet."""
    xp = namespace(z)
    precisions = 1 + rows * setup.weights
    logs = xp.log(counts) + z * precisions**-0.5
    logs = logs - logsumexp(logs)[..., None]
    proportions = precisions / xp.sum(precisions)
    common = xp.sum(z * proportions**0.5, axis=-1)  # an equal move of all changes nothing
    log_scale = (xp.sum(xp.log(precisions)) - xp.log(xp.sum(precisions))) / 2
    return xp.exp(logs), _unused_log_density(common) + log_scale - xp.sum(logs, axis=-1)


def _unused_log_density(z: Array) -> Array:
    """Return the term that draws a coordinate towards Normal(0, 1) if it moves no site."""
    return (z**2 + math.log(2 * math.pi)) / 2


# The coordinates of NUTS


def _offsets(components: int) -> np.ndarray:
    """Both back ends map to the simplex by breaking a stick, with 0 standing for equal weights."""
    return np.log(np.arange(components - 1, 0, -1))


def _break_sticks(free: np.ndarray) -> np.ndarray:
    """Return the weights: each takes a fraction of what is left, and the last takes the rest."""
    fractions = expit(free - _offsets(free.shape[-1] + 1))
    ones = np.ones((*free.shape[:-1], 1))
    left = np.concatenate([ones, np.cumprod(1 - fractions, axis=-1)], axis=-1)
    return left * np.concatenate([fractions, ones], axis=-1)


class _PartlyFixed(Scaled):
    """Where a scale is 0, the site stays at its centre, and that part of z is standard normal."""

    def __call__(self, z: Array) -> tuple[dict[str, Array], Array]:
        xp = namespace(z)
        free, _ = super().__call__(z)
        scales = xp.concat([xp.reshape(self.scales[name], (-1,)) for name in self.centres])
        return free, -xp.sum((scales == 0) * z**2, axis=-1) / 2


def _coordinates(
    family: Family, start: em.State, counts: np.ndarray, rows: float, fixed: Parameters
) -> Scaled:
    """Centre on EM's fit, and scale by the errors that known assignments would leave."""
    taken = counts[:-1]
    rest = np.cumsum(counts[::-1])[::-1][1:]
    # Each break is Beta(taken, rest), whose logit has about this mean and this sd.
    centre = np.log(taken / rest) + _offsets(len(counts))
    sites = {"weights": (centre, np.sqrt(1 / taken + 1 / rest))}
    for name, error in family.standard_errors(*start, rows).items():
        value = start.parameters[name]
        # A nearly empty component's error is so large that its chains would start far off.
        sites[name] = value, np.minimum(error, 1 + np.abs(value) / 4) * ~fixed[name]
    return _PartlyFixed.of(np.dtype(float), **sites)
