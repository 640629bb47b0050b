"""From a network's output to a distribution, for any array library.

A `Family` reads one component's outputs, a `Design` mixes, bins and inflates those, and `Decoded`
is the result in the data's units. Each back end's `Head` holds a design and its trained arrays.
"""

import functools
import math
import operator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .core import beta, cb, cobin, logistic
from .core.arrays import (
    Array,
    Shape,
    broadcast_shapes,
    contiguous,
    floats,
    floats_like,
    fold_constants,
    indices,
    into_open_interval,
    is_double,
    is_traced,
    like,
    move_axis,
    namespace,
    stop_gradient,
    with_batch,
)
from .core.base import Noise, UnitDistribution
from .core.checks import (
    check,
    check_unit,
    checked_index,
    checked_targets,
    is_in_open_interval,
    is_off_levels,
    level_index,
    level_slack,
    precision_of,
    range_slack,
)
from .core.cobin import MAX_ORDER
from .core.coupled import CHANNELS, Coupled
from .core.numerics import bounded, clip_rounding, log_softmax, logit, sigmoid
from .core.wrappers import Binned, Inflated, Inflation, Mixture
from .survey import (
    MAX_FOUND_LEVELS,
    PILE,
    Moments,
    Tally,
    axis_of,
    blocks,
    channels_change_together,
    find_levels,
    without_labels,
)

MAX_COMPONENTS = 64
MAX_LEVELS = 2**16
"""The levels of 16-bit data."""
PACE = 10.0
"""A head's own weights are stored divided by this, so that Adam moves them that much faster than a
network's weights, and weight decay hardly holds them back."""
LOG_SCALES = -9.0, 5.0
"""The range of a logistic's log scale on up to 256 levels: from 1/30 of an 8-bit level to flat."""

_FRACTION_OF_CAP = 0.9
"""A logit starts within this fraction of its cap. Past the cap it would never get a gradient."""
_ORDER_MARGIN = 1e-3
"""The log order keeps this far from its bounds, so that rounding cannot take it out of range."""
_MAX_LOG_SHAPE = 12
"""With both shapes at e¹², a beta's standard deviation is a quarter of an 8-bit level."""
_MIN_WIDTH = 4e-7
"""It keeps learned edges apart in float32."""
_NEAR_A_BOUNDARY = 0.01
"""Such values are skewed, and may spread less than the narrowest logistic does."""
_MANY_VALUES = 100_000
"""On smaller tables a second component and learned bins gained nothing, or overfitted."""
_FIRST_COEFFICIENTS = 0.9, 0.0, 0.9
"""In photographs green nearly follows red, and blue green."""
_OUT_OF_RANGE = (
    "Divide 8-bit pixels by 255, and leave missing values out with log_prob(x, mask=present), or "
    "in a model with .mask(present). A head's data must lie in [0, 1]"
)

CBType = type[cb.CB]
"""The core's CB, or a back end's subclass with fast paths."""


# The families


@dataclass(frozen=True)
class Family:
    """A kind of component: how it reads a network's outputs, and how those are initialised."""

    name: ClassVar[str]
    size: ClassVar[int] = 2
    """The outputs that one component takes."""
    takes_boundaries: ClassVar[bool] = False
    """True if exact 0s and 1s have a finite log probability."""
    has_masses: ClassVar[bool] = False
    """True if those are point masses, whose log probability is bounded."""

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        """Make the distribution of `size` outputs along the first axis, before it is binned."""
        raise NotImplementedError

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Return one component's initial outputs, from the data's moments."""
        raise NotImplementedError

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        """Return each component's first output, then each one's second, then the log weights."""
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
    takes_boundaries = True

    def capped(self, logits: Array) -> Array:
        return logits if self.max_logit is None else logits.clip(-self.max_logit, self.max_logit)

    def logits(self, output: Array, cb_type: CBType = cb.CB) -> Array:
        return self.capped(cb_type.sinh_link(output) if self.link == "sinh" else output)

    def inside_cap(self, logits: Array) -> Array:
        """Clip initial logits to lie somewhat inside the cap."""
        if self.max_logit is None:
            return logits
        return self.capped(logits / _FRACTION_OF_CAP) * _FRACTION_OF_CAP

    def output_for(self, logits: Array) -> Array:
        """Invert `logits`, for initialisation."""
        logits = self.inside_cap(logits)
        return cb.inverse_sinh_link(logits) if self.link == "sinh" else logits

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        return cb_type(self.logits(outputs[0], cb_type))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        return [self.output_for(cb.inverse_mean(moments.dequantised(levels).mean))]

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        if self.size > 1 or max(moments.zeros.mean(), moments.ones.mean()) <= PILE:
            return super().mixture_start(moments, levels, count)
        return self.start_for_ink(moments, levels, count)

    def start_for_ink(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        """Put one component on the background's level, and the others from flat to the ink's."""
        is_white = moments.ones.mean() > max(moments.zeros.mean(), PILE)
        paper = moments.ones if is_white else moments.zeros
        sign = -1 if is_white else 1
        steepest = 12.0 * (levels or 256)  # leaves e⁻¹² of the mass outside the paper's bin
        of_ink = 2 * np.sinh(np.linspace(0, 4, count - 1))  # even outputs, up to a logit of 55
        logits = sign * np.array([-steepest, *of_ink])
        outputs = [self.output_for(np.full_like(paper, start)) for start in logits]
        others = np.log((1 - paper) / (count - 1))
        return [*outputs, np.log(paper), *[others] * (count - 1)]


@dataclass(frozen=True)
class Cobin(CB):
    """The second output is the logit of log(order), as a fraction of the largest."""

    name = "cobin"
    size = 2
    takes_boundaries = False

    def log_order(self, output: Array) -> Array:
        return math.log(MAX_ORDER) * sigmoid(output)

    def output_for_order(self, log_order: np.ndarray) -> np.ndarray:
        return logit(log_order / math.log(MAX_ORDER))

    def order(self, output: Array) -> Array:
        limits = _ORDER_MARGIN, math.log(MAX_ORDER) - _ORDER_MARGIN
        return namespace(output).exp(bounded(self.log_order(output), *limits))

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        return cobin.Cobin(self.logits(outputs[0], cb_type), self.order(outputs[1]))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Initialise as if the network explained half of each value's variance."""
        moments = moments.dequantised(levels)
        logits = cb.inverse_mean(moments.mean)
        order = 2 * cb.variance(logits) / moments.variance
        order = order.clip(2.0, MAX_ORDER / 2)  # away from the flat ends of the sigmoid
        return [self.output_for(logits), self.output_for_order(np.log(order))]


@dataclass(frozen=True)
class Beta(Family):
    """The outputs are the logarithms of the two shapes."""

    name = "beta"

    def shapes(self, outputs: Array) -> Array:
        return namespace(outputs).exp(bounded(outputs, -_MAX_LOG_SHAPE, _MAX_LOG_SHAPE))

    def outputs_for(self, shapes: np.ndarray) -> np.ndarray:
        return np.log(shapes)

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        return beta.Beta(*self.shapes(outputs))

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Initialise by the method of moments, kept away from a spike and from a steep U."""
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
    takes_boundaries = has_masses = True

    def log_scales(self, levels: int) -> tuple[float, float]:
        """Return the range of the log scale."""
        least, most = LOG_SCALES
        if self.least_log_scale is not None:
            return self.least_log_scale, most
        return least - math.log(max(levels - 1, 255) / 255), most

    def scale(self, output: Array, levels: int) -> Array:
        return namespace(output).exp(bounded(output, *self.log_scales(levels)))

    def distribution(self, outputs: Array, levels: int, cb_type: CBType) -> UnitDistribution:
        loc, log_scale = outputs
        scale = self.scale(log_scale, levels)
        if levels:
            return logistic.Logistic.on_levels(loc, scale, levels)
        return logistic.Logistic(loc, scale)

    def start(self, moments: Moments, levels: int) -> list[np.ndarray]:
        """Where most values are 0, the location starts far enough below 0 to give that mass."""
        scale = 0.55 * np.sqrt(moments.variance) + 0.05  # √3/π, and room for a first error
        loc = np.where(moments.zeros > 0.5, -scale * logit(moments.zeros), moments.mean)
        return [loc, np.log(scale)]


FAMILIES = {family.name: family for family in (CB(), Cobin(), Beta(), Logistic())}


# A head's options


@dataclass(frozen=True)
class Design:
    """Each component is binned, the results are mixed, and the mixture is inflated at 0 and 1."""

    family: Family
    components: int = 1
    levels: int = 0
    """The number of the data's levels, or 0 if it has none."""
    cells: str = "equal"
    ends: bool = False
    coupled: bool = False
    """True if a pixel's channels share a component, and depend on the earlier ones."""

    @classmethod
    def of(
        cls, family: str, components: int, levels: int | None, cells: str, ends: bool, coupled: bool
    ) -> Self:
        """Make the design from a `Head`'s arguments."""
        if family not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}.")
        return cls(FAMILIES[family], components, levels or 0, cells, ends, coupled)

    def __post_init__(self) -> None:
        if not _is_whole(self.components, 1, MAX_COMPONENTS):
            raise ValueError(
                f"components must be a whole number from 1 to {MAX_COMPONENTS}, "
                f"not {self.components!r}."
            )
        if not _is_whole(self.levels, 0, MAX_LEVELS) or self.levels == 1:
            raise ValueError(
                f"levels must be None, or a whole number from 2 to {MAX_LEVELS:,} such as 256 for "
                f"8 bits, not {self.levels!r}."
            )
        if self.cells not in ("equal", "learned"):
            raise ValueError(f"cells must be 'equal' or 'learned', not {self.cells!r}.")
        if self.cells == "learned" and not self.levels:
            raise ValueError("Learned bins need levels: give their number, such as levels=256.")
        if not isinstance(self.ends, bool | np.bool_):
            raise ValueError(f"ends must be True or False, not {self.ends!r}.")
        is_discretised = isinstance(self.family, Logistic) and self.levels and not self.ends
        if self.coupled and not is_discretised:
            raise ValueError("coupled=True needs the logistic family with levels, and no ends.")

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords that make a `Head` with this design."""
        levels = self.levels or None
        return {
            "components": self.components,
            "levels": levels,
            "cells": self.cells,
            "ends": self.ends,
            **({"coupled": True} if self.coupled else {}),
        }

    @property
    def options(self) -> str:
        """The options as a user would write them."""
        keywords = (f"{name}={value!r}" for name, value in self.keywords.items())
        return ", ".join([repr(self.family.name), *keywords])

    @property
    def _size(self) -> int:
        """The outputs of one component. A coupled one has a coefficient after its family's."""
        return self.family.size + self.coupled

    @property
    def outputs(self) -> int:
        """The outputs for one value: the components', their weights, and the odds of 0 and 1."""
        weights = self.components if self.components > 1 else 0
        return self.components * self._size + weights + (2 if self.ends else 0)

    @property
    def has_masses(self) -> bool:
        return bool(self.levels or self.ends or self.family.has_masses)

    @property
    def takes_boundaries(self) -> bool:
        return self.has_masses or self.family.takes_boundaries

    @property
    def top(self) -> int:
        """The distribution's value for data of 1."""
        return self.levels - 1 if self.levels else 1

    def initial_widths(self) -> np.ndarray | None:
        """Return the initial log widths of the learned bins, over `PACE`."""
        return np.zeros(self.levels) if self.cells == "learned" else None

    def distribution(
        self, outputs: Array, edges: Array | None, cb_type: CBType = cb.CB
    ) -> UnitDistribution:
        """Make the distribution of outputs along the first axis. On levels, of their index."""
        xp = namespace(outputs)
        count = self.components
        size = self._size
        own = outputs if self.outputs == size else outputs[: count * size]
        if count > 1:
            own = xp.reshape(own, (size, count, *own.shape[1:]))
        distribution = self.family.distribution(own, self.levels, cb_type)
        if self.levels:
            distribution = Binned(distribution, self.levels, edges)
        if count > 1:
            weights = outputs[count * size :][:count]
            distribution = Mixture(distribution, log_softmax(weights))
        if self.ends:
            distribution = Inflated(distribution, Inflation.of_odds(outputs[-2], outputs[-1]))
        return distribution

    def coupled_distribution(self, outputs: Array, edges: Array | None, axis: int) -> Coupled:
        """Like `distribution`, for a coupled design whose channels lie along `axis`."""
        assert isinstance(self.family, Logistic)
        if outputs.shape[axis] != CHANNELS:
            raise ValueError(f"coupled=True needs 3 channels, not {outputs.shape[axis]}.")
        xp = namespace(outputs)
        by_kind = xp.reshape(outputs, (-1, self.components, *outputs.shape[1:]))
        loc, log_scale, coefficients, *weights = by_kind
        log_weights = log_softmax(weights[0]) if weights else xp.zeros_like(loc)
        scale = self.family.scale(log_scale, self.levels)
        return Coupled(loc, scale, coefficients, log_weights, self.levels, edges, axis)

    def unchecked(self, x: Array) -> Array:
        """Return the values that `distribution` takes for data x."""
        return level_index(x, self.levels, None) if self.levels else x

    def checked(self, x: Array, precision: float) -> Array:
        """Like `unchecked`, but raise with the remedy unless x lies in the support."""
        if self.levels:
            message = (
                "Give the head the data's number of levels, or levels=None for resized or other "
                f"continuous data. With levels={self.levels} it must lie on k/{self.top}"
            )
            return checked_index(x, self.levels, precision, _OUT_OF_RANGE, message)
        if not self.takes_boundaries and is_in_open_interval(x):
            return x
        x = checked_targets(x, _OUT_OF_RANGE, precision)
        if not self.takes_boundaries:
            message = (
                "Give the head ends=True, or the data's levels. Without them, the "
                f"{self.family.name} family takes only values strictly between 0 and 1"
            )
            check((x > 0) & (x < 1), message, x)
        return x

    def in_support(self, x: Array, precision: float) -> Array:
        """Return a mask of the values that `checked` would accept."""
        slack = range_slack(precision) if self.takes_boundaries else 0.0
        in_range = (x > -slack) & (x < 1 + slack)
        return in_range & ~is_off_levels(x, self.levels, precision) if self.levels else in_range

    def start(self, moments: Moments) -> np.ndarray:
        """Return initial outputs that suit the data, of shape (outputs, channels)."""
        odds = []
        levels = self.levels
        if self.ends:
            inside = 1 - moments.zeros - moments.ones
            odds = [np.log(moments.zeros / inside), np.log(moments.ones / inside)]
            moments = moments.without(moments.zeros, moments.ones)
            # What is left lies well inside, so spreading it over bins would change little.
            levels = 0
        count = self.components
        if count == 1:
            starts = self.family.start(moments, levels)
        else:
            starts = self.family.mixture_start(moments, levels, count)
        if self.coupled:
            place = count * self.family.size
            starts[place:place] = [np.resize(_FIRST_COEFFICIENTS, len(moments.mean))] * count
        return np.stack([*starts, *odds])


def edges_of(log_widths: Array) -> Array:
    """Turn the stored widths into the bins' edges, from 0 to 1 along the last axis."""
    xp = namespace(log_widths)
    log_widths = PACE * log_widths
    widths = xp.exp(log_widths - stop_gradient(xp.max(log_widths, axis=-1, keepdims=True)))
    widths = widths + _MIN_WIDTH * xp.sum(widths, axis=-1, keepdims=True)
    totals = xp.cumulative_sum(widths, axis=-1)
    # A compiler may turn the division into a product, which would miss 1.
    inner = totals[..., :-1] / totals[..., -1:]
    first = xp.zeros_like(totals[..., :1])
    return xp.concat([first, inner, first + 1], axis=-1)


def _is_whole(value: object, low: int, high: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high


def choose(tally: Tally, levels: int) -> Design:
    """Choose the design for data with these sums and levels, by the rule in docs/heads.md."""
    is_large = tally.count.sum() >= _MANY_VALUES
    cells = "learned" if is_large and 2 < levels <= MAX_FOUND_LEVELS else "equal"
    if levels and tally.boundary_fraction > PILE:
        return Design(FAMILIES["cb"], components=3, levels=levels, cells=cells)
    ends = not levels and tally.boundary_fraction > 0
    present = tally.count > 0
    means = tally.total[present] / tally.count[present]
    if not levels and np.median(np.minimum(means, 1 - means)) < _NEAR_A_BOUNDARY:
        return Design(FAMILIES["beta"], ends=ends)
    components = 2 if is_large else 1
    return Design(FAMILIES["logistic"], components, levels, cells, ends)


def design_for(x: Array, dim: int, levels: int | None) -> Design:
    """Choose the design for some data, and first find its levels unless they are given."""
    if levels is None:
        levels = find_levels(blocks(x, dim), precision_of(x))
    lenient = Design(FAMILIES["cb"], levels=levels)  # a CB takes all of [0, 1]
    tally = _tally(lenient, x, dim)
    design = choose(tally, levels)
    is_discretised = isinstance(design.family, Logistic) and levels
    # A pixel of a colour image must be missing as a whole, if at all.
    is_colour = np.ndim(x) == 4 and len(tally.count) == CHANNELS and not np.ptp(tally.count)
    if is_discretised and is_colour and channels_change_together(next(blocks(x, dim))):
        return replace(design, cells="equal", coupled=True)
    return design


def start_for(design: Design, x: Array, dim: int) -> np.ndarray:
    """Return the bias along `dim` with which an output of 0 fits the data."""
    return design.start(_tally(design, x, dim).moments).ravel()


def _tally(design: Design, x: Array, dim: int) -> Tally:
    """Sum the data, and raise if this design could not take it."""

    def checked(block: np.ndarray) -> Tally:
        design.checked(block[~np.isnan(block)], precision_of(x))
        return Tally.of(block.clip(0, 1))

    tally = functools.reduce(operator.add, map(checked, blocks(x, dim)))
    if not tally.count.any():
        raise ValueError("The data has no value that is present: all of it is NaN.")
    return tally


def check_stored_widths(design: Design, widths: Array, name: str) -> None:
    """Check the learned bins that a parameter store has under a head's name."""
    if widths.shape[-1] != design.levels:
        raise ValueError(
            f"The parameter '{name}.widths' has {widths.shape[-1]} bins, and this head has "
            f"{design.levels} levels. Give each head a `name` of its own."
        )


# A head's distribution


def decode(
    design: Design, output: Array, start: Array, widths: Array | None, dim: int
) -> tuple[Design, Array, Array | None, int]:
    """Add the start to a network's output, and return the arguments of `Decoded`.

    A head that has not been started has a single 0 as its `start`.
    """
    shape = tuple(output.shape)
    (output,) = floats(output)
    xp = namespace(output)
    axis = axis_of(dim, shape, "The network's output")
    outputs = design.outputs
    if start.ndim and shape[axis] != start.shape[0]:
        _refuse_output(
            shape,
            f"{start.shape[0]} numbers along dim={dim}, which is {outputs} for each of the "
            f"{start.shape[0] // outputs} channels that the head was started from",
        )
    if shape[axis] % outputs:
        _refuse_output(shape, f"{outputs} numbers for each channel along dim={dim}")
    if start.ndim:
        output, start = floats(output, start)
        output = output + xp.reshape(start, (-1, *[1] * (len(shape) - axis - 1)))
    if widths is not None:
        output, widths = floats(output, widths)
    channels = shape[axis] // outputs
    output = xp.reshape(output, (*shape[:axis], outputs, channels, *shape[axis + 1 :]))
    return design, move_axis(output, axis, -1), widths, axis - len(shape)


def _refuse_output(shape: Shape, need: str) -> None:
    raise ValueError(
        f"The network's output has the shape {shape}, but needs {need}. Give the last layer "
        "head.outputs × channels outputs, or give the head the `dim` of the channels."
    )


class Observed(NamedTuple):
    """Data for a head's `log_prob`, with a harmless placeholder for each masked value."""

    x: Array
    precision: float
    """The machine epsilon of the data's original dtype."""
    mask: Array | None
    is_valid: Array | None
    """Traced values cannot raise an error, so this marks the valid ones."""
    correction: Array | None
    """The change in log density from rounding NumPy's float64 data to float32."""

    def finish(self, log_prob: Array) -> Array:
        """Turn the log probabilities of `x` into those of the data."""
        xp = namespace(log_prob)
        if self.correction is not None:
            log_prob = log_prob + self.correction
        if self.is_valid is not None:
            log_prob = xp.where(self.is_valid, log_prob, xp.nan)
        return log_prob if self.mask is None else xp.where(self.mask, log_prob, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Decoded:
    """One distribution on [0, 1] for each value. It keeps two arrays, which plates can map over."""

    design: Design
    output: Array
    """The network's output with the head's start, of shape (…, outputs)."""
    widths: Array | None
    """The learned bins' weights."""
    channel_axis: int
    """The axis of the channels, counted from the end of the batch shape."""
    cb_type: CBType = cb.CB

    @property
    def batch_shape(self) -> Shape:
        return tuple(self.output.shape[:-1])

    def distribution(self, ndim: int = 0) -> UnitDistribution:
        """Return the design's distribution, for values with at most `ndim` axes."""
        # A mixture's components lead, so the output needs at least as many batch axes as a value.
        output = self.output[(None,) * max(0, ndim + 1 - self.output.ndim)]
        # Strided outputs, as those of channels that come last, are several times slower.
        outputs = contiguous(move_axis(output, -1, 0))
        edges = None if self.widths is None else edges_of(self.widths)
        if self.design.coupled:
            return self.design.coupled_distribution(outputs, edges, self.channel_axis)
        return self.design.distribution(outputs, edges, self.cb_type)

    def log_prob(self, value: Array, mask: Array | None = None) -> Array:
        """Compute each value's log density, or its log probability on a level or a point mass.

        Args:
            value: floats in [0, 1], which broadcast with the batch.
            mask: True where a value is present. The others get 0, and may be NaN.

        Raises:
            ValueError: if a shape does not fit, or a value lies outside the support. Under a
                compiler or a transform, where values cannot be read, such a value gets NaN.
        """
        observed = self.observed(value, mask, self.batch_shape)
        with fold_constants(self.output, observed.x):
            x = self.design.checked(observed.x, observed.precision)
        return with_batch(observed.finish(self.distribution(x.ndim).log_prob(x)), self.batch_shape)

    def observed(self, value: Array, mask: Array | None, batch_shape: Shape) -> Observed:
        """Convert the arguments of `log_prob`, and check their shapes."""
        value, mask = without_labels(value), without_labels(mask)
        if isinstance(value, np.ndarray) and np.ma.isMaskedArray(value):
            hidden = floats_like(np.ma.getmaskarray(value), self.output) != 0
            mask = ~hidden if mask is None else ~hidden & (floats_like(mask, self.output) != 0)
            value = value.data
        with fold_constants(self.output, value, mask):
            precision = precision_of(value)
            x = floats_like(value, self.output)
            self.check_shape(tuple(x.shape), batch_shape, "Data")
            xp = namespace(x)
            correction = self._rounding_correction(value, x)
            if correction is not None:
                is_inside = floats_like((value > 0) & (value < 1), x) != 0
                x = xp.where(is_inside, into_open_interval(x), x)
            filler = 0.0 if self.design.levels else 0.5
            if mask is not None:
                mask = floats_like(mask, x) != 0
                self.check_shape(tuple(mask.shape), batch_shape, "A mask")
                x = xp.where(mask, x, filler)
            is_valid = self.design.in_support(x, precision) if is_traced(x) else None
            if mask is not None and self.design.coupled:
                is_whole = self._check_whole_pixels(with_batch(mask, self.batch_shape))
                is_valid = None if is_valid is None else is_valid & is_whole
            if is_valid is not None:
                x = xp.where(is_valid, clip_rounding(x, 0.0, 1.0), filler)
        return Observed(x, precision, mask, is_valid, correction)

    def _check_whole_pixels(self, mask: Array) -> Array:
        """Raise if only some channels of a pixel are present. Return where that is not so."""
        xp = namespace(mask)
        present = xp.sum(indices(mask, mask), axis=self.channel_axis, keepdims=True)
        message = "Make a Head with coupled=False, or let the mask keep 0 or 3 channels of a pixel"
        is_whole = present % CHANNELS == 0
        check(is_whole, message, present)
        return is_whole

    def _rounding_correction(self, value: Array, x: Array) -> Array | None:
        """Return the change in a single beta's log density from rounding float64 to float32.

        Near 1 they have digits that float32 lacks, and the density is a power of those.
        """
        design = self.design
        is_narrowed = isinstance(value, np.ndarray) and value.dtype == float and not is_double(x)
        is_one_density = design.components == 1 and not design.levels
        if not (is_narrowed and is_one_density and isinstance(design.family, Beta)):
            return None
        inside = np.where((value > 0) & (value < 1), value, 0.5)
        exact, rounded = (
            beta.Beta.prepare(one.astype(float))
            for one in (inside, into_open_interval(inside.astype(np.float32)))
        )
        a, b = design.family.shapes(move_axis(self.output[..., :2], -1, 0))
        of_value, of_rest = (like(loss, x) for loss in np.subtract(exact, rounded))
        return (a - 1) * of_value + (b - 1) * of_rest

    def check_shape(self, shape: Shape, batch_shape: Shape, name: str) -> None:
        batch = tuple(batch_shape)
        axis = self.channel_axis
        pairs = zip(reversed(shape), reversed(batch), strict=False)
        if not all(found == own or found == 1 or own == 1 for found, own in pairs):
            raise ValueError(
                f"{name} of shape {shape} does not fit the head's distribution of shape {batch}. "
                f"The network must give {self.design.outputs} outputs for each channel along the "
                "head's `dim`, and the data must have its channels on the same axis."
            )
        if shape == batch or len(batch) < -axis or batch[axis] != 1:
            return
        # With one channel these would broadcast, and pair values with the distributions of others.
        others = batch[: len(batch) + axis] + batch[len(batch) + axis + 1 :]
        misplaced = [(*others[:place], 1, *others[place:]) for place in range(len(batch))]
        if shape in (others, *misplaced) and broadcast_shapes(shape, batch) != batch:
            raise ValueError(
                f"{name} of shape {shape} lacks the axis of channels where the head's distribution "
                f"of shape {batch} has it. Put it there, as with x.reshape{batch}."
            )

    @property
    def mean(self) -> Array:
        """The mean in the data's units. On levels it is a sum over them, except for the CB."""
        mean = clip_rounding(self.distribution().mean / self.design.top, 0.0, 1.0)
        return with_batch(mean, self.batch_shape)

    @property
    def variance(self) -> Array:
        """The variance in the data's units."""
        return with_batch(self.distribution().variance / self.design.top**2, self.batch_shape)

    def cdf(self, value: Array) -> Array:
        """Compute P(X ≤ value), for any number. One that misses a level by rounding is on it."""
        value = without_labels(value)
        with fold_constants(self.output, value):
            x = floats_like(value, self.output)
            self.check_shape(tuple(x.shape), self.batch_shape, "Data")
            if self.design.levels:
                x = x * self.design.top + level_slack(self.design.levels, precision_of(value))
            inside = x.clip(0, self.design.top)
        below = self.distribution(x.ndim).cdf(inside)
        return with_batch(namespace(x).where(x < 0, 0.0, below), self.batch_shape)

    def icdf(self, value: Array) -> Array:
        """Find the least x with P(X ≤ x) ≥ value. With levels, it is one of them."""
        value = without_labels(value)
        with fold_constants(self.output, value):
            u = floats_like(value, self.output)
            self.check_shape(tuple(u.shape), self.batch_shape, "The probability")
            check_unit(u, "The probability")
        return self._in_data_units(self.distribution(u.ndim).icdf(u))

    def draw(self, noise: Noise, shape: Shape) -> Array:
        """Draw values of a shape that ends in the batch's."""
        xp = namespace(self.output)
        output = xp.broadcast_to(stop_gradient(self.output), (*shape, self.design.outputs))
        widths = None if self.widths is None else stop_gradient(self.widths)
        x = replace(self, output=output, widths=widths).distribution().draw(noise)
        if not self.design.takes_boundaries:  # a draw that rounded to 0 or 1 would have no density
            x = into_open_interval(x)
        return self._in_data_units(x)

    def _in_data_units(self, x: Array) -> Array:
        """Turn the levels' indices into their values. An output that has diverged gives NaN."""
        xp = namespace(x)
        has_diverged = xp.any(xp.isnan(self.output), axis=-1) | xp.isnan(x)
        if self.design.levels:
            # A table has the digits of k/top, which a compiler's product with 1/top would miss.
            every = like(np.arange(self.design.levels) / self.design.top, x)
            x = every[indices(xp.where(has_diverged, 0.0, x), x)]
        return xp.where(has_diverged, xp.nan, x)

    def __repr__(self) -> str:
        return f"Decoded({self.design.options}, batch_shape={self.batch_shape})"
