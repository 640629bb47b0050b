"""Parameters on or near a boundary, such as a variance of 0 or a correlation of ±1.

A boundary lies at infinity in the free coordinate, and the likelihood is flat on the way there. So
a normal law in that coordinate is as wide inwards as outwards, and its draws are absurd. A
parameter on its boundary is therefore held there, and one near it is drawn on another scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..model.sites import SD_LAWS
from .marginal import Marginal, Point
from .search import replaced, root_of_inverse

EDGE = 20.0
"""The free coordinate that stands for a boundary. At e⁻²⁰ = 2e-9 a parameter has no effect that
shows, and a share still differs from 1 by far more than rounding."""
_AS_GOOD = 0.005
"""A boundary is the estimate if its log likelihood is within this of the best one found. That is
a tenth of a standard error, and about where the search stops on its way to a boundary."""
_NO_EFFECT = 1e-6
"""A change in the log likelihood below this is within the error of its evaluation."""
_UNDETERMINED = 5.0
"""A log sd whose boundary is `_AS_GOOD` has the information 8 × 0.005, and so this standard error.
Beyond it, the measured curvature is mostly the search's own error."""
_WIDEST = 2 / 3
"""The largest standard error with which a log variance is drawn as it is. With m levels that are
measured exactly it is √(2/m), so from five levels on, a larger one means a variance near 0."""


def nearest_edge(marginal: Marginal, vector: np.ndarray, place: int) -> float | None:
    """Give the free coordinate of an sd's 0, or of a share's nearer end. Others have none."""
    law = marginal.layout.laws[place]
    if law in SD_LAWS:
        return -EDGE
    if law == "Beta":
        return EDGE if vector[place] > 0 else -EDGE
    return None


def move_to_boundaries(marginal: Marginal, mode: Point) -> tuple[np.ndarray, list[int]]:
    """Put each sd and share on its boundary, if that is as good. Also return their places."""
    laws = marginal.layout.laws
    vector = mode.vector
    moved = []
    for place in range(len(vector)):
        if (edge := nearest_edge(marginal, vector, place)) is None:
            continue
        value = marginal.value(replaced(vector, place, edge), mode.effects)
        if not value > mode.value - _AS_GOOD:
            continue
        # A term's sds come first. Beside an sd of 0, a correlation has no effect at all.
        if laws[place] == "Beta":
            middle = replaced(vector, place, 0.0)
            if abs(value - marginal.value(middle, mode.effects)) < _NO_EFFECT:
                vector = middle
                continue
        vector = replaced(vector, place, edge)
        moved.append(place)
    return vector, moved


def find_undetermined(marginal: Marginal, information: np.ndarray, free: np.ndarray) -> list[int]:
    """Find the bounded parameters that must be held for the others to have standard errors.

    A smooth term's sd and range may grow together without end. Holding either settles the other,
    so they are taken one at a time, the last first: a range or a correlation before its sd.
    """
    bounded = marginal.layout.laws != "Normal"
    held: list[int] = []
    while True:
        root = root_of_inverse(information, np.setdiff1d(free, held))
        loose = np.flatnonzero(bounded & (np.linalg.norm(root, axis=1) > _UNDETERMINED))
        if not len(loose):
            return held
        held.append(int(loose[-1]))


@dataclass(frozen=True)
class Scale:
    """The way from normal shifts to free coordinates, for parameters near a boundary.

    Take a variance v, beside the variance v₀ with which each level is measured. Its likelihood is
    close to normal in log(v + v₀), for any v. A shift δ of log v is one of s·δ on that scale, with
    s = v / (v + v₀), and so leads to v·(1 + (exp(s·δ) − 1) / s). That is v·exp(δ) where s is 1, and
    v·(1 + δ) where s is small. Other parameters' distances from their boundaries take v's place.
    """

    mode: np.ndarray
    inwards: np.ndarray
    """The change in the log distance from the boundary, for a unit of each free coordinate."""
    shares: np.ndarray
    """Each parameter's s, which is as large as `_WIDEST` allows. At 1 it changes nothing."""
    bounded: np.ndarray
    """Whether each parameter has a boundary."""

    @classmethod
    def of(cls, marginal: Marginal, mode: np.ndarray, errors: np.ndarray) -> Self:
        laws = marginal.layout.laws
        is_sd = np.isin(laws, SD_LAWS)
        bounded = laws != "Normal"
        # A variance is the sd's square. Any other parameter has moved towards its boundary.
        inwards = np.where(mode > marginal.layout.start(), -1.0, 1.0)
        inwards[is_sd] = 2.0
        shares = _WIDEST / np.maximum(np.abs(inwards) * errors, _WIDEST)
        # The priors of the others are themselves close to normal in the free coordinate.
        rescaled = bounded if marginal.flat else is_sd
        shares[~rescaled] = 1.0
        return cls(mode, inwards, shares, bounded)

    def __call__(self, shifts: np.ndarray) -> np.ndarray:
        """Move the mode by these shifts. Outward ones stay as they are: they cannot overshoot."""
        near = self.shares < 1
        inwards, shares = self.inwards[near], self.shares[near]
        log_ratios = shifts[..., near] * inwards
        tamed = np.log1p(np.expm1(shares * log_ratios.clip(min=0)) / shares)
        vectors = self.mode + shifts
        vectors[..., near] = self.mode[near] + np.where(log_ratios > 0, tamed, log_ratios) / inwards
        reach = np.where(self.bounded, np.maximum(EDGE, np.abs(self.mode)), np.inf)
        return vectors.clip(-reach, reach)
