"""A mixture's posterior by SVI or NUTS, started from a fit by EM."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from cb_ppl.core.arrays import Array, namespace

from ..inference import arviz
from ..inference.engines import FitOptions, Scaled, load
from . import em
from .factored import Pair, capped, default_prior, guide, model
from .families import FAMILIES
from .families.base import Family, Parameters
from .rows import Rows

_RATE = 0.05
"""SVI's first step size. The guide's parameters are in units of standard errors."""
_PARTICLES = 4
"""With fewer, the gradient's noise leaves the guide too narrow where components overlap."""


def _at(values: arviz.Sample, place: int | tuple[int, ...], start: Parameters) -> Parameters:
    """Give all parameters at some draws. Those that are not drawn have the start's values."""
    return {name: values[name][place] if name in values else start[name] for name in start}


def relabel(values: arviz.Sample, family: Family, reference: Parameters) -> None:
    """Order each draw's components so that they match the reference's best."""
    for place in np.ndindex(values["weights"].shape[:2]):
        distances = family.distances(reference, _at(values, place, reference)).sum(axis=-1)
        _, order = linear_sum_assignment(distances)
        for array in values.values():
            array[place] = array[place][order]


def _offsets(components: int) -> np.ndarray:
    """Both back ends map to the simplex by breaking a stick, with 0 standing for equal weights."""
    return np.log(np.arange(components - 1, 0, -1))


def _break_sticks(free: np.ndarray) -> np.ndarray:
    """Give the weights: each takes its share of what the earlier ones left, and the last all."""
    shares = expit(free - _offsets(free.shape[-1] + 1))
    ones = np.ones((*free.shape[:-1], 1))
    left = np.concatenate([ones, np.cumprod(1 - shares, axis=-1)], axis=-1)
    return left * np.concatenate([shares, ones], axis=-1)


class _Holding(Scaled):
    """Where a scale is 0, the site stays at its centre, and that part of z is standard normal."""

    def __call__(self, z: Array) -> tuple[dict[str, Array], Array]:
        xp = namespace(z)
        free, _ = super().__call__(z)
        scales = xp.concat([xp.reshape(self.scales[name], (-1,)) for name in self.centres])
        return free, -xp.sum((scales == 0) * z**2, axis=-1) / 2


def _coordinates(
    family: Family, start: em.State, counts: np.ndarray, rows: float, held: Parameters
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
        sites[name] = value, np.minimum(error, 1 + np.abs(value) / 4) * ~held[name]
    return _Holding.of(np.dtype(float), **sites)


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
    """Give ArviZ data, and whether its diagnostics are good. `options` go to the pair."""
    rng = np.random.default_rng(fitting.seed)
    family = FAMILIES[options["likelihood"]]
    engine, _ = load(backend, __package__)
    counts = 1 + data.count * start.weights  # with the flat Dirichlet's own
    x = data.take(np.arange(len(data)))
    latent = {name: start.parameters[name] for name in family.latent}

    with engine.isolated(float, fitting.seed):
        cbeta = engine.logit_prior(np.array(prior or default_prior(start.parameters["logits"])))
        ppl = import_module(backend)
        pair = Pair(ppl, counts / counts.sum(), start.parameters, cbeta, **options)
        arguments = np.asarray(x, float), np.array(data.weights), pair
        if method == "svi":
            shapes = {name: value.shape for name, value in {"weights": counts, **latent}.items()}
            draws = engine.svi(model, guide, arguments, shapes, fitting, _RATE, _PARTICLES)
        else:
            coordinates = _coordinates(family, start, counts, data.count, options["held"])
            starts = coordinates.starts(fitting.chains, rng)
            draws = engine.nuts(model, arguments, starts, fitting, coordinates)
            draws.values, _ = coordinates(draws.values["z"])
            draws.values["weights"] = _break_sticks(draws.values["weights"])

    values = {name: np.array(draws.values[name]) for name in ("weights", *latent)}
    values = capped(values, options["max_logit"])
    relabel(values, family, start.parameters)
    chains = (_at(values, chain, start.parameters) for chain in range(fitting.chains))
    draws.values = values | {"means": np.stack([family.means(chain) for chain in chains])}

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
