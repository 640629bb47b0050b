"""A mixture's posterior by SVI or NUTS, started from a fit by EM."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..inference import arviz
from ..inference.engines import Effort, load
from . import em
from .families import FAMILIES
from .pair import capped
from .rows import Rows


def relabel(values: arviz.Sample, reference: np.ndarray) -> None:
    """Order each draw's components so that their `means` match the reference means best."""
    for place in np.ndindex(values["weights"].shape[:2]):
        order = linear_sum_assignment(cdist(reference, values["means"][place], "sqeuclidean"))[1]
        for array in values.values():
            array[place] = array[place][order]


def infer(
    data: Rows,
    start: em.State,
    method: str,
    backend: str,
    effort: Effort,
    coords: dict[str, Any],
    **options: Any,
) -> tuple[Any, bool]:
    """ArviZ data, and whether its diagnostics are good. `options` go to the back end's pair."""
    rng, family = np.random.default_rng(effort.seed), FAMILIES[options["likelihood"]]
    engine, pairs = load(backend, __package__)
    counts, x = 1 + data.count * start.weights, data.take(np.arange(len(data)))
    latent = {name: start.parameters[name] for name in family.latent}
    with engine.isolated(float, effort.seed):
        pair = pairs.Mixture(counts / counts.sum(), **start.parameters, **options)
        arguments = engine.array(np.asarray(x, float)), engine.array(np.array(data.weights))
        model = partial(pair.model, *arguments)
        if method == "svi":
            shapes = {"weights": counts.shape} | {
                name: value.shape for name, value in latent.items()
            }
            draws = engine.svi(model, partial(pair.guide, *arguments), shapes, effort, 0.05, 1)
        else:
            errors = family.standard_errors(*start, data.count)
            starts = [
                {"weights": rng.dirichlet(counts)}
                | {
                    k: rng.normal(v, np.minimum(errors[k], 1 + abs(v) / 4))
                    for k, v in latent.items()
                }
                for _ in range(effort.chains)
            ]
            draws = engine.nuts(model, starts, effort)
    values = capped(
        {k: np.array(draws.values[k]) for k in ("weights", *latent)}, options["max_logit"]
    )
    chains = ({name: values[name][chain] for name in latent} for chain in range(effort.chains))
    draws.values = values | {"means": np.stack([family.means(chain) for chain in chains])}
    relabel(draws.values, family.means(start.parameters))

    def states(sample: arviz.Sample) -> list[em.State]:
        return [
            em.State(weights, start.parameters | {name: sample[name][i] for name in latent})
            for i, weights in enumerate(sample["weights"])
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
        log_likelihood,
        predict,
        {"method": method, "backend": backend, "likelihood": options["likelihood"]},
        effort.progress,
    )
    return idata, arviz.warn_of_diagnostics(idata, draws)
