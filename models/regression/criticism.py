"""Data that a family cannot fit, found before the fit, and misfits found after it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import linalg, optimize

from ..messages import listing, warn_of_fit
from .design import Design


def check_ends(design: Design, family: str) -> None:
    zeros, ones = (design.y == 0).sum(), (design.y == 1).sum()
    if family in ("cobin", "beta") and zeros + ones:
        raise ValueError(
            f"{design.y.name!r} has {zeros + ones} values at the ends ({zeros} of exactly 0, "
            f"{ones} of exactly 1), where the {family} family has no density. Use micobin."
        )


def _separating_direction(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """A change of the coefficients that takes rows at the ends further out, and moves no other."""
    at_end = (y == 0) | (y == 1)
    if not at_end.any():
        return None
    inside = np.vstack([x[~at_end], np.zeros(x.shape[1])])
    free = linalg.null_space(np.linalg.qr(inside, mode="r"), rcond=1e-9)
    if not free.size:
        return None
    outwards = np.unique((2 * y[at_end, None] - 1) * x[at_end], axis=0) @ free
    best: Any = optimize.linprog(
        -outwards.sum(axis=0), -outwards, np.zeros(len(outwards)), bounds=(-1, 1)
    )
    return free @ best.x if best.success and -best.fun > 1e-6 else None


def check_separation(design: Design, link: str, own_priors: Collection[str]) -> None:
    """The density at 0 grows without bound as the mean falls, and so does that at 1."""
    x, y = design.x / np.abs(design.x).max(axis=0), design.y.to_numpy()
    if (direction := _separating_direction(x, y)) is not None:
        terms = np.array(design.terms)[np.abs(direction) > 1e-6]
        rows = design.y.index[np.abs(x @ direction) > 1e-6]
        cause = (
            f"The terms {listing(terms)} single out {len(rows)} rows ({listing(rows, 3)}) whose "
            f"{design.y.name!r} is exactly 0 or 1 throughout, so the data puts no bound on them. "
        )
        if link == "logit" and not set(terms) & set(own_priors):
            raise ValueError(cause + "Leave those rows out, or give those terms tight priors.")
        warn_of_fit(cause + "Their priors alone decide.")
    if design.codes is not None and design.levels is not None:
        spans = design.y.groupby(design.codes).agg(["min", "max", "size"])
        if (stuck := ((spans["max"] == 0) | (spans["min"] == 1)) & (spans["size"] > 1)).any():
            warn_of_fit(
                f"In the groups {listing(design.levels[stuck.to_numpy()], 5)} every response is 0, "
                "or every one is 1. That pulls their effects, and the groups' sd, without bound."
            )


def warn_of_coverage(y: np.ndarray, predicted: np.ndarray) -> None:
    """`predicted` holds data sets drawn from the fit, one to a row."""
    if len(predicted) < 40:
        return
    low, high = np.quantile(predicted, [0.05, 0.95], axis=0)
    covered = np.mean((low <= y) & (y <= high))
    if abs(covered - 0.9) > max(0.08, 3.3 * (0.09 / len(y)) ** 0.5):
        ends = np.isin(y, (0, 1)).mean()
        cause = f"the ends: {ends:.0%} of responses are exactly 0 or 1" if ends > 0.05 else ""
        warn_of_fit(
            f"The model does not fit {cause or 'the spread'}. Its 90% intervals cover "
            f"{covered:.0%} of the data, so do not trust them. "
            "See plot_check(), and try another family."
        )
