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
from cb_ppl.core.cbeta import logit_moments
from cb_ppl.core.noise import NumPyNoise
from cb_ppl.core.numerics import sigmoid

from ..data.checks import cbeta_prior, complete, unit_values
from ..data.factors import warn_of_lookalikes
from ..inference import arviz
from ..inference.engines import Draws, Engine, FitOptions, Program, Scaled, choose_backend, load
from ..support.choices import BACKENDS, LAMBDA_METHODS, MOST_NUMBERS, check_held
from ..support.messages import in_columns, one_of, progress_bar, warn_of_fit
from ..support.state import in_turn
from . import exact, summarised
from . import groups as pooling
from .dispersion import Predictive, Summary, check_spread
from .exact import Request
from .grid import ROUGH_DRAWS
from .summarised import FLAT, Prior

MAX_LAMBDAS = 10_000
_RATE = 0.1
"""The guides' parameters have a scale of about 1, so SVI's first steps may be long."""
_PARTICLES = 32
_FEWER_PARTICLES = 8
"""For the guides in which each particle needs an integral for every column or group."""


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
    """Infer the posterior of a continuous Bernoulli's λ and its mean, as ArviZ data.

    Args:
        x: values in [0, 1]: one column for one λ, or a table for one λ in each column.
        prior: (α, β, ν) of a C-Beta; by default it is flat in the logit. With `groups` it is the
            prior of the population's λ. A column that is all 0 or all 1 has an infinite logit, so
            it needs a proper prior such as (0.01, 0.01, 0), and a `dispersion`.
        method: `exact`, which is the default, `svi` or `nuts`. `exact` integrates the logits out,
            and draws the other parameters from adaptive grids. SVI and NUTS compute in float32 for
            float32 data without groups, and otherwise in float64.
        backend: `numpyro` or `pyro`; the first that is installed by default. `exact` needs none.
        groups: a label for each row. Each group gets its own λ, and they share a prior. Each also
            has its own dispersion, shrunk towards the others'. A group that is all 0 or all 1 gets
            a continuity correction: one value moves halfway to the overall mean.
        dispersion: the data's variance over that of a CB with its mean. By default it is
            estimated, under a Student prior on its log (3 degrees of freedom, scale 2), so that
            intervals hold for any spread. 1 is the paper's plain CB.
        chains, warmup, draws: for NUTS. The other methods return as many independent draws.
        steps: the number of SVI steps.

    Returns:
        ArviZ data, whose posterior has `mean`, `logits`, `probs` and any estimated `dispersion`
        for each column or group. `sample_stats` has `lp` for `exact` without groups, `loss` for
        SVI, and `diverging` for NUTS. The log likelihood is of whole rows, and is left out with a
        warning where draws × rows exceeds 2²⁷. Predictive data sets come from each chain's first
        draws, up to 2²⁴ numbers in all.

    Raises:
        ValueError: if a value is missing or outside [0, 1], an option is bad, there are over 10,000
            columns or groups, or the data has no spread to estimate the dispersion from.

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
    _check_boundaries(data, prior, columns)
    if dispersion is None:
        check_spread(data.has_spread, columns)
    _warn_of_prior(prior, data, dispersion, columns)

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
    """Add the means and λ to the posterior's draws."""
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
    shape = Predictive.of(
        table.ravel(), codes, draws["mean"].mean(axis=(0, 1)), has_groups, request.rng
    )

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
    for rows, mean, observed in progress_bar(steps, "drawing", request.fitting.progress):
        if request.dispersion is None:
            columns.append(exact.draw_dispersed(prior, rows, mean, observed, rng, count))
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
    """Run NUTS in coordinates that standardise the `rough` draws of each unconstrained site."""
    # Quartiles, since a posterior from few values may have no variance.
    loc_scale = {
        name: (np.median(draws, axis=0), stats.iqr(draws, axis=0, scale="normal"))
        for name, draws in rough.items()
    }
    coordinates = Scaled.of(dtype, **loc_scale)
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
    """Draw the two shared parameters, in float64: narrow data's counts overwhelm float32."""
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


def _check_boundaries(data: Summary, prior: Prior, columns: np.ndarray | None) -> None:
    """Refuse data that is all 0 or all 1, unless the user's prior keeps its logit finite."""
    at_boundary = (data.means == 0) | (data.means == 1)
    if at_boundary.any() and prior == FLAT:
        raise ValueError(
            f"Every value is {data.means[at_boundary][0]:g}{in_columns(at_boundary, columns)}, so "
            "the logit is infinite, and only a prior can say how far from that the mean may be. "
            "Give prior=(0.01, 0.01, 0) or your own, with dispersion=1 (--prior, --dispersion)."
        )


def _warn_of_prior(
    prior: Prior, data: Summary, dispersion: float | None, columns: np.ndarray | None
) -> None:
    """Compare the posterior with that of a prior a thousandth as strong."""
    counts = data.counts / (dispersion or data.dispersions)
    mean, _ = logit_moments(exact.posterior(prior, data.means, counts))
    alpha, beta, nu = prior
    weak = alpha / 1000, beta / 1000, nu / 1000
    free_mean, free_variance = logit_moments(exact.posterior(weak, data.means, counts))
    pulled = ((mean - free_mean) ** 2 > free_variance) | (nu > counts)
    if pulled.any():
        first = pulled.argmax()
        sd = free_variance[first] ** 0.5
        warn_of_fit(
            f"The prior outweighs the data{in_columns(pulled, columns)}: with one a thousandth as "
            f"strong, the logit would be {free_mean[first]:.4g} ± {sd:.2g}."
        )
