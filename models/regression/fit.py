"""`regress`: choosing the family and the method, and fitting."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cb_ppl.core import micobin
from cb_ppl.core.micobin import DEFAULT_MAX_ORDER

from ..inference import arviz
from ..inference.engines import Draws, FitOptions, choose_backend
from ..support.choices import BACKENDS, MISSING_ROWS, REGRESSION_METHODS
from ..support.messages import listing, one_of, warn_of_data
from ..support.state import in_turn
from .checks import check_boundary_formulas, check_decimals, check_separation
from .families import Cobin
from .fractional import fit_fractional
from .laplace import Laplace, warn_of_approximation
from .likelihood import PREDICTIVE_COEFFICIENTS, Likelihood
from .marginal import Marginal
from .model import Model, Problem
from .posterior import Estimates, Facts, ModeFacts
from .priors import Values
from .regression import Regression
from .residuals import warn_of_misfit
from .sampling import sample_posterior
from .specification import Built, Specification, as_table

_GIVEN_WEIGHTS = "(weights)"
_LEVERAGE_DIGITS = 8
"""Two digits are left among a million rows, and the stored text is half as long."""

_LIKELIHOOD_OPTIONS = "priors", "dispersion", "ends", "zeros", "ones", "resolution", "interval"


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
            ones. `beta`, `micobin`, `cobin` and `cb` have a likelihood. The default is
            `fractional`, unless an option needs a likelihood: then it is `beta`, with
            `ends="regressed"`. It is `micobin` with the cobit link, `max_order` or a prior for
            `dispersion`, or if there are no more rows than terms.
        link: `logit` of the mean, or `cobit`, where the linear predictor is the CB's logit η.
        group: short for a term `(1 | group)`.
        method: `nuts`, `svi`, or `laplace`: the mode and its curvature, which needs no back end.
            The default is `laplace` for the fractional family, and otherwise `nuts`.
        backend: `numpyro` or `pyro`; the first that is installed by default.
        priors: a mapping from a summary's names to priors in your units; the manual lists them.
            With `laplace`, `"flat"` gives maximum likelihood.
        max_order: the largest order of cobin and micobin; at most 500.
        chains, warmup, draws: for NUTS. Other methods make chains × draws independent draws.
        steps: the number of SVI steps.
        dispersion: a formula such as `"~ z"`, for beta's log precision or micobin's logit of ψ.
        ends: zero and one inflation. `ordered` masses follow the predictor, `inflated` ones are
            constant, and `regressed` ones have their own coefficients for the fixed terms.
        weights: a column, or an array, that multiplies each row's log likelihood. The fractional
            family's errors take only their ratios. A Series must have the data's index. A row of
            weight 0 still contributes its levels.
        resolution: the response was rounded to this, so the likelihood is P(y ± resolution / 2).
        interval: two columns, such as the limits of cover classes, that enclose the response.
        percent: the response, and any interval or resolution, runs to 100. Results run to 1.
        missing: `refuse` rows that lack a value that the model uses, or `drop` them with a warning.
        zeros, ones: a formula such as `"~ x"`, for the log odds of that value against (0, 1). If
            the other value occurs too, its mass is constant, or with no family named, regressed.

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


class Plan(NamedTuple):
    """A model that has been checked against its data, and how it will be fitted."""

    specification: Specification
    built: Built
    method: str
    unbounded: tuple[str, ...] = ()
    """The separated coefficients of zeros and ones, which keep their priors in any fit."""


def plan(
    formula: str,
    table: pd.DataFrame,
    family: str | None,
    method: str | None,
    backend: str | None,
    drop: bool,
    **options: Any,
) -> Plan:
    """Choose the family and the method. `options` are the other fields of a `Specification`."""
    fractional = Specification(formula, "fractional", **options)
    if not isinstance(fractional.priors, Mapping | str | None):  # but saved fits may hold such
        raise ValueError(f'priors must be a mapping or "flat", not {fractional.priors!r}.')
    if method is not None:
        one_of("method", method, REGRESSION_METHODS)
    of_cobin = _asks_for_cobin(fractional)
    needs = [name for name in _LIKELIHOOD_OPTIONS if getattr(fractional, name)] + of_cobin
    if method in ("nuts", "svi") or (backend and not method):
        needs.append("method" if method else "backend")

    if family == "fractional" and needs:
        raise ValueError(
            f"The fractional family has no likelihood, so it takes no {listing(needs)}. Leave that "
            "out, since it needs no choice about zeros, ones or spread, or name another family."
        )
    if family == "fractional" or (family is None and not needs):
        built = fractional.build(table, drop)
        check_decimals(built.model, built.table)
        terms = built.model.fixed_matrices(built.designs)[""].shape[1]
        # A sandwich needs residuals. Without any, only priors can give a spread.
        if family or terms < np.count_nonzero(built.response.weights):
            return Plan(fractional, built, "laplace")
        family = "micobin"  # whose spread has a bound, where the beta's would shrink to nothing
    method = method or "nuts"
    if fractional.has_flat_priors and method != "laplace":
        raise ValueError('priors="flat" is maximum likelihood, which needs method="laplace".')
    if family is None and not of_cobin:
        beta = replace(fractional, family="beta", ends=fractional.ends or "regressed")
        return _checked(beta, table, drop, method)
    return _checked(replace(fractional, family=family or "micobin"), table, drop, method)


def _asks_for_cobin(specification: Specification) -> list[str]:
    """List the options that only the relatives of the CB have."""
    priors = specification.priors if isinstance(specification.priors, Mapping) else {}
    asked = {
        "link": specification.link == "cobit",
        "max_order": specification.max_order != DEFAULT_MAX_ORDER,
        "a prior for the dispersion": any("dispersion" in name for name in priors),
    }
    return [name for name, is_asked in asked.items() if is_asked]


def _checked(specification: Specification, table: pd.DataFrame, drop: bool, method: str) -> Plan:
    built = specification.build(table, drop)
    check_decimals(built.model, built.table)
    parts = built.model, built.designs, built.response
    flat = specification.has_flat_priors
    own_priors = specification.priors if isinstance(specification.priors, Mapping) else {}
    # The user cannot mend formulas that we wrote, so those are never refused.
    is_written = bool(specification.zeros or specification.ones)
    unbounded: tuple[str, ...] = ()
    if flat or is_written:
        unbounded = check_boundary_formulas(*parts, refuse=flat and is_written)
    check_separation(*parts, own_priors, flat)
    return Plan(specification, built, method, unbounded)


@in_turn()
def fit(planned: Plan, backend: str | None, fitting: FitOptions, dropped: int = 0) -> Regression:
    """Fit a planned model, and warn of any problems with the fit."""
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
    warn_of_misfit(built, regression._posterior)
    return regression


def _sample(built: Built, method: str, backend: str, fitting: FitOptions) -> Draws:
    """Draw the reported parameters by NUTS or SVI, which start from Laplace's approximation."""
    model = built.model
    likelihood = Likelihood.of(model.distribution, built.response)
    # The sampler takes any weights for cobin's order, but the approximation only smooth ones.
    smooth = replace(model, order_prior=None)
    laplace = None
    with suppress(FloatingPointError, MemoryError):  # the sampler then starts without it
        marginal = Marginal(smooth, built.designs, likelihood, flat=False, unit=built.unit)
        laplace = Laplace.fit(marginal, fitting.progress)
    problem = Problem.for_sampling(model, built.designs, likelihood)
    draws = sample_posterior(problem, laplace, method, backend, fitting)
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
            laplace, draws[PREDICTIVE_COEFFICIENTS], leverage = fit_fractional(
                built, count, rng, fitting.progress
            )
            facts["leverage"] = leverage.round(_LEVERAGE_DIGITS).tolist()
        else:
            likelihood = Likelihood.of(model.distribution, built.response)
            marginal = Marginal(model, built.designs, likelihood, flat, built.unit, unbounded)
            laplace = Laplace.fit(marginal, fitting.progress)
            warn_of_approximation(laplace)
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
    family = model.distribution.family

    def report(values: Values) -> Values:
        reported = model.report(values)
        if isinstance(family, Cobin):  # the posterior's order is an integer, and has no derivative
            del reported["order"]
            reported["real_order"] = family.max_order ** values["order"]
        return reported

    estimates, gradients = laplace.linearise(report)
    errors = {name: np.linalg.norm(gradient, axis=0) for name, gradient in gradients.items()}
    # A random effect is uncertain even where the parameters are known, and its draws show both.
    errors |= {name: draws[name].std(axis=0) for name in laplace.effect_names}
    return {name: [x.tolist(), errors[name].tolist()] for name, x in estimates.items()}


def _covariances(laplace: Laplace, model: Model) -> dict[str, list[list[float]]]:
    """Compute the covariance of each formula's coefficients, exactly.

    The six digits of `Laplace.linearise` would not do for a test of a covariate far from 0.
    """
    covariances = {}
    for term in model.fixed_terms.values():
        indices = laplace.marginal.layout.slices[term.name]
        root = term.matrix @ laplace.root[indices]
        covariances[term.name] = (root @ root.T).tolist()
    return covariances
