"""`fit_lambda`: from observations to ArviZ data."""

from typing import Any

import numpy as np
import pandas as pd

from cb_ppl import core
from cb_ppl.core import cbeta
from cb_ppl.core.logits import sigmoid
from cb_ppl.core.quantiles import draw

from ..data.checks import cbeta_prior, complete, unit_values
from ..data.factors import warn_of_lookalikes
from ..inference import arviz
from ..inference.coordinates import Scaled
from ..inference.engines import Draws, FitOptions, choose_backend, load
from ..support.choices import BACKENDS, LAMBDA_METHODS
from ..support.messages import one_of
from ..support.threads import in_turn, keeping_filters
from . import criticism, exact
from .exact import Prior
from .hyperprior import STRENGTH, pseudo_counts

MAX_LAMBDAS = 10_000
_RATE = 0.1
"""The guides' parameters have a scale of about 1, so SVI's first steps may be long."""
_PARTICLES = 32
_GROUPED_PARTICLES = 8
"""There each particle takes an integral for every group."""
_NODES = 256
"""One C-Beta's table has so many in float64: two sides of eight panels of sixteen."""


@keeping_filters
@in_turn()
def fit_lambda(
    x: Any,
    prior: Prior = (0.01, 0.01, 0.0),
    method: str | None = None,
    backend: str | None = None,
    seed: int = 0,
    *,
    groups: Any = None,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    steps: int = 600,
    progress: bool = True,
) -> Any:
    """Find the posterior of a continuous Bernoulli's λ, as ArviZ data.

    Args:
        x: values in [0, 1]: one column for one λ, or a table for one λ in each column.
        prior: (α, β, ν) of a C-Beta. With `groups` it is the prior of the population's λ.
        method: `exact`, `svi` or `nuts`. The default is `exact`, or `nuts` with `groups`.
        backend: `numpyro` or `pyro`; the first that is installed by default. `exact` needs none.
        groups: a label for each row. Each group gets its own λ, and they share a prior.
        chains, warmup, draws: NUTS's effort. Other methods give as many independent draws.
        steps: SVI's effort.

    Returns:
        ArviZ data, whose posterior has `logits`, `probs` and `mean` for each column or group.

    Raises:
        ValueError: if a value is missing or outside [0, 1], or an option is bad.

    >>> x = np.random.default_rng(0).exponential(0.02, size=200)
    >>> posterior = fit_lambda(x).posterior
    >>> print(f"{posterior['logits'].mean():.0f} {posterior['mean'].mean():.3f}")
    -44 0.023
    """
    values = _checked(x)
    prior = cbeta_prior(prior)
    method = method or ("exact" if groups is None else "nuts")
    one_of("method", method, LAMBDA_METHODS)
    one_of("backend", backend or BACKENDS[0], BACKENDS)
    backend = "numpy" if method == "exact" else choose_backend(backend)
    fitting = FitOptions(chains, warmup, draws, steps, seed, progress)
    rng = np.random.default_rng(seed)

    coords: dict[str, Any] = {"row": x.index if hasattr(x, "iloc") else np.arange(len(values))}
    codes = np.zeros(len(values), int)
    columns = None
    if groups is not None:
        codes, coords["group"] = _group_codes(groups, x, values, method)
    elif values.ndim == 2:
        columns = np.asarray(getattr(x, "columns", range(values.shape[1])))
        coords["column"] = columns
    if max(codes.max() + 1, values[0].size) > MAX_LAMBDAS:
        raise ValueError(f"There can be at most {MAX_LAMBDAS:,} columns or groups.")
    criticism.warn_of_prior(prior, values, columns)
    criticism.warn_of_spread(values, codes, columns)

    if groups is None:
        result = _fit_columns(values, prior, method, backend, fitting, rng)
    else:
        result = _fit_groups(values, codes, prior, method, backend, fitting, rng)
    logits = result.values["logits"].astype(float)
    result.values |= {"logits": logits, "probs": sigmoid(logits), "mean": core.mean(logits)}

    def by_row(sample: arviz.Sample) -> np.ndarray:
        return sample["logits"][:, None] if groups is None else sample["logits"][:, codes]

    def log_likelihood(sample: arviz.Sample) -> np.ndarray:
        scores = core.log_prob(by_row(sample), values)
        return scores.sum(axis=-1) if values.ndim == 2 else scores

    def predict(sample: arviz.Sample) -> np.ndarray:
        return draw(by_row(sample), rng.random((len(sample["logits"]), *values.shape)))

    axes_of_lambda = tuple(name for name in coords if name != "row")
    axes_of_data = ("row", "column")[: values.ndim]
    idata = arviz.to_arviz(
        result,
        dims=dict.fromkeys(("logits", "probs", "mean"), axes_of_lambda),
        coords=coords,
        observed={"x": (axes_of_data, values)},
        attrs={"method": method, "backend": backend, "prior": list(prior), "seed": fitting.seed},
    )
    idata = arviz.with_pointwise_of(idata, result.values, log_likelihood, predict, progress)
    arviz.warn_of_diagnostics(idata, result)
    return idata


def _checked(x: Any) -> np.ndarray:
    values = unit_values(x)
    if values.ndim > 2:
        raise ValueError(f"x must be one column or a table, but has shape {values.shape}.")
    return values


def _group_codes(
    groups: Any, x: Any, values: np.ndarray, method: str
) -> tuple[np.ndarray, pd.Index]:
    if method == "exact":
        raise ValueError("Groups with a shared prior have no closed form: use nuts or svi.")
    if values.ndim != 1 or len(groups) != len(values):
        raise ValueError(
            f"Groups need one column and one label for each row, but x has shape {values.shape} "
            f"and there are {len(groups)} labels."
        )
    are_indexed = isinstance(groups, pd.Series) and isinstance(x, pd.Series)
    if are_indexed and not x.index.equals(groups.index):
        raise ValueError("x and groups have different indexes, so their rows may not match.")
    labels = complete(groups)
    codes, levels = pd.factorize(labels, sort=True)
    warn_of_lookalikes(levels, labels.name)
    return codes, levels


def _fit_columns(
    x: np.ndarray,
    prior: Prior,
    method: str,
    backend: str,
    fitting: FitOptions,
    rng: np.random.Generator,
) -> Draws:
    """Draw each column's logit from its posterior."""
    table = exact.posterior(prior, x)
    if method == "exact":
        logits = exact.draw(table, rng, fitting.chains * fitting.draws)
        lp = np.array([cbeta.log_prob(table, part) for part in np.split(logits, fitting.chains)])
        lp = lp.reshape(fitting.chains, fitting.draws, -1).sum(axis=-1)
        return Draws({"logits": logits.reshape(*lp.shape, *x.shape[1:])}, {"lp": lp})

    engine, pairs = load(backend, __package__)
    with engine.isolated(x.dtype, fitting.seed):
        # The log density is linear in x, so the mean, weighted by the count, stands for all rows.
        mean = x.mean(axis=0, dtype=float, keepdims=True).astype(x.dtype)
        data = mean, engine.logit_prior(np.array(prior, x.dtype)), np.array(len(x), x.dtype)
        if method == "svi":
            shapes = {"logits": x.shape[1:]}
            return engine.svi(pairs.model, pairs.guide, data, shapes, fitting, _RATE, _PARTICLES)
        centre, variance = cbeta.logit_moments(table)
        coordinates = Scaled.of(x.dtype, logits=(centre, np.sqrt(variance)))
        starts = coordinates.starts(fitting.chains, rng)
        result = engine.nuts(pairs.model, data, starts, fitting, coordinates)
    result.values, _ = coordinates(result.values["z"])
    return result


def _fit_groups(
    x: np.ndarray,
    codes: np.ndarray,
    prior: Prior,
    method: str,
    backend: str,
    fitting: FitOptions,
    rng: np.random.Generator,
) -> Draws:
    """Infer the two shared parameters, and then draw the groups' logits exactly."""
    counts = np.bincount(codes).astype(x.dtype)
    means = (np.bincount(codes, x) / counts).astype(x.dtype)
    engine, pairs = load(backend, __package__)
    with engine.isolated(x.dtype, fitting.seed):
        data = means, counts, engine.logit_prior(np.array(prior, x.dtype))
        if method == "svi":
            shapes: dict[str, tuple[int, ...]] = {"population_logits": (), "strength": ()}
            pair = pairs.collapsed_model, pairs.collapsed_guide
            result = engine.svi(*pair, data, shapes, fitting, _RATE, _GROUPED_PARTICLES)
        else:
            # Taken as single values, the groups' means overstate the population's uncertainty.
            centre, variance = cbeta.logit_moments(exact.posterior(prior, means))
            coordinates = Scaled.of(
                x.dtype,
                population_logits=(centre, np.sqrt(variance) / 2),
                strength=(STRENGTH.loc, 1),
            )
            starts = coordinates.starts(fitting.chains, rng)
            result = engine.nuts(pairs.collapsed_model, data, starts, fitting, coordinates)
            result.values, _ = coordinates(result.values["z"])
            result.values["strength"] = np.exp(result.values["strength"])

    def draw_groups(sample: arviz.Sample) -> np.ndarray:
        logits = sample["population_logits"][:, None].astype(float)
        strength = sample["strength"][:, None].astype(float)
        table = exact.tabulate(*pseudo_counts(logits, strength, means, counts))
        return exact.draw(table, rng, 1)[0]

    size = _NODES * len(means)
    result.values["logits"] = arviz.over_draws(draw_groups, result.values, size, fitting.progress)
    return result
