"""Data that a model cannot fit, found before the fit."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import linalg, optimize

from ...support.messages import listing, warn_of_fit
from .ends import Ends
from .families.base import Family
from .model import Designs, Model
from .response import Response
from .terms.fixed import Fixed
from .terms.group import Group

_TRIAL_ROWS = 2000
"""If no terms separate so many rows, none separate all, and the large search is spared."""


def check_ends(response: Response, family: Family, ends: Ends) -> None:
    zeros, ones = (np.count_nonzero(response.weights[rows]) for rows in response.at_ends())
    scored = response.resolution or (family.scores_ends and response.low is None) or ends.labels
    if zeros + ones and not scored:
        raise ValueError(
            f"{response.y.name!r} has {zeros + ones} values at the ends ({zeros} of exactly 0, "
            f"{ones} of exactly 1), which the {family.name} family cannot score. Use micobin, "
            'give the ends masses with ends="ordered", or say how they were rounded.'
        )


def _separating_direction(x: np.ndarray, side: np.ndarray) -> np.ndarray | None:
    """A change of the coefficients that takes rows at the ends further out, and moves no other."""
    if not side.any():
        return None
    inside = np.vstack([x[side == 0], np.zeros(x.shape[1])])
    free = linalg.null_space(np.linalg.qr(inside, mode="r"), rcond=1e-9)
    if not free.size:
        return None
    outwards = np.unique(side[side != 0, None] * x[side != 0], axis=0) @ free
    limits = np.zeros(len(outwards))
    best: Any = optimize.linprog(-outwards.sum(axis=0), -outwards, limits, bounds=(-1, 1))
    return free @ best.x if best.success and -best.fun > 1e-6 else None


def _groups_at_one_end(codes: np.ndarray, side: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the groups whose rows, which must count as more than one, are all 0 or all 1."""
    rows = np.bincount(codes, weights > 0)
    is_unanimous = np.abs(np.bincount(codes, side)) == rows
    return is_unanimous & (np.maximum(rows, np.bincount(codes, weights)) > 1)


def check_separation(
    model: Model, designs: Designs, response: Response, priors: Collection[str], flat: bool
) -> None:
    """The density at 0 grows without bound as the mean falls, and so does that at 1."""
    zero, one = (
        response.at_ends() if response.low is None else (response.low == 0, response.high == 1)
    )
    counted = response.weights > 0
    side, encoding = (1.0 * one - zero) * counted, model.terms[0].encoding
    if not side.any() or encoding is None:
        return
    x = _in_unit_range(designs[0][0])
    x[~counted] = 0  # a row of weight 0 bounds nothing
    unbounded = response.low is None and not model.law.ends.labels
    if (direction := _separating_direction(x, side)) is not None:
        terms = np.array(encoding.names)[np.abs(direction) > 1e-6]
        rows = response.y.index[np.abs(x @ direction) > 1e-6]
        cause = (
            f"The terms {listing(terms)} single out {len(rows)} rows ({listing(rows, 3)}) whose "
            f"{response.y.name!r} is exactly 0 or 1 throughout, so the data puts no bound on them. "
        )
        if flat or (
            unbounded and model.law.family.link == "logit" and not set(terms) & set(priors)
        ):
            raise ValueError(
                f"{cause}Leave those rows out, give those terms tight priors, or use "
                'ends="ordered" with the default priors.'
            )
        warn_of_fit(cause + "Their priors alone decide.")
    for term, design in zip(model.predictors[0], designs[0], strict=True):
        if not (unbounded and isinstance(term, Group)):
            continue
        if (stuck := _groups_at_one_end(design[1], side, response.weights)).any():
            groups = listing(term.grouping.labels[stuck], 5)
            warn_of_fit(
                f"In the groups {groups} every response is 0, or every one is 1. "
                'That pulls their effects without bound: use ends="ordered".'
            )


def check_formulas_of_ends(model: Model, designs: Designs, response: Response, flat: bool) -> None:
    """As in any logistic regression, terms may tell without fail which rows are at an end."""
    counted, at_ends = response.weights > 0, response.at_ends()
    for (term,), (design,) in zip(model.predictors[2:], designs[2:], strict=True):
        if not isinstance(term, Fixed) or term.encoding is None:
            continue
        end = int(term.of == "ones")
        x, side = _in_unit_range(design)[counted], np.where(at_ends[end], 1.0, -1.0)[counted]
        some = slice(None, None, -(-len(x) // _TRIAL_ROWS))
        has_all_terms = np.linalg.matrix_rank(x[some]) == x.shape[1]
        if has_all_terms and _separating_direction(x[some], side[some]) is None:
            continue
        if (direction := _separating_direction(x, side)) is None:
            continue
        terms = np.array(term.encoding.names)[np.abs(direction) > 1e-6]
        rows = response.y.index[counted][np.abs(x @ direction) > 1e-6]
        cause = (
            f"In the formula of {term.of}, the terms {listing(terms)} tell without fail whether "
            f"{len(rows)} rows ({listing(rows, 3)}) are {end}, so the data puts no bound on them. "
        )
        if flat:
            raise ValueError(cause + "Join levels, remove a term, or use the default priors.")
        warn_of_fit(cause + "Their priors alone decide.")


def _in_unit_range(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.abs(x).max(axis=0), 1e-300)
