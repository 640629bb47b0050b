"""Data that a model cannot fit, found before the fit."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from ...data.tables import find_column
from ...support.messages import listing, warn_of_fit
from ..formula.encoding import Factor
from ..formula.tree import Column
from .ends import End, Ends
from .families.base import Family
from .model import Designs, Model
from .response import Response

_TRIAL_ROWS = 2000
"""If no terms separate so many rows, none separate all, and the large search is spared."""
_NEGLIGIBLE = 1e-6
"""Ten times what the linear program's solver may leave of a 0."""
_COLLINEAR = 1e-9
"""A singular value counts as 0 below this share of the largest."""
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


def check_ends(response: Response, family: Family, ends: Ends) -> None:
    """Refuse exact 0s and 1s that the model has no way to score."""
    zeros, ones = (np.count_nonzero(response.weights[rows]) for rows in response.at_ends())
    has_density = family.scores_ends and not response.in_cells
    scored = response.resolution or has_density or ends.has_masses
    if zeros + ones and not scored:
        raise ValueError(
            f"{response.y.name!r} has {zeros + ones} values at the ends ({zeros} of exactly 0, "
            f"{ones} of exactly 1), which the {family.name} family cannot score. Leave the "
            'family out, give the ends masses with ends="regressed", or say how they were rounded.'
        )


def _separating_direction(x: np.ndarray, side: np.ndarray) -> np.ndarray | None:
    """Find a change of the coefficients that takes rows at the ends further out, and no other.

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
    """Mark, and warn of, all rows at an end whose predictors the other rows put no bound on."""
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


def _groups_at_one_end(codes: np.ndarray, side: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the groups whose rows, which must count as more than one, are all 0 or all 1."""
    rows = np.bincount(codes, weights > 0)
    is_unanimous = np.abs(np.bincount(codes, side)) == rows
    return is_unanimous & (np.maximum(rows, np.bincount(codes, weights)) > 1)


def check_separation(
    model: Model, designs: Designs, response: Response, priors: Collection[str], flat: bool
) -> None:
    """Refuse or warn of terms and groups that single out rows at an end.

    The density at 0 grows without bound as the mean falls, and that at 1 as it rises.
    `priors` are the names that the user has given a prior.
    """
    counted = response.weights > 0
    side = _sides(response)
    if not side.any():
        return
    x = _in_unit_range(model.fixed_matrices(designs)[""])
    x[~counted] = 0  # a row of weight 0 bounds nothing
    # The probability of a cell or of a mass is at most 1. Only a density has no bound.
    unbounded = not response.in_cells and not model.law.ends.has_masses
    direction = _separating_direction(x, side)
    if direction is not None:
        names = np.array(model.fixed_terms[""].encoding.names)
        terms = names[np.abs(direction) > _NEGLIGIBLE]
        rows = response.y.index[np.abs(x @ direction) > _NEGLIGIBLE]
        cause = (
            f"The terms {listing(terms)} single out {len(rows)} rows ({listing(rows, 3)}) whose "
            f"{response.y.name!r} is exactly 0 or 1 throughout, so the data puts no bound on them. "
        )
        # At an end, the log density grows as the predictor does. With cobit it grows as its log.
        pulls_hard = unbounded and model.law.family.link == "logit"
        has_own_prior = bool(set(terms) & set(priors))
        if flat or (pulls_hard and not has_own_prior):
            raise ValueError(
                f"{cause}Leave those rows out, or use the default family, which takes them."
            )
        warn_of_fit(cause + "Their priors alone decide.")
    if not unbounded:
        return
    for term, design in model.group_designs(designs):
        stuck = _groups_at_one_end(design.codes, side, response.weights)
        if stuck.any():
            groups = listing(term.grouping.labels[stuck], 5)
            warn_of_fit(
                f"In the groups {groups} every response is 0, or every one is 1. "
                "That pulls their effects without bound: use the default family."
            )


def _margins(designs: list[np.ndarray], at_ends: list[np.ndarray]) -> np.ndarray:
    """Tell how the ends' coefficients favour each row's own outcome over each outcome.

    The outcomes are the inside, whose log odds are 0, and the ends that have these designs. The
    result has the shape (rows, outcomes, coefficients of all the ends).
    """
    rows, count = len(designs[0]), len(designs)
    of_ends = linalg.block_diag(*designs).reshape(count, rows, -1)
    log_odds = np.stack([np.zeros_like(of_ends[0]), *of_ends], axis=1)
    outcome = sum(number * is_there for number, is_there in enumerate(at_ends, 1))
    return log_odds[np.arange(rows), outcome][:, None] - log_odds


def _unbounded_direction(margins: np.ndarray) -> np.ndarray | None:
    """Find a change of the coefficients that makes some outcomes likelier, and none less so."""
    pairs = np.concatenate(margins)
    return _separating_direction(pairs, np.ones(len(pairs)))


def check_formulas_of_ends(
    model: Model, designs: Designs, response: Response, refuse: bool
) -> tuple[str, ...]:
    """Refuse or warn of terms that tell without fail which rows are at an end, or inside.

    That is separation in a multinomial regression (Albert and Anderson, 1984). If there is any, the
    names of the ends' coefficients are returned.
    """
    terms = model.fixed_terms
    ends = [end for end in End if end.option in terms]
    if not ends:
        return ()
    matrices = model.fixed_matrices(designs)
    counted = response.weights > 0
    x = [_in_unit_range(matrices[end.option])[counted] for end in ends]
    at_ends = [response.at_ends()[end][counted] for end in ends]

    some = slice(None, None, math.ceil(counted.sum() / _TRIAL_ROWS))
    has_all_terms = all(np.linalg.matrix_rank(one[some]) == one.shape[1] for one in x)
    trial = _margins([one[some] for one in x], [rows[some] for rows in at_ends])
    if not trial.size or (has_all_terms and _unbounded_direction(trial) is None):
        return ()
    margins = _margins(x, at_ends)
    if (direction := _unbounded_direction(margins)) is None:
        return ()

    named = [(end, name) for end in ends for name in terms[end.option].encoding.names]
    moved = [pair for pair, step in zip(named, direction, strict=True) if abs(step) > _NEGLIGIBLE]
    separated, names = (dict.fromkeys(part) for part in zip(*moved, strict=True))
    rows = response.y.index[counted][(margins @ direction).max(axis=1) > _NEGLIGIBLE]
    formulas = " and ".join(end.option for end in separated)
    values = " or ".join(str(end.value) for end in separated)
    cause = (
        f"In the formula of {formulas}, the terms {listing(names)} tell without fail "
        f"whether {len(rows)} rows ({listing(rows, 3)}) are {values}, so the data puts no bound "
        "on them. "
    )
    if refuse:
        raise ValueError(cause + "Join levels, remove a term, or use the default priors.")
    warn_of_fit(cause + "Their priors alone decide.")
    return tuple(terms[end.option].name for end in ends)


def _in_unit_range(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.abs(x).max(axis=0), _TINY)
