"""A mixture's posterior by SVI or NUTS, started from a fit by EM."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cb_ppl import core

from ..inference import arviz
from ..inference.engines import Effort, load
from . import em
from .density import capped, standard_errors


def relabel(values: arviz.Sample, reference: np.ndarray) -> None:
    """Order each draw's components to match the reference logits best, by their means."""
    target = core.mean(reference)
    for place in np.ndindex(values["weights"].shape[:2]):
        distances = cdist(target, core.mean(values["logits"][place]), "sqeuclidean")
        order = linear_sum_assignment(distances)[1]
        for array in values.values():
            array[place] = array[place][order]


def infer(
    x: np.ndarray,
    start: em.State,
    method: str,
    backend: str,
    effort: Effort,
    coords: dict[str, Any],
    **options: Any,
) -> tuple[Any, bool]:
    """ArviZ data, and whether its diagnostics are good. `options` go to the back end's pair."""
    rng = np.random.default_rng(effort.seed)
    engine, pairs = load(backend, __package__)
    counts = 1 + len(x) * start.weights
    with engine.isolated(float, effort.seed):
        pair = pairs.Mixture(counts / counts.sum(), start.logits, **options)
        data = engine.array(np.asarray(x, float))
        model = partial(pair.model, data)
        if method == "svi":
            shapes = {"weights": start.weights.shape, "logits": start.logits.shape}
            draws = engine.svi(model, partial(pair.guide, data), shapes, effort, 0.05, particles=1)
        else:
            errors = np.minimum(standard_errors(*start, len(x)), 1 + np.abs(start.logits) / 4)
            starts = [
                {"weights": rng.dirichlet(counts), "logits": rng.normal(start.logits, errors)}
                for _ in range(effort.chains)
            ]
            draws = engine.nuts(model, starts, effort)
    logits = capped(draws.values["logits"], options["max_logit"])
    draws.values = {"weights": np.array(draws.values["weights"]), "logits": logits}
    relabel(draws.values, start.logits)
    draws.values["means"] = np.stack([core.mean(chain) for chain in logits])
    missing = em.has_missing(x)

    def states(sample: arviz.Sample) -> map:
        return map(em.State, sample["weights"], sample["logits"])

    def log_likelihood(sample: arviz.Sample) -> np.ndarray:
        each = (em.blocks(x, state, missing) for state in states(sample))
        return np.array([np.concatenate([block.log_probs for block in one]) for one in each])

    def predict(sample: arviz.Sample) -> np.ndarray:
        return np.array([em.sample_rows(state, len(x), rng)[0] for state in states(sample)])

    dims = {
        "weights": ("component",),
        **dict.fromkeys(("logits", "means"), ("component", "column")),
    }
    idata = arviz.to_arviz(
        draws,
        dims,
        coords | {"component": np.arange(len(counts))},
        {"x": (("row", "column"), x)},
        log_likelihood,
        predict,
        {"method": method, "backend": backend},
        effort.progress,
    )
    return idata, arviz.warn_of_diagnostics(idata, draws)
