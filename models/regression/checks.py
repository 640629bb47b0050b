"""Checks before a fit: values that a family cannot take, and separation at 0 or 1."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from ..data.tables import find_column
from ..support.messages import listing, warn_of_fit
from .boundaries import Boundaries, Boundary
from .families import Family
from .formula.encoding import Factor
from .formula.tree import Column
from .likelihood import Response
from .model import Designs, Model

_TRIAL_ROWS = 2000
"""If no terms separate this many rows, none separate all, and the large search is skipped."""
_NEGLIGIBLE = 1e-6
"""Ten times what the linear program's solver may leave of a 0."""
_COLLINEAR = 1e-9
"""A singular value counts as 0 below this fraction of the largest."""
_TINY = 1e-300
"""It keeps a column of zeros from being divided by 0."""


def check_decimals(model: Model, table: pd.DataFrame) -> None:
    """Refuse a bare column of Decimals, which would get a level for each of its values."""
    for variable in (
        one for term in model.terms if term.encoding for one in term.encoding.variables
    ):
        if not (isinstance(variable, Factor) and isinstance(variable.node, Column)):
            continue
        name = variable.node.text
        if pd.api.types.infer_dtype(find_column(table, name)) == "decimal":
            raise ValueError(
                f"Column {name!r} holds Decimal objects. If they are amounts, convert them with "
                f".astype(float). If they are labels, write C({name})."
            )


def check_boundary_values(response: Response, family: Family, boundaries: Boundaries) -> None:
    """Refuse exact 0s and 1s if the model gives them neither a density nor a probability."""
    zeros, ones = (np.count_nonzero(response.weights[rows]) for rows in response.at_boundaries())
    has_density = family.has_boundary_density and not response.is_binned
    is_allowed = response.resolution or has_density or boundaries.has_masses
    if zeros + ones and not is_allowed:
        raise ValueError(
            f"{response.y.name!r} has {zeros + ones} values at the boundaries ({zeros} of exactly "
            f"0, {ones} of exactly 1), where the {family.name} family has no density. Leave the "
            'family out, add masses at 0 and 1 with ends="regressed", or give a resolution.'
        )


def _separating_direction(x: np.ndarray, side: np.ndarray) -> np.ndarray | None:
    """Find a change of the coefficients that moves rows at 0 or 1 further out, and no others.

    `side` is −1 for a row at 0, 1 for a row at 1, and 0 for a row that must stay.
    """
    if not side.any():
        return None
    # The row of zeros keeps the matrix from being empty, and its triangle has its null space.
    inside = np.vstack([x[side == 0], np.zeros(x.shape[1])])
    free = linalg.null_space(np.linalg.qr(inside, mode="r"), rcond=_COLLINEAR)
    if not free.size:
        return None
    outwards = np.unique(side[side != 0, None] * x[side != 0], axis=0) @ free
    # Maximise the sum of the moves outwards, while none is negative.
    limits = np.zeros(len(outwards))
    best: Any = optimize.linprog(-outwards.sum(axis=0), -outwards, limits, bounds=(-1, 1))
    return free @ best.x if best.success and -best.fun > _NEGLIGIBLE else None


def _sides(response: Response) -> np.ndarray:
    """Return −1 for each row that counts and reaches 0, 1 if it reaches 1, and else 0."""
    low, high = response.edges()
    return (1.0 * (high == 1) - (low == 0)) * (response.weights > 0)


def separated_rows(x: np.ndarray, response: Response) -> np.ndarray:
    """Mark, and warn of, the rows at 0 or 1 whose predictors have no finite estimate."""
    side = _sides(response)
    x = _in_unit_range(x)
    is_bounded = response.weights > 0
    while (direction := _separating_direction(x[is_bounded], side[is_bounded])) is not None:
        moved = is_bounded & (np.abs(x @ direction) > _NEGLIGIBLE)
        if not moved.any():
            break
        is_bounded &= ~moved
    separated = (response.weights > 0) & ~is_bounded
    if separated.any() and is_bounded.any():
        rows = listing(response.y.index[separated], 3)
        warn_of_fit(
            f"The terms single out {separated.sum()} rows ({rows}) whose {response.y.name!r} is "
            "exactly 0 or 1 throughout. Their coefficients would be infinite, and are kept finite "
            "by Firth's method. Report means and contrasts instead."
        )
    return separated


def _groups_at_one_boundary(codes: np.ndarray, side: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the groups with more than one row, or a weight above 1, that are all 0 or all 1."""
    rows = np.bincount(codes, weights > 0)
    is_unanimous = np.abs(np.bincount(codes, side)) == rows
    return is_unanimous & (np.maximum(rows, np.bincount(codes, weights)) > 1)


def check_separation(
    model: Model, designs: Designs, response: Response, priors: Collection[str], flat: bool
) -> None:
    """Refuse or warn of terms and groups that single out rows at 0 or 1.

    The density at 0 grows without bound as the mean falls, and that at 1 as it rises.
    `priors` are the names that the user has given a prior.
    """
    counted = response.weights > 0
    side = _sides(response)
    if not side.any():
        return
    x = _in_unit_range(model.fixed_matrices(designs)[""])
    x[~counted] = 0  # a row of weight 0 bounds nothing
    # The probability of a bin or of a mass is at most 1. Only a density has no bound.
    unbounded = not response.is_binned and not model.distribution.boundaries.has_masses
    direction = _separating_direction(x, side)
    if direction is not None:
        names = np.array(model.fixed_terms[""].encoding.names)
        terms = names[np.abs(direction) > _NEGLIGIBLE]
        rows = response.y.index[np.abs(x @ direction) > _NEGLIGIBLE]
        cause = (
            f"The terms {listing(terms)} single out {len(rows)} rows ({listing(rows, 3)}) whose "
            f"{response.y.name!r} is exactly 0 or 1 throughout, so the data puts no bound on them. "
        )
        # At 0 or 1, the log density grows as the predictor does. With cobit it grows as its log.
        pulls_hard = unbounded and model.distribution.family.link == "logit"
        has_own_prior = bool(set(terms) & set(priors))
        if flat or (pulls_hard and not has_own_prior):
            raise ValueError(
                f"{cause}Leave those rows out, or use the default family, which takes them."
            )
        warn_of_fit(cause + "Their priors alone decide.")
    if not unbounded:
        return
    for term, design in model.group_designs(designs):
        stuck = _groups_at_one_boundary(design.codes, side, response.weights)
        if stuck.any():
            groups = listing(term.grouping.labels[stuck], 5)
            warn_of_fit(
                f"In the groups {groups} every response is 0, or every one is 1. "
                "That pulls their effects without bound: use the default family."
            )


def _margins(designs: list[np.ndarray], at_boundaries: list[np.ndarray]) -> np.ndarray:
    """Return how the coefficients favour each row's own outcome over each possible outcome.

    The outcomes are (0, 1), whose log odds are 0, and the boundaries that have these designs. The
    result has the shape (rows, outcomes, coefficients of all boundaries).
    """
    rows, count = len(designs[0]), len(designs)
    of_boundaries = linalg.block_diag(*designs).reshape(count, rows, -1)
    log_odds = np.stack([np.zeros_like(of_boundaries[0]), *of_boundaries], axis=1)
    outcome = sum(number * is_there for number, is_there in enumerate(at_boundaries, 1))
    return log_odds[np.arange(rows), outcome][:, None] - log_odds


def _unbounded_direction(margins: np.ndarray) -> np.ndarray | None:
    """Find a change of the coefficients that makes some outcomes likelier, and none less so."""
    pairs = np.concatenate(margins)
    return _separating_direction(pairs, np.ones(len(pairs)))


def check_boundary_formulas(
    model: Model, designs: Designs, response: Response, refuse: bool
) -> tuple[str, ...]:
    """Refuse or warn of terms that perfectly predict which rows are 0, inside, or 1.

    That is separation in a multinomial regression (Albert and Anderson, 1984). If there is any,
    return the names of the boundaries' coefficients.
    """
    terms = model.fixed_terms
    boundaries = [boundary for boundary in Boundary if boundary.option in terms]
    if not boundaries:
        return ()
    matrices = model.fixed_matrices(designs)
    counted = response.weights > 0
    x = [_in_unit_range(matrices[boundary.option])[counted] for boundary in boundaries]
    at_boundaries = [response.at_boundaries()[boundary][counted] for boundary in boundaries]

    some = slice(None, None, math.ceil(counted.sum() / _TRIAL_ROWS))
    has_all_terms = all(np.linalg.matrix_rank(one[some]) == one.shape[1] for one in x)
    trial = _margins([one[some] for one in x], [rows[some] for rows in at_boundaries])
    if not trial.size or (has_all_terms and _unbounded_direction(trial) is None):
        return ()
    margins = _margins(x, at_boundaries)
    if (direction := _unbounded_direction(margins)) is None:
        return ()

    named = [
        (boundary, name)
        for boundary in boundaries
        for name in terms[boundary.option].encoding.names
    ]
    moved = [pair for pair, step in zip(named, direction, strict=True) if abs(step) > _NEGLIGIBLE]
    separated, names = (dict.fromkeys(part) for part in zip(*moved, strict=True))
    rows = response.y.index[counted][(margins @ direction).max(axis=1) > _NEGLIGIBLE]
    formulas = " and ".join(boundary.option for boundary in separated)
    values = " or ".join(str(boundary.value) for boundary in separated)
    cause = (
        f"In the formula of {formulas}, the terms {listing(names)} perfectly predict "
        f"whether {len(rows)} rows ({listing(rows, 3)}) are {values}, so the data puts no bound "
        "on them. "
    )
    if refuse:
        raise ValueError(cause + "Join levels, remove a term, or use the default priors.")
    warn_of_fit(cause + "Their priors alone decide.")
    return tuple(terms[boundary.option].name for boundary in boundaries)


def _in_unit_range(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.abs(x).max(axis=0), _TINY)
