"""Coordinates in which a search can pass through a variance of 0.

Where an sd shrinks, the likelihood forgets its correlations. A search in log sds can then end at
an sd of 0, though the same effect would help if its correlation had the other sign. Among the
entries of a Cholesky factor that is an ordinary point, with a slope that leads on.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..model.terms.group import Group
from .marginal import Marginal

_STEP = 1e-6
"""The relative step of a central difference. The map varies on the scale of each entry itself."""
_SMALLEST = 1e-6
"""An entry below this takes the step of one of this size, since it may be exactly 0."""


class _Triangle(NamedTuple):
    """The places of one covariance's parameters, which a chart fills with a factor's entries."""

    sds: np.ndarray
    """These hold the diagonal."""
    correlations: np.ndarray
    """These hold the entries below it, row by row."""


@dataclass(frozen=True)
class Chart:
    """A map to the free coordinates. It changes only those of the `triangles`.

    A factor is measured in the sds at `origin`, where it is the identity. The chart holds its
    difference from that, so that the origin is at 0, with about the scale of a log sd.
    """

    origin: np.ndarray
    triangles: tuple[_Triangle, ...] = ()

    @classmethod
    def through_zero(cls, marginal: Marginal, origin: np.ndarray) -> Self:
        """Chart every correlated term by its factor. Its correlations at `origin` must be 0."""
        triangles = []
        for term in marginal.random:
            if isinstance(term, Group) and term.covariance.correlation is not None:
                *sds, correlations = term.scale_sites
                places = marginal.layout.indices(sds), marginal.layout.indices([correlations])
                triangles.append(_Triangle(*places))
        return cls(origin, tuple(triangles))

    def vector(self, shift: np.ndarray) -> np.ndarray:
        """Turn a point of the chart into free coordinates."""
        vector = self.origin + shift
        for sds, correlations in self.triangles:
            below = np.tril_indices(len(sds), -1)
            factor = np.diag(1 + shift[sds])
            factor[below] = shift[correlations]
            factor *= np.where(np.diag(factor) < 0, -1, 1)  # a column's sign changes no covariance
            # The length of what is left of each row, from each column on.
            lengths = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1))[:, ::-1]
            vector[sds] = self.origin[sds] + np.log(lengths[:, 0])
            # This is the logit of (1 + partial correlation) / 2, in a form that keeps its digits.
            vector[correlations] = 2 * np.arcsinh(factor[below] / lengths[:, 1:][below])
        return vector

    def pull_back(self, shift: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient in the free coordinates into one in the chart's."""
        pulled = gradient.copy()
        for sds, correlations in self.triangles:
            for place in (*sds, *correlations):
                entry = 1 + shift[place] if place in sds else shift[place]
                step = np.zeros_like(shift)
                step[place] = _STEP * max(abs(entry), _SMALLEST)
                change = self.vector(shift + step) - self.vector(shift - step)
                pulled[place] = gradient @ change / (2 * step[place])
        return pulled
