"""A mixture's posterior by SVI or NUTS, started from a fit by EM."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from ..inference import arviz
from ..inference.coordinates import Scaled
from ..inference.engines import FitOptions, load
from . import em
from .families import FAMILIES
from .families.base import Family, Parameters
from .pair import capped
from .rows import Rows


def _at(values: arviz.Sample, place: Any, start: Parameters) -> Parameters:
    """All parameters at some draws. Those that are not drawn have the start's values."""
    return {name: values[name][place] if name in values else start[name] for name in start}


def relabel(values: arviz.Sample, family: Family, reference: Parameters) -> None:
    """Order each draw's components so that they match the reference's best."""
    for place in np.ndindex(values["weights"].shape[:2]):
        distances = family.distances(reference, _at(values, place, reference))
        order = linear_sum_assignment(distances)[1]
        for array in values.values():
            array[place] = array[place][order]


def _offsets(components: int) -> np.ndarray:
    """Both back ends map to the simplex by breaking a stick, with 0 standing for equal weights."""
    return np.log(np.arange(components - 1, 0, -1))


def _break_sticks(free: np.ndarray) -> np.ndarray:
    shares, ones = expit(free - _offsets(free.shape[-1] + 1)), np.ones((*free.shape[:-1], 1))
    left = np.concatenate([ones, np.cumprod(1 - shares, axis=-1)], axis=-1)
    return left * np.concatenate([shares, ones], axis=-1)


def _coordinates(family: Family, start: em.State, counts: np.ndarray, rows: float) -> Scaled:
    taken, rest = counts[:-1], np.cumsum(counts[::-1])[::-1][1:]
    sites = {
        "weights": (np.log(taken / rest) + _offsets(len(counts)), np.sqrt(1 / taken + 1 / rest))
    }
    for name, error in family.standard_errors(*start, rows).items():
        value = start.parameters[name]
        sites[name] = value, np.minimum(error, 1 + np.abs(value) / 4)
    return Scaled.of(np.dtype(float), **sites)


def _pair(kind: Any, recipe: Any, prior: Any) -> Any:
    weights, start, options = recipe
    return kind(weights, prior=prior, **start, **options)


def _model(x: Any, sample_weight: Any, *pair: Any) -> None:
    """A back end's model as a plain function of arrays, which is what the engines take."""
    _pair(*pair).model(x, sample_weight)


def _guide(x: Any, sample_weight: Any, *pair: Any) -> None:
    _pair(*pair).guide(x, sample_weight)


def infer(
    data: Rows,
    start: em.State,
    method: str,
    backend: str,
    fitting: FitOptions,
    coords: dict[str, Any],
    prior: Any,
    **options: Any,
) -> tuple[Any, bool]:
    """ArviZ data, and whether its diagnostics are good. `options` go to the back end's pair."""
    rng, family = np.random.default_rng(fitting.seed), FAMILIES[options["likelihood"]]
    engine, pairs = load(backend, __package__)
    counts, x = 1 + data.count * start.weights, data.take(np.arange(len(data)))
    latent = {name: start.parameters[name] for name in family.latent}
    with engine.isolated(float, fitting.seed):
        recipe = counts / counts.sum(), start.parameters, options
        arguments = (
            np.asarray(x, float),
            np.array(data.weights),
            pairs.Mixture,
            recipe,
            engine.logit_prior(np.array(prior)),
        )
        if method == "svi":
            shapes = {name: value.shape for name, value in {"weights": counts, **latent}.items()}
            draws = engine.svi(_model, _guide, arguments, shapes, fitting, 0.05, 1)
        else:
            coordinates = _coordinates(family, start, counts, data.count)
            starts = coordinates.starts(fitting.chains, rng)
            draws = engine.nuts(_model, arguments, starts, fitting, coordinates)
            draws.values = coordinates(draws.values["z"])[0]
            draws.values["weights"] = _break_sticks(draws.values["weights"])
    values = capped(
        {k: np.array(draws.values[k]) for k in ("weights", *latent)}, options["max_logit"]
    )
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
        return np.array([em.sample_rows(family, s, len(x), rng)[0] for s in states(sample)])

    idata = arviz.to_arviz(
        draws,
        {"weights": ("component",), **dict.fromkeys((*latent, "means"), ("component", "column"))},
        coords | {"component": np.arange(len(counts))},
        {"x": (("row", "column"), x)},
        {"method": method, "backend": backend, "likelihood": options["likelihood"]},
    )
    idata = arviz.with_pointwise_of(idata, draws.values, log_likelihood, predict, fitting.progress)
    return idata, arviz.warn_of_diagnostics(idata, draws)
