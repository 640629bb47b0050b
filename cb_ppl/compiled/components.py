"""The components of a head, over a tile of values: from a network's outputs to their scores."""

from typing import NamedTuple

import numpy as np

from . import cb, logistic
from .building import inline, loop
from .elementary import ONE, ZERO, clip, exp, f32
from .options import Grid, Reading
from .targets import Cells


class Scores(NamedTuple):
    """Each array has a row for each component, and a column for each value of a tile.

    A component's probability or density is factor·exp(exponent). The others hold the derivatives
    of its logarithm: in its first and second outputs, and in the edges of the value's cell.
    """

    exponent: np.ndarray
    factor: np.ndarray
    for_first: np.ndarray
    for_second: np.ndarray
    for_low: np.ndarray
    for_high: np.ndarray


@inline
def _link(output: f32, reading: Reading) -> tuple[f32, f32]:
    """Give the CB's logit and its derivative. With a bend of 0 this is the identity."""
    curved = clip(output, -f32(reading.bend), f32(reading.bend))
    growth = exp(curved)
    shrinking = ONE / growth
    slope = growth + shrinking if reading.bend else ONE
    logit = growth - shrinking + slope * (output - curved)
    capped = clip(logit, f32(reading.low), f32(reading.high))
    return capped, slope if capped == logit else ZERO


@loop
def score_cb(
    output: np.ndarray, reading: Reading, grid: Grid, cells: Cells, out: Scores, k: int
) -> None:
    """Score the tile under a CB, into row k of `out`."""
    logits = out.for_second  # which a CB has no other use for
    for i in range(len(output)):
        logits[k, i], out.for_first[k, i] = _link(output[i], reading)
    if not grid.levels:
        for i in range(len(output)):
            score = cb.density(logits[k, i], cells.below[i])
            out.exponent[k, i], out.factor[k, i] = score.exponent, score.factor
            out.for_first[k, i] *= score.slope
        return
    for i in range(len(output)):
        logit = logits[k, i]
        score, for_width = cb.cell(logit, cells.below[i], cells.width[i], cells.above[i])
        out.exponent[k, i], out.factor[k, i] = score.exponent, score.factor
        out.for_first[k, i] *= score.slope
        # The edge that is nearer to the peak also moves the cell's decay.
        out.for_low[k, i] = min(logit, ZERO) - for_width
        out.for_high[k, i] = max(logit, ZERO) + for_width


@loop
def score_logistic(
    loc: np.ndarray,
    log_scale: np.ndarray,
    reading: Reading,
    grid: Grid,
    cells: Cells,
    out: Scores,
    k: int,
) -> None:
    """Score the tile under a logistic, into row k of `out`."""
    # From the data's units to the cells', in whose middles the levels lie.
    step = 1 / grid.levels if grid.levels else 0.0
    shift = f32(step / 2)
    shrinking = f32(1 - step)
    stretching = f32(1 / (1 - step))
    rates = out.factor  # each is used up before its place is needed
    for i in range(len(loc)):
        held = clip(log_scale[i], f32(reading.low), f32(reading.high))
        rates[k, i] = exp(-held) * stretching
        fading = ONE / (ONE + abs(log_scale[i] - held))  # as in `bounded`
        out.for_second[k, i] = fading * fading
    for i in range(len(loc)):
        centre = loc[i] * shrinking + shift
        score = logistic.cell(centre, rates[k, i], cells.below[i], cells.width[i], cells.above[i])
        out.exponent[k, i], rates[k, i] = score.exponent, score.factor
        out.for_first[k, i] = score.for_loc * shrinking
        out.for_second[k, i] *= score.for_log_scale
        out.for_low[k, i], out.for_high[k, i] = score.for_low, score.for_high
