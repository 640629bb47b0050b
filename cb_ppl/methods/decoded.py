"""The methods of the distribution that a head gives."""

import numpy as np

from .. import laws
from ..core.arrays import (
    Array,
    broadcast_shapes,
    contiguous,
    indices,
    is_double,
    is_traced,
    like,
    move_axis,
    namespace,
    off_the_ends,
    stop_gradient,
)
from ..heads import Design
from ..heads.families import Beta
from ..laws import Law, Noise
from .base import Methods
from .checks import check, precision_of
from .losses import (
    checked_index,
    checked_targets,
    is_off_levels,
    level_index,
    lies_inside,
    range_slack,
)

_OUT_OF_RANGE = (
    "Divide 8-bit pixels by 255, and leave missing values out with log_prob(x, mask=present), or "
    "in a model with .mask(present). A head's data must lie in [0, 1]"
)


def scored_values(design: Design, x: Array, precision: float) -> Array:
    """Give the values that the design's law takes for data x, or raise with the remedy.

    `precision` is that of the type that the data came in.
    """
    if design.levels:
        message = (
            "Give the head the data's number of levels, or levels=None for resized or other "
            f"continuous data. With levels={design.levels} it must lie on k/{design.top}"
        )
        return checked_index(x, design.levels, precision, _OUT_OF_RANGE, message)
    if not design.scores_ends and lies_inside(x):
        return x
    x = checked_targets(x, _OUT_OF_RANGE, precision)
    if not design.scores_ends:
        message = (
            "Give the head ends=True, or the data's levels. Without them, the "
            f"{design.family.name} family scores only values strictly between 0 and 1"
        )
        check((x > 0) & (x < 1), message, x)
    return x


def _can_be_scored(design: Design, x: Array, precision: float) -> Array:
    """Tell where `scored_values` would find no fault, for values that Python cannot read."""
    slack = range_slack(precision) if design.scores_ends else 0.0
    valid = (x > -slack) & (x < 1 + slack)
    if design.levels:
        valid = valid & ~is_off_levels(x, design.levels, precision)
    return valid


def without_labels(values: Array) -> Array:
    """Turn a table or a column, such as pandas', into an array with NaN for NA. All else passes."""
    if not hasattr(values, "to_numpy"):
        return values
    array = values.to_numpy()
    return values.to_numpy(float, na_value=np.nan) if array.dtype == object else array


class DecodedMethods(Methods):
    """The methods of a head's distribution. It keeps two arrays, and builds its law when asked."""

    design: Design
    output: Array
    """The network's output with the head's start, of shape (…, outputs)."""
    widths: Array | None
    """The learned cells' weights."""
    channel_axis: int
    """The axis of the channels, counted from the end of the batch shape."""
    _vectors = ("output", "widths")

    @property
    def _unit(self) -> int:
        """The law's value where this distribution's is 1."""
        return self.design.top

    def _checks(self, value: Array) -> bool:
        """Tell whether these values are checked before they are scored."""
        return True

    def _law_of(self, output: Array) -> Law:
        # Strided outputs, as those of channels that come last, are several times slower.
        return self.design.law(contiguous(move_axis(output, -1, 0)), self.widths)

    def log_prob(self, value: Array, mask: Array | None = None) -> Array:
        """Give each value's log density, or its log probability on a level or an end with a mass.

        Args:
            value: floats in [0, 1], which broadcast with the batch.
            mask: True where a value is present. The others score 0, and may be NaN.

        Raises:
            ValueError: if a shape does not fit, or a value cannot be scored. Under a compiler or a
                transform, where values cannot be read, such a value scores NaN.
        """
        value = without_labels(value)
        mask = without_labels(mask)
        if isinstance(value, np.ndarray) and np.ma.isMaskedArray(value):
            hidden = self._as_type_of(np.ma.getmaskarray(value), self.output) != 0
            mask = ~hidden if mask is None else ~hidden & (self._as_type_of(mask, self.output) != 0)
            value = value.data
        with self._library.constants((value, mask)):
            precision = precision_of(value)
            x = self._in_unit_interval(self._as_type_of(value, self.output))
            self._check_shape(tuple(x.shape), "Data")
            xp = namespace(x)
            rounded_away = self._rounded_away(value, x)
            if rounded_away is not None:
                x = xp.where(
                    self._as_type_of((value > 0) & (value < 1), x) != 0, off_the_ends(x), x
                )
            filler = 0.0 if self.design.levels else 0.5  # a value that can always be scored
            if mask is not None:
                mask = self._as_type_of(mask, x) != 0
                self._check_shape(tuple(mask.shape), "A mask")
                x = xp.where(mask, x, filler)
            valid = _can_be_scored(self.design, x, precision) if is_traced(x) else None
            if valid is not None:
                in_range = x - stop_gradient(x - x.clip(0, 1))
                x = xp.where(valid, in_range, filler)

        score = self._score(x, precision)
        if rounded_away is not None:
            score = score + rounded_away
        if valid is not None:
            score = xp.where(valid, score, xp.nan)
        if mask is not None:
            score = xp.where(mask, score, 0.0)
        return self._at_least_batched(score)

    def _rounded_away(self, value: Array, x: Array) -> Array | None:
        """Return what a single beta's score loses where NumPy's doubles become the float32s x.

        Near 1 they have digits that float32 lacks, and the density is a power of those.
        """
        design = self.design
        is_narrowed = isinstance(value, np.ndarray) and value.dtype == float and not is_double(x)
        is_one_density = design.components == 1 and not design.levels
        if not (is_narrowed and is_one_density and isinstance(design.family, Beta)):
            return None
        inside = np.where((value > 0) & (value < 1), value, 0.5)
        exact, rounded = (
            laws.Beta.prepare(one.astype(float))
            for one in (inside, off_the_ends(inside.astype(np.float32)))
        )
        a, b = design.family.shapes(move_axis(self.output[..., :2], -1, 0))
        of_value, of_rest = (like(loss, x) for loss in np.subtract(exact, rounded))
        return (a - 1) * of_value + (b - 1) * of_rest

    def _score(self, x: Array, precision: float) -> Array:
        with self._library.constants(x):
            values = self._scored(x, precision)
        # A mixture's components lead, so the output needs at least as many batch axes as x has.
        extra_axes = max(0, x.ndim + 1 - self.output.ndim)
        return self._law_of(self.output[(None,) * extra_axes]).log_prob(values)

    def _in_unit_interval(self, x: Array) -> Array:
        """With `_unit`, this lets a subclass score the levels' numbers, as the VAE's site does."""
        return x

    def _scored(self, x: Array, precision: float) -> Array:
        if self._checks(x):
            return scored_values(self.design, x, precision)
        return level_index(x, self.design.levels, None) if self.design.levels else x

    def _check_shape(self, shape: tuple[int, ...], name: str) -> None:
        batch = tuple(self.batch_shape)
        axis = self.channel_axis
        pairs = zip(reversed(shape), reversed(batch), strict=False)
        if not all(found == own or found == 1 or own == 1 for found, own in pairs):
            raise ValueError(
                f"{name} of shape {shape} does not fit the head's law of shape {batch}. The "
                f"network must give {self.design.outputs} outputs for each channel along the "
                "head's `dim`, and the data must have its channels on the same axis."
            )
        if shape == batch or len(batch) < -axis or batch[axis] != 1:
            return
        # With one channel these would broadcast, and score values under the laws of others.
        others = batch[: len(batch) + axis] + batch[len(batch) + axis + 1 :]
        misplaced = [(*others[:place], 1, *others[place:]) for place in range(len(batch))]
        if shape in (others, *misplaced) and broadcast_shapes(shape, batch) != batch:
            raise ValueError(
                f"{name} of shape {shape} lacks the axis of channels where the head's law of shape "
                f"{batch} has it. Put it there, as with x.reshape{batch}."
            )

    @property
    def mean(self) -> Array:
        """The mean in the data's units. On levels it is a sum over them, except for the CB."""
        mean = self._law_of(self.output).mean / self._unit
        top = self.design.top / self._unit
        return self._batched(mean - stop_gradient(mean - mean.clip(0, top)))  # a sum may round past

    @property
    def variance(self) -> Array:
        """The variance in the data's units."""
        return self._batched(self._law_of(self.output).variance / self._unit**2)

    def _draw(self, noise: Noise, sample_shape: tuple[int, ...]) -> Array:
        xp = namespace(self.output)
        shape = (*sample_shape, *self.batch_shape, self.design.outputs)
        x = self._law_of(xp.broadcast_to(self.output, shape)).draw(noise)
        if not self.design.scores_ends:  # a draw that has rounded to an end could not be scored
            x = off_the_ends(x)
        if self._unit > 1:
            # A table has the digits of k/top, which a compiler's product with 1/top would miss.
            every = like(np.arange(self._unit + 1) / self._unit, x)
            x = every[indices(x.clip(0, self._unit), x)]
        has_diverged = xp.any(xp.isnan(self.output), axis=-1)
        return xp.where(has_diverged, xp.nan, x)

    def __repr__(self) -> str:
        return f"Decoded({self.design.options}, batch_shape={tuple(self.batch_shape)})"
