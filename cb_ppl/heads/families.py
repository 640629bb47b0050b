"""How each family reads its outputs, and which outputs suit some data."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .. import core, laws
from ..core.arrays import Array, bounded, namespace
from ..core.irwin_hall import MAX_ORDER
from ..core.logits import logit, sigmoid
from ..core.recipe import inverse_sinh_link
from ..laws.library import library_of
from .moments import PILE, Moments

LOG_SCALES = -9.0, 5.0
"""The range of a logistic's log scale on up to 256 levels: from 1/30 of an 8-bit level to flat."""
_SHARE_OF_CAP = 0.9
"""A logit starts within this share of its cap. Past the cap it would never get a gradient."""
_ORDER_MARGIN = 1e-3
"""The log order keeps this far from its bounds, so that rounding cannot take it out of range."""
_LARGEST_LOG_SHAPE = 12
"""With both shapes at e¹², a beta's standard deviation is a quarter of an 8-bit level."""


@dataclass(frozen=True)
class Family:
    """A kind of component: how it reads a network's outputs, and where those start."""

    name: ClassVar[str]
    size: ClassVar[int] = 2
    """The outputs that one component takes."""
    scores_ends: ClassVar[bool] = False
    """Whether exact 0s and 1s have a finite score."""
    has_masses: ClassVar[bool] = False
    """Whether that score is a probability, and so bounded."""

    def law(self, outputs: Array, levels: int) -> laws.Law:
        """Make the law of `size` outputs along the first axis.

        With levels, its cells are scored.
        """
        raise NotImplementedError

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Find one component's outputs that suit the data."""
        raise NotImplementedError

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        """Give each component's first output, then each one's second, and then the log weights."""
        parts, weights = moments.split(count)
        starts = [self.start(part, levels) for part in parts]
        by_output = [start[place] for place in range(self.size) for start in starts]
        return [*by_output, *np.log(weights)]


@dataclass(frozen=True)
class CB(Family):
    """The output becomes the logit, through `sinh_link` unless the link is `identity`."""

    link: str = "sinh"
    max_logit: float | None = None

    name = "cb"
    size = 1
    scores_ends = True

    def capped(self, logits: Array) -> Array:
        return logits if self.max_logit is None else logits.clip(-self.max_logit, self.max_logit)

    def logits(self, output: Array) -> Array:
        if self.link == "sinh":
            output = library_of(output).sinh_link(output)
        return self.capped(output)

    def inside_cap(self, logits: Array) -> Array:
        """Hold the logits of a start somewhat inside the cap."""
        if self.max_logit is None:
            return logits
        return self.capped(logits / _SHARE_OF_CAP) * _SHARE_OF_CAP

    def output_for(self, logits: Array) -> Array:
        """Invert `logits`, for a start."""
        logits = self.inside_cap(logits)
        return inverse_sinh_link(logits) if self.link == "sinh" else logits

    def law(self, outputs: Array, levels: int) -> laws.Law:
        return laws.CB(self.logits(outputs[0]))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        return [self.output_for(core.inverse_mean(moments.dequantised(levels).mean))]

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        if self.size > 1 or max(moments.zeros.mean(), moments.ones.mean()) <= PILE:
            return super().mixture_start(moments, levels, count)
        return self.start_for_ink(moments, levels, count)

    def start_for_ink(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        """One component lies on the paper's level, and the others run from flat to the ink's."""
        is_white = moments.ones.mean() > max(moments.zeros.mean(), PILE)
        paper = moments.ones if is_white else moments.zeros
        sign = -1 if is_white else 1
        steepest = 12.0 * (levels or 256)  # leaves e⁻¹² of the mass outside the paper's cell
        of_ink = 2 * np.sinh(np.linspace(0, 4, count - 1))  # even outputs, up to a logit of 55
        logits = sign * np.array([-steepest, *of_ink])
        outputs = [self.output_for(np.full_like(paper, start)) for start in logits]
        others = np.log((1 - paper) / (count - 1))
        return [*outputs, np.log(paper), *[others] * (count - 1)]


@dataclass(frozen=True)
class Cobin(CB):
    """The second output is the logit of log(order), as a share of the largest."""

    name = "cobin"
    size = 2
    scores_ends = False

    def log_order(self, output: Array) -> Array:
        return math.log(MAX_ORDER) * sigmoid(output)

    def output_for_order(self, log_order: np.ndarray) -> np.ndarray:
        return logit(log_order / math.log(MAX_ORDER))

    def order(self, output: Array) -> Array:
        limits = _ORDER_MARGIN, math.log(MAX_ORDER) - _ORDER_MARGIN
        return namespace(output).exp(bounded(self.log_order(output), *limits))

    def law(self, outputs: Array, levels: int) -> laws.Law:
        return laws.Cobin(self.logits(outputs[0]), self.order(outputs[1]))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Start as if the network explained half of each value's variance."""
        moments = moments.dequantised(levels)
        logits = core.inverse_mean(moments.mean)
        order = 2 * core.variance(logits) / moments.variance
        order = order.clip(2.0, MAX_ORDER / 2)  # away from the flat ends of the sigmoid
        return [self.output_for(logits), self.output_for_order(np.log(order))]


@dataclass(frozen=True)
class Beta(Family):
    """The outputs are the logarithms of the two shapes."""

    name = "beta"

    def shapes(self, outputs: Array) -> Array:
        return namespace(outputs).exp(bounded(outputs, -_LARGEST_LOG_SHAPE, _LARGEST_LOG_SHAPE))

    def outputs_for(self, shapes: np.ndarray) -> np.ndarray:
        return np.log(shapes)

    def law(self, outputs: Array, levels: int) -> laws.Law:
        return laws.Beta(*self.shapes(outputs))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Start by the method of moments, held back from a spike and from a steep U."""
        moments = moments.dequantised(levels)
        mean = moments.mean
        variance = moments.variance + 1e-5  # a constant column would ask for a spike
        precision = (mean * (1 - mean) / variance - 1).clip(min=1)
        shapes = np.stack([mean * precision, (1 - mean) * precision])
        return list(self.outputs_for(shapes.clip(min=0.2)))


@dataclass(frozen=True)
class Logistic(Family):
    """The outputs are the location and the logarithm of the scale, in the data's units."""

    least_log_scale: float | None = None
    """By default it follows the levels, so that a component can always fit inside one."""

    name = "logistic"
    scores_ends = has_masses = True

    def log_scales(self, levels: int) -> tuple[float, float]:
        """Return the range of the log scale."""
        least, most = LOG_SCALES
        if self.least_log_scale is not None:
            return self.least_log_scale, most
        return least - math.log(max(levels - 1, 255) / 255), most

    def law(self, outputs: Array, levels: int) -> laws.Law:
        loc, log_scale = outputs
        scale = namespace(loc).exp(bounded(log_scale, *self.log_scales(levels)))
        if not levels:
            return laws.Logistic(loc, scale)
        # Equal cells then lie around the levels, as those of the usual discretised logistic do.
        shrinking = (levels - 1) / levels
        return laws.Logistic(loc * shrinking + 0.5 / levels, scale * shrinking)

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Where most values are 0, the location starts as far below 0 as gives that share."""
        scale = 0.55 * np.sqrt(moments.variance) + 0.05  # √3/π, and room for a first error
        loc = np.where(moments.zeros > 0.5, -scale * logit(moments.zeros), moments.mean)
        return [loc, np.log(scale)]


FAMILIES = {family.name: family for family in (CB(), Cobin(), Beta(), Logistic())}
