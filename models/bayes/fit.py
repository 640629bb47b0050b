"""`fit_lambda`: from observations to ArviZ data."""

import math
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cb_ppl import core
from cb_ppl.core import cb
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.noise import NumPyNoise
from cb_ppl.core.numerics import sigmoid

from ..data.checks import cbeta_prior, complete, unit_values
from ..data.factors import warn_of_lookalikes
from ..inference import arviz
from ..inference.engines import Draws, Engine, FitOptions, Program, Scaled, choose_backend, load
from ..support.choices import BACKENDS, LAMBDA_METHODS, MOST_NUMBERS, check_held
from ..support.messages import one_of, progress_bar
from ..support.state import in_turn
from . import criticism, exact, summarised
from . import groups as pooling
from .dispersion import Summary
from .hyperprior import FLAT, Prior
from .predictive import Shape
from .request import ROUGH_DRAWS, Request

MAX_LAMBDAS = 10_000
_RATE = 0.1
"""The guides' parameters have a scale of about 1, so SVI's first steps may be long."""
_PARTICLES = 32
_FEWER_PARTICLES = 8
"""These serve where each particle takes an integral for every column or group."""


@in_turn()
def fit_lambda(
    x: Any,
    prior: Prior = FLAT,
    method: str | None = None,
    backend: str | None = None,
    seed: int = 0,
    *,
    groups: Any = None,
    dispersion: float | None = None,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    steps: int = 600,
    progress: bool = True,
) -> Any:
    """Find the posterior of a continuous Bernoulli's λ and its mean, as ArviZ data.

    Args:
        x: values in [0, 1]: one column for one λ, or a table for one λ in each column.
        prior: (α, β, ν) of a C-Beta; by default it is flat in the logit. With `groups` it is the
            prior of the population's λ.
        method: `exact`, which is the default, `svi` or `nuts`.
        backend: `numpyro` or `pyro`; the first that is installed by default. `exact` needs none.
        groups: a label for each row. Each group gets its own λ, and they share a prior.
        dispersion: the data's variance over that of a CB with its mean. By default it is
            estimated, so that intervals hold for any spread. 1 is the paper's plain CB.
        chains, warmup, draws: NUTS's effort. Other methods give as many independent draws.
        steps: SVI's effort.

    Returns:
        ArviZ data, whose posterior has `mean`, `logits`, `probs` and any estimated `dispersion`
        for each column or group.

    Raises:
        ValueError: if a value is missing or outside [0, 1], an option is bad, or the data has no
            spread to estimate the dispersion from.

    >>> x = np.random.default_rng(0).exponential(0.02, size=200)
    >>> posterior = fit_lambda(x).posterior
    >>> print(f"{posterior['logits'].mean():.0f} {posterior['mean'].mean():.3f}")
    -44 0.023
    """
    values = _checked(x)
    prior = cbeta_prior(prior)
    dispersion = _checked_dispersion(dispersion)
    method = method or "exact"
    one_of("method", method, LAMBDA_METHODS)
    one_of("backend", backend or BACKENDS[0], BACKENDS)
    backend = "numpy" if method == "exact" else choose_backend(backend)
    fitting = FitOptions(chains, warmup, draws, steps, seed, progress)
    request = Request(prior, dispersion, method, backend, fitting, np.random.default_rng(seed))

    coords: dict[str, Any] = {"row": x.index if hasattr(x, "iloc") else np.arange(len(values))}
    codes = column_codes = np.indices((len(values), values[0].size))[1].ravel()
    columns = None
    if groups is not None:
        codes, coords["group"] = _group_codes(groups, x, values)
    elif values.ndim == 2:
        columns = np.asarray(getattr(x, "columns", range(values.shape[1])))
        coords["column"] = columns
    if codes.max() >= MAX_LAMBDAS:
        raise ValueError(f"There can be at most {MAX_LAMBDAS:,} columns or groups.")
    drawn = fitting.chains * fitting.draws * (int(codes.max()) + 1)
    check_held("Each parameter's draws", drawn, "Ask for fewer.", MOST_NUMBERS // 8)
    flat = values.ravel().astype(float)
    data = Summary.of(flat, column_codes, values[0].size)
    criticism.check_ends(data, prior, columns)
    if dispersion is None:
        criticism.check_spread(data.has_spread, columns)
    criticism.warn_of_prior(prior, data, dispersion, columns)

    if groups is None:
        result = _fit_columns(data, values.dtype, request)
    else:
        result = _fit_groups(flat, codes, request)
    axes = tuple(name for name in coords if name != "row")
    names_with_axes = "mean", "logits", "probs", "dispersion"
    found = _with_means(result.values, request.rng)
    result.values = {
        name: value[..., 0] if name in names_with_axes and not axes else value
        for name, value in found.items()
    }
    attrs = {"method": method, "backend": backend, "prior": list(prior), "seed": fitting.seed}
    idata = arviz.to_arviz(
        result,
        dims=dict.fromkeys(names_with_axes, axes),
        coords=coords,
        observed={"x": (("row", "column")[: values.ndim], values)},
        attrs=attrs if dispersion is None else attrs | {"dispersion": dispersion},
    )
    arviz.warn_of_diagnostics(idata, result)
    return _with_pointwise(idata, found, values, codes, groups is not None, request)


def _with_means(values: arviz.Sample, rng: np.random.Generator) -> arviz.Sample:
    """Put the means before the parameters, and add λ."""
    values = {name: value.astype(float) for name, value in values.items()}
    means = {"mean": core.mean(values["logits"])}
    if "population_logits" in values:
        means["population_mean"] = pooling.draw_population_mean(means["mean"], rng)
    return means | values | {"probs": sigmoid(values["logits"])}


def _with_pointwise(
    idata: arviz.InferenceData,
    draws: arviz.Sample,
    x: np.ndarray,
    codes: np.ndarray,
    has_groups: bool,
    request: Request,
) -> arviz.InferenceData:
    """Add each row's log likelihood, and predicted data sets."""
    table = x.reshape(len(x), -1).astype(float)
    rows = codes[:, None] if has_groups else codes[None, : table.shape[1]]
    shape = Shape.of(table.ravel(), codes, draws["mean"].mean(axis=(0, 1)), has_groups, request.rng)

    def distribution(sample: arviz.Sample, rows: np.ndarray) -> UnitDistribution:
        if request.dispersion == 1:
            return cb.CB(sample["logits"][:, rows])
        dispersion = request.dispersion or sample["dispersion"]
        return shape.distribution(sample["logits"], dispersion, rows)

    def log_likelihood(sample: arviz.Sample) -> np.ndarray:
        return distribution(sample, rows).log_prob(table).sum(axis=-1)

    def predict(sample: arviz.Sample) -> np.ndarray:
        return distribution(sample, codes.reshape(x.shape)).draw(NumPyNoise(request.rng))

    return arviz.with_pointwise_of(idata, draws, log_likelihood, predict, request.fitting.progress)


def _checked_dispersion(dispersion: Any) -> float | None:
    if dispersion is None:
        return None
    if not isinstance(dispersion, Real) or not 0 < float(dispersion) < math.inf:
        raise ValueError(f"dispersion must be a number above 0, or None, not {dispersion!r}.")
    return float(dispersion)


def _checked(x: Any) -> np.ndarray:
    values = unit_values(x)
    if values.ndim > 2:
        raise ValueError(f"x must be one column or a table, but has shape {values.shape}.")
    return values


def _group_codes(groups: Any, x: Any, values: np.ndarray) -> tuple[np.ndarray, pd.Index]:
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


def _fit_columns(data: Summary, dtype: np.dtype, request: Request) -> Draws:
    """Draw each column's logit, and its dispersion unless that is given."""
    if request.method == "exact":
        values = _draw_columns(data, request, request.shape)
        lp = values.pop("lp").sum(axis=-1)
        return Draws(values, {"lp": lp})

    fitting = request.fitting
    engine, pairs = load(request.backend, __package__)
    with engine.isolated(dtype, fitting.seed):
        prior = engine.logit_prior(np.array(request.prior, dtype))
        arguments: tuple[Any, ...]
        pair: tuple[Program, Program]
        if request.dispersion is None:
            pair = summarised.dispersed_model, summarised.dispersed_guide
            particles = _FEWER_PARTICLES
            summary = core.inverse_mean(data.means), data.dispersions, data.counts[0]
            ppl = import_module(request.backend)
            arguments = ppl, *(np.array(part, dtype) for part in summary), prior
            sites = ["logits", "log_dispersion"]
        else:
            # The log density is linear in x, so the weighted mean stands for all rows.
            pair, particles = (pairs.model, pairs.guide), _PARTICLES
            weight = np.array(data.counts[0] / request.dispersion, dtype)
            arguments = data.means[None].astype(dtype), prior, weight
            sites = ["logits"]
        if request.method == "svi":
            shapes = dict.fromkeys(sites, data.means.shape)
            result = engine.svi(*pair, arguments, shapes, fitting, _RATE, particles)
        else:
            rough = _draw_columns(data, request, (ROUGH_DRAWS,))
            if "dispersion" in rough:
                rough["log_dispersion"] = np.log(rough["dispersion"])
            free = {name: rough[name] for name in sites}
            result = _nuts(engine, pair[0], arguments, free, dtype, request)
    if "log_dispersion" in result.values:
        result.values["dispersion"] = np.exp(result.values.pop("log_dispersion"))
    return result


def _draw_columns(data: Summary, request: Request, shape: tuple[int, ...]) -> arviz.Sample:
    """Make exact draws, and their log densities `lp`, with the columns along a last axis."""
    prior, rng, count = request.prior, request.rng, math.prod(shape)
    columns: list[tuple[np.ndarray, ...]] = []
    steps = list(zip(*data, strict=True))
    for rows, mean, found in progress_bar(steps, "drawing", request.fitting.progress):
        if request.dispersion is None:
            columns.append(exact.draw_dispersed(prior, rows, mean, found, rng, count))
        else:
            table = exact.posterior(prior, mean, rows / request.dispersion)
            columns.append(exact.draw(table, rng, count))
    names = ["logits", "lp"] if request.dispersion else ["logits", "dispersion", "lp"]
    return dict(zip(names, np.stack(columns, axis=-1).reshape(len(names), *shape, -1), strict=True))


def _nuts(
    engine: Engine,
    model: Program,
    arguments: tuple[Any, ...],
    rough: arviz.Sample,
    dtype: np.dtype,
    request: Request,
) -> Draws:
    """Sample in coordinates that standardise some draws of each site's unconstrained value."""
    # Quartiles, since a posterior from few values may have no variance.
    places = {
        name: (np.median(draws, axis=0), stats.iqr(draws, axis=0, scale="normal"))
        for name, draws in rough.items()
    }
    coordinates = Scaled.of(dtype, **places)
    starts = coordinates.starts(request.fitting.chains, request.rng)
    result = engine.nuts(model, arguments, starts, request.fitting, coordinates)
    result.values, _ = coordinates(result.values["z"])
    return result


def _fit_groups(x: np.ndarray, codes: np.ndarray, request: Request) -> Draws:
    """Infer the dispersions from within the groups, then the shared prior, then the logits."""
    groups, dispersions = pooling.weigh(x, codes, request, math.prod(request.shape))
    result = _fit_population(groups, request)
    dispersions = dispersions.reshape(*request.shape, -1)
    given = result.values | {"dispersion": dispersions}
    rows = np.bincount(codes)

    def draw_groups(sample: arviz.Sample) -> np.ndarray:
        return pooling.draw_groups(sample, groups, rows / sample["dispersion"], request.rng)

    logits = arviz.over_draws(draw_groups, given, len(rows), request.fitting.progress)
    result.values = {"logits": logits} | (result.values if request.dispersion else given)
    return result


def _fit_population(groups: pooling.Weighted, request: Request) -> Draws:
    """Draw the two shared parameters. Narrow data has counts too large for float32's evidence."""
    fitting = request.fitting
    if request.method == "exact":
        values = pooling.draw_shared(groups, request, math.prod(request.shape))
        return Draws({name: value.reshape(request.shape) for name, value in values.items()})

    dtype = np.dtype(float)
    engine, _ = load(request.backend, __package__)
    with engine.isolated(dtype, fitting.seed):
        prior = engine.logit_prior(np.array(request.prior))
        ppl = import_module(request.backend)
        arguments = ppl, groups.means, groups.counts, prior, groups.dispersion
        if request.method == "svi":
            shapes: dict[str, tuple[int, ...]] = {"population_logits": (), "strength": ()}
            pair = summarised.collapsed_model, summarised.collapsed_guide
            return engine.svi(*pair, arguments, shapes, fitting, _RATE, _FEWER_PARTICLES)
        rough = pooling.draw_shared(groups, request, ROUGH_DRAWS)
        rough["strength"] = np.log(rough["strength"])
        result = _nuts(engine, summarised.collapsed_model, arguments, rough, dtype, request)
    result.values["strength"] = np.exp(result.values["strength"])
    return result
