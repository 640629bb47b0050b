"""The family and the method of a call that names none."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cb_ppl.core.micobin import DEFAULT_MAX_ORDER

from ..support.choices import REGRESSION_METHODS
from ..support.messages import listing, one_of
from .model import checks
from .model.specification import Built, Specification

_OF_A_LIKELIHOOD = "priors", "dispersion", "ends", "zeros", "ones", "resolution", "interval"


class Plan(NamedTuple):
    """A model that has been checked against its data, and how it will be fitted."""

    specification: Specification
    built: Built
    method: str
    unbounded: tuple[str, ...] = ()
    """The coefficients of ends that the terms separate, which keep their priors in any fit."""


def plan(
    formula: str,
    table: pd.DataFrame,
    family: str | None,
    method: str | None,
    backend: str | None,
    drop: bool,
    **options: Any,
) -> Plan:
    """Settle the family and the method. `options` are the other fields of a `Specification`."""
    fractional = Specification(formula, "fractional", **options)
    _check_priors(fractional.priors)
    if method is not None:
        one_of("method", method, REGRESSION_METHODS)
    of_cobin = _asks_for_cobin(fractional)
    needs = [name for name in _OF_A_LIKELIHOOD if getattr(fractional, name)] + of_cobin
    if method in ("nuts", "svi") or (backend and not method):
        needs.append("method" if method else "backend")

    if family == "fractional" and needs:
        raise ValueError(
            f"The fractional family has no likelihood, so it takes no {listing(needs)}. Leave that "
            "out, since it needs no choice about zeros, ones or spread, or name another family."
        )
    if family == "fractional" or (family is None and not needs):
        built = fractional.build(table, drop)
        checks.check_decimals(built.model, built.table)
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
    checks.check_decimals(built.model, built.table)
    parts = built.model, built.designs, built.response
    flat = specification.has_flat_priors
    own_priors = specification.priors if isinstance(specification.priors, Mapping) else {}
    # The user cannot mend formulas that we wrote, so those are never refused.
    is_written = bool(specification.zeros or specification.ones)
    unbounded: tuple[str, ...] = ()
    if flat or is_written:
        unbounded = checks.check_formulas_of_ends(*parts, refuse=flat and is_written)
    checks.check_separation(*parts, own_priors, flat)
    return Plan(specification, built, method, unbounded)


def _check_priors(priors: object) -> None:
    """`Specification` does not refuse these, so that fits which were saved with them open."""
    is_empty = isinstance(priors, Sized) and len(priors) == 0
    if not is_empty and not isinstance(priors, Mapping | str | None):
        raise ValueError(f'priors must be a mapping or "flat", not {priors!r}.')
