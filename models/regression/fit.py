"""`regress`: from a formula to a fitted regression."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cb_ppl.core import cobin

from ..choices import BACKENDS, MISSING_ROWS, REGRESSION_METHODS
from ..inference import arviz
from ..inference.engines import Draws, FitOptions, choose_backend
from ..messages import one_of
from ..threads import in_turn, keeping_filters
from .fitting.laplace import Laplace
from .fitting.marginal import Marginal
from .fitting.sampling import sample
from .model import checks
from .model.likelihood import Likelihood
from .model.model import Problem
from .model.specification import Built, Specification, as_table
from .results.regression import Regression

_GIVEN_WEIGHTS = "(weights)"


@keeping_filters
def regress(
    formula: str,
    data: Any,
    family: str = "micobin",
    link: str = "logit",
    group: str | None = None,
    method: str = "nuts",
    backend: str | None = None,
    seed: int = 0,
    *,
    priors: Mapping[str, Any] | str | None = None,
    max_order: int = cobin.DEFAULT_MAX_ORDER,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    steps: int = 2000,
    progress: bool = True,
    dispersion: str | None = None,
    ends: str | None = None,
    weights: Any = None,
    resolution: float | None = None,
    interval: tuple[str, str] | None = None,
    percent: bool = False,
    missing: str = "refuse",
) -> Regression:
    """Regression of a response in [0, 1].

    Args:
        formula: such as `"y ~ x * C(soil) + (1 + x | site) + gp(east, north) + offset(z)"`.
        data: a data frame, or a mapping of columns.
        family: `micobin` and `cb` have a density at exactly 0 and 1; `cobin` and `beta` do not.
        link: `logit` of the mean, or `cobit`, where the linear predictor is the CB's logit η.
        group: short for a term `(1 | group)`.
        method: `nuts`, `svi`, or `laplace`: the mode and its curvature, which needs no back end.
        backend: `numpyro` or `pyro`; the first that is installed by default.
        priors: replacements, by a summary's names and in your units; the manual lists them. With
            `laplace`, `"flat"` gives maximum likelihood.
        max_order: the largest order of cobin and micobin; at most 500.
        chains, warmup, draws: NUTS's effort. Other methods give as many independent draws.
        steps: SVI's effort.
        dispersion: a formula such as `"~ z"`, for beta's log precision or micobin's logit of ψ.
        ends: masses at 0 and 1: `ordered` ones follow the predictor, `inflated` ones are constant.
        weights: a column, or an array, that multiplies each row's log likelihood.
        resolution: the response was rounded to this, so y ± resolution / 2 is scored.
        interval: two columns, such as the ends of cover classes, between which the response lies.
        percent: the response, and any interval or resolution, runs to 100. Results run to 1.
        missing: `refuse` rows that lack a value that the model uses, or `drop` them with a warning.

    Returns:
        The fit, with its summary, predictions, effects and checks.

    Raises:
        ValueError: if the formula, an option or the data is bad. It names the column and the row.

    >>> data = {"y": [0.0, 0.2, 0.3, 0.6, 0.7, 1.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> fit = regress("y ~ x", data, family="cb", link="cobit", method="laplace")
    >>> list(fit.summary().index)
    ['Intercept', 'x']
    """
    one_of("missing", missing, MISSING_ROWS)
    table = as_table(data)
    if weights is not None and not isinstance(weights, str):
        if np.shape(weights) != (len(table),):
            raise ValueError(f"weights must be a column's name, or {len(table)} numbers.")
        table, weights = table.assign(**{_GIVEN_WEIGHTS: np.asarray(weights)}), _GIVEN_WEIGHTS
    specification = Specification(
        formula,
        family,
        link,
        group,
        priors,
        max_order,
        dispersion,
        ends,
        weights,
        resolution,
        interval,
        percent,
    )
    fitting = FitOptions(chains, warmup, draws, steps, seed, progress)
    return fit(specification, table, method, backend, fitting, drop=missing == "drop")


@in_turn()
def fit(
    specification: Specification,
    table: pd.DataFrame,
    method: str,
    backend: str | None,
    fitting: FitOptions,
    drop: bool = False,
) -> Regression:
    one_of("method", method, REGRESSION_METHODS)
    one_of("backend", backend or BACKENDS[0], BACKENDS)
    if (flat := specification.priors == "flat") and method != "laplace":
        raise ValueError('priors="flat" is maximum likelihood, which needs method="laplace".')
    backend = "numpy" if method == "laplace" else choose_backend(backend)
    built = specification.build(table, drop)
    model, designs, response = built.model, built.designs, built.response
    checks.check_separation(
        model, designs, response, () if flat else specification.priors or (), flat
    )
    likelihood = Likelihood.of(model.law, response)

    attrs = {name: getattr(specification, name) for name in ("formula", "family", "link")}
    attrs |= {"method": method, "backend": backend}
    facts: dict[str, Any] = {"seed": fitting.seed, "dropped": len(table) - len(built.table)}
    if method == "laplace":
        if "order" in (specification.priors or ()) and "order" not in model.terms[0].columns:
            raise ValueError("Laplace's method takes the default prior of the order.")
        result, found = _approximate(built, likelihood, flat, fitting)
        facts |= found
    else:
        laplace = None
        with suppress(FloatingPointError, MemoryError):  # the sampler then starts without it
            marginal = Marginal(model, designs, likelihood, False, built.unit)
            laplace = Laplace.fit(marginal, fitting.progress)
        problem = Problem.for_sampling(model, designs, likelihood)
        result = sample(problem, laplace, method, backend, fitting)
    result.values = model.report(result.values)

    axes = {name: axis for name, axis in model.axes().items() if name in result.values}
    coords = {dim: labels for axis in axes.values() for dim, labels in axis.items()}
    posterior = arviz.to_arviz(
        result,
        {name: tuple(axis) for name, axis in axes.items()},
        {"row": response.y.index, **coords},
        {"y": (("row",), response.y.to_numpy())},
        attrs,
    )
    arviz.warn_of_diagnostics(posterior, result)
    regression = Regression(posterior, specification, built, facts, fitting.progress)
    regression._criticise()
    return regression


def _approximate(
    built: Built, likelihood: Likelihood, flat: bool, fitting: FitOptions
) -> tuple[Draws, dict[str, Any]]:
    try:
        marginal = Marginal(built.model, built.designs, likelihood, flat, built.unit)
    except MemoryError as error:
        raise ValueError(f'{error} Use method="nuts".') from error
    laplace = Laplace.fit(marginal, fitting.progress)
    laplace.criticise()
    size = fitting.chains, fitting.draws
    values = laplace.draw(size[0] * size[1], np.random.default_rng(fitting.seed))
    facts: dict[str, Any] = {
        "log_likelihood": float(laplace.point.log_likelihood),
        "parameters": len(laplace.mode),
    }
    if flat:
        estimates, errors = laplace.estimates(built.model.report)
        smooth = {name for name in estimates if estimates[name].dtype.kind == "f"}
        facts["estimates"] = {
            name: [estimates[name].tolist(), errors[name].tolist()] for name in smooth
        }
    return Draws({name: x.reshape(*size, *x.shape[1:]) for name, x in values.items()}), facts
