"""Data that a model cannot fit, found before the fit."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import linalg, optimize

from ...messages import listing, warn_of_fit
from .ends import Ends
from .families.base import Family
from .model import Designs, Model
from .response import Response
from .terms.group import Group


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
    x = designs[0][0] / np.maximum(np.abs(designs[0][0]).max(axis=0), 1e-300)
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
