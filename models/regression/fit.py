"""`regress`: from a formula to a fitted regression."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cb_ppl.core import micobin

from ..inference import arviz
from ..inference.engines import Draws, FitOptions, choose_backend
from ..support.choices import BACKENDS, MISSING_ROWS
from ..support.messages import one_of, warn_of_data
from ..support.state import in_turn
from .defaults import Plan, plan
from .fitting import fractional
from .fitting.diagnosis import criticise
from .fitting.laplace import Laplace
from .fitting.marginal import Marginal
from .fitting.sampling import sample
from .model.families.cobin import Cobin
from .model.likelihood import Likelihood
from .model.model import Model
from .model.predictive import COEFFICIENTS
from .model.problem import Problem
from .model.sites import Values
from .model.specification import Built, as_table
from .regression import Regression
from .results.facts import Estimates, Facts, ModeFacts

_GIVEN_WEIGHTS = "(weights)"
_LEVERAGE_DIGITS = 8
"""Two digits are left among a million rows, and the stored text is half as long."""


@in_turn()
def regress(
    formula: str,
    data: Any,
    family: str | None = None,
    link: str = "logit",
    group: str | None = None,
    method: str | None = None,
    backend: str | None = None,
    seed: int = 0,
    *,
    priors: Mapping[str, Any] | str | None = None,
    max_order: int = micobin.DEFAULT_MAX_ORDER,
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
    zeros: str | None = None,
    ones: str | None = None,
) -> Regression:
    """Fit a regression of a response in [0, 1].

    Args:
        formula: such as `"y ~ x * C(soil) + (1 + x | site) + gp(east, north) + offset(z)"`.
        data: a data frame, or a mapping of columns.
        family: `fractional` models the mean alone, with errors that hold for any spread, zeros and
            ones. It is the default, unless an option needs a likelihood: `beta`, `micobin`,
            `cobin` or `cb`. That default is the beta, with a formula for each end that occurs.
        link: `logit` of the mean, or `cobit`, where the linear predictor is the CB's logit η.
        group: short for a term `(1 | group)`.
        method: `nuts`, `svi`, or `laplace`: the mode and its curvature, which needs no back end.
            The default is `laplace` for the fractional family, and otherwise `nuts`.
        backend: `numpyro` or `pyro`; the first that is installed by default.
        priors: replacements, by a summary's names and in your units; the manual lists them. With
            `laplace`, `"flat"` gives maximum likelihood.
        max_order: the largest order of cobin and micobin; at most 500.
        chains, warmup, draws: NUTS's effort. Other methods give as many independent draws.
        steps: SVI's effort.
        dispersion: a formula such as `"~ z"`, for beta's log precision or micobin's logit of ψ.
        ends: masses at 0 and 1: `ordered` ones follow the predictor, `inflated` ones are constant,
            and `regressed` ones have coefficients of their own for the formula's fixed terms.
        weights: a column, or an array, that multiplies each row's log likelihood. The fractional
            family's errors take only their ratios. A Series must have the data's index.
        resolution: the response was rounded to this, so y ± resolution / 2 is scored.
        interval: two columns, such as the ends of cover classes, between which the response lies.
        percent: the response, and any interval or resolution, runs to 100. Results run to 1.
        missing: `refuse` rows that lack a value that the model uses, or `drop` them with a warning.
        zeros, ones: a formula such as `"~ x"`, for the log odds of that end against the inside. The
            other end then has a constant mass, if the data reaches it.

    Returns:
        The fit, with its summary, predictions, effects and checks.

    Raises:
        ValueError: if the formula, an option or the data is bad. It names the column and the row.

    >>> data = {"y": [0.0, 0.2, 0.3, 0.6, 0.7, 1.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> fit = regress("y ~ x", data)
    >>> list(fit.summary().index)
    ['Intercept', 'x']
    """
    one_of("missing", missing, MISSING_ROWS)
    table = as_table(data)
    if weights is not None and not isinstance(weights, str):
        table = table.assign(**{_GIVEN_WEIGHTS: _weights_by_position(weights, table.index)})
        weights = _GIVEN_WEIGHTS
    fitting = FitOptions(chains, warmup, draws, steps, seed, progress)
    planned = plan(
        formula,
        table,
        family,
        method,
        backend,
        drop=missing == "drop",
        link=link,
        group=group,
        priors=priors,
        max_order=max_order,
        dispersion=dispersion,
        ends=ends,
        weights=weights,
        resolution=resolution,
        interval=interval,
        percent=percent,
        zeros=zeros,
        ones=ones,
    )
    return fit(planned, backend, fitting, dropped=len(table) - len(planned.built.table))


def _weights_by_position(weights: ArrayLike, rows: pd.Index) -> np.ndarray:
    """Take one weight for each row, unless a Series' labels say that they belong to others."""
    if np.shape(weights) != (len(rows),):
        raise ValueError(f"weights must be a column's name, or {len(rows)} numbers.")
    if isinstance(weights, pd.Series) and not weights.index.equals(rows):
        labels = weights.index
        positions = pd.RangeIndex(len(rows))
        problem = "The index of weights differs from the data's"
        remedy = "weights.to_numpy() to match them by position"
        is_reordered = set(labels) == set(rows)
        # A default index beside other labels, as of a filtered table, can only mean positions.
        if is_reordered or not (labels.equals(positions) or rows.equals(positions)):
            raise ValueError(
                f"{problem}. Pass weights.loc[data.index] to match them by label, or {remedy}."
            )
        warn_of_data(f"{problem}, and its labels are ignored. Pass {remedy} without this warning.")
    return np.asarray(weights)


@in_turn()
def fit(planned: Plan, backend: str | None, fitting: FitOptions, dropped: int = 0) -> Regression:
    """Fit a model, and warn of what the fit shows."""
    specification, built, method, _ = planned
    model, response = built.model, built.response
    one_of("backend", backend or BACKENDS[0], BACKENDS)
    backend = "numpy" if method == "laplace" else choose_backend(backend)

    attrs = {name: getattr(specification, name) for name in ("formula", "family", "link")}
    attrs |= {"method": method, "backend": backend}
    facts: Facts = {"seed": fitting.seed, "dropped": dropped}
    if method == "laplace":
        result, found = _approximate(planned, fitting)
        facts = {**facts, **found}
    else:
        result = _sample(built, method, backend, fitting)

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


def _sample(built: Built, method: str, backend: str, fitting: FitOptions) -> Draws:
    """Draw the reported parameters by NUTS or SVI, which start from Laplace's approximation."""
    model = built.model
    likelihood = Likelihood.of(model.law, built.response)
    # The sampler takes any weights for cobin's order, but the approximation only smooth ones.
    smooth = replace(model, order_prior=None)
    laplace = None
    with suppress(FloatingPointError, MemoryError):  # the sampler then starts without it
        marginal = Marginal(smooth, built.designs, likelihood, flat=False, unit=built.unit)
        laplace = Laplace.fit(marginal, fitting.progress)
    problem = Problem.for_sampling(model, built.designs, likelihood)
    draws = sample(problem, laplace, method, backend, fitting)
    draws.values = model.report(draws.values)
    return draws


def _approximate(planned: Plan, fitting: FitOptions) -> tuple[Draws, ModeFacts]:
    """Draw the reported parameters from a normal around the mode. Also return that mode's facts."""
    specification, built, _, unbounded = planned
    model, flat = built.model, specification.has_flat_priors
    shape = fitting.chains, fitting.draws
    count = math.prod(shape)
    rng = np.random.default_rng(fitting.seed)
    facts: ModeFacts = {}
    draws: Values = {}
    try:
        if specification.is_fractional:
            laplace, draws[COEFFICIENTS], leverage = fractional.fit(
                built, count, rng, fitting.progress
            )
            facts["leverage"] = leverage.round(_LEVERAGE_DIGITS).tolist()
        else:
            likelihood = Likelihood.of(model.law, built.response)
            marginal = Marginal(model, built.designs, likelihood, flat, built.unit, unbounded)
            laplace = Laplace.fit(marginal, fitting.progress)
            criticise(laplace)
            facts["log_likelihood"] = laplace.point.log_likelihood
    except MemoryError as error:
        raise ValueError(f'{error} Use the beta family, with method="nuts".') from error
    draws = laplace.draw(model.report, count, rng) | draws
    facts["parameters"] = len(laplace.mode)
    if specification.has_estimates:
        facts["estimates"] = _estimates(laplace, model, draws)
        facts["covariances"] = _covariances(laplace, model)
    return Draws({name: x.reshape(*shape, *x.shape[1:]) for name, x in draws.items()}), facts


def _estimates(laplace: Laplace, model: Model, draws: Values) -> Estimates:
    """Find each name's estimates, with their standard errors."""
    family = model.law.family

    def report(values: Values) -> Values:
        reported = model.report(values)
        if isinstance(family, Cobin):  # the posterior's order is whole, and has no derivative
            del reported["order"]
            reported["real_order"] = family.max_order ** values["order"]
        return reported

    estimates, slopes = laplace.linearise(report)
    errors = {name: np.linalg.norm(slope, axis=0) for name, slope in slopes.items()}
    # A random effect is uncertain even where the parameters are known, and its draws show both.
    errors |= {name: draws[name].std(axis=0) for name in laplace.effect_names}
    return {name: [x.tolist(), errors[name].tolist()] for name, x in estimates.items()}


def _covariances(laplace: Laplace, model: Model) -> dict[str, list[list[float]]]:
    """Compute the covariance of each formula's coefficients, exactly.

    The six digits of `Laplace.linearise` would not do for a test of a covariate far from 0.
    """
    covariances = {}
    for term in model.fixed_terms.values():
        places = laplace.marginal.layout.places[term.name]
        root = term.matrix @ laplace.root[places]
        covariances[term.name] = (root @ root.T).tolist()
    return covariances
