"""The censored logistic's score of a value or a cell."""

from typing import NamedTuple

from .building import inline
from .elementary import ONE, ZERO, decay, decay_and_rise, f32


class Score(NamedTuple):
    """A density or probability, as factor·exp(exponent), with its logarithm's derivatives."""

    exponent: f32
    factor: f32
    for_loc: f32
    for_log_scale: f32
    for_low: f32
    for_high: f32


@inline
def _sigmoid(z: f32, counts: bool) -> tuple[f32, f32, f32]:
    """Give σ(z) as an exponent and a factor, and the slope of log σ(z).

    Unless it counts, it is 1.
    """
    small = decay(abs(z))
    factor = ONE / (ONE + small)
    slope = factor * (small if z > ZERO else ONE)
    exponent = min(z, ZERO) if counts else ZERO
    factor = factor if counts else ONE
    slope = slope if counts else ZERO
    return exponent, factor, slope


@inline
def cell(loc: f32, rate: f32, below: f32, width: f32, above: f32) -> Score:
    """Use σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a − b)), where an end's cell keeps only one factor.

    With no width, the last factor is the rate, which gives the density.
    """
    from_low = (loc - below) * rate
    to_high = (width - (loc - below)) * rate
    low_exponent, low_factor, low_slope = _sigmoid(from_low, below > ZERO)
    high_exponent, high_factor, high_slope = _sigmoid(to_high, above > ZERO)

    is_inner = (below > ZERO) & (above > ZERO)
    is_point = width == ZERO
    span = width * rate
    outside, inside = decay_and_rise(span)
    inner_narrowing = rate if is_point else inside
    narrowing = inner_narrowing if is_inner else ONE
    for_span = outside / narrowing if is_inner else ZERO
    for_log_rate = ONE if is_inner & is_point else span * for_span

    return Score(
        exponent=low_exponent + high_exponent,
        factor=low_factor * high_factor * narrowing,
        for_loc=rate * (low_slope - high_slope),
        for_log_scale=-(from_low * low_slope + to_high * high_slope + for_log_rate),
        for_low=-rate * (low_slope + for_span),
        for_high=rate * (high_slope + for_span),
    )
