"""From a linear predictor to the mean, and to the CB's logit η."""

from functools import cache

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, indices, like, namespace, stop_gradient, take_rows
from cb_ppl.core.numerics import clamp, logit, polynomial, reflect, sigmoid

_FAR = 40.0
"""A sampler's first wild steps must not turn a mean into exactly 0."""
_CURVED = 4.0
"""Beyond this predictor, |η| is over 55, and the CB's mean is 1/|η| from its end to all digits."""
_PIECES, _TERMS = 64, 9
"""Up to there, η comes from so many polynomials of so many terms. More pieces need fewer terms."""


def mean(link: str, predictor: Array) -> Array:
    if link == "cobit":
        return core.mean(predictor)
    return 1 / (1 + _odds_against(predictor))


def mean_and_rest(link: str, predictor: Array) -> tuple[Array, Array]:
    """Compute the mean and 1 − mean, each with all its digits."""
    if link == "cobit":
        return core.mean(predictor), core.mean(-predictor)
    odds = _odds_against(predictor)
    share = 1 / (1 + odds)
    return share, odds * share


def _odds_against(predictor: Array) -> Array:
    """Compute e^−predictor. The bound keeps it finite, without `sigmoid`'s costly branches."""
    return namespace(predictor).exp(-predictor.clip(-_FAR, _FAR))


@cache
def _ratios() -> np.ndarray:
    """Fit η / predictor by a polynomial on each short piece, since solving for η is slow."""
    points = np.polynomial.chebyshev.chebpts1(_TERMS)
    predictor = (np.arange(_PIECES) + (points[:, None] + 1) / 2) * _CURVED / _PIECES
    ratios = core.inverse_mean(sigmoid(predictor), sigmoid(-predictor)) / predictor
    return np.polynomial.polynomial.polyfit(points, ratios, _TERMS - 1).T.copy()


def logits(link: str, predictor: Array) -> Array:
    """Compute the logit η of the CB that has the mean which the predictor gives."""
    if link == "cobit":
        return predictor
    xp = namespace(predictor)
    positive, size = reflect(clamp(predictor, -_FAR, _FAR))
    curved = size < _CURVED
    place = xp.where(curved, size, 0.0) * (_PIECES / _CURVED)
    piece = stop_gradient(xp.floor(place))
    rows = take_rows(like(_ratios(), place), indices(piece, place))
    within_piece = 2 * (place - piece) - 1  # from −1 to 1
    ratio = polynomial([rows[..., i] for i in range(_TERMS)], within_piece)
    # Further out the CB is an exponential, whose rate is 1 / mean.
    size = xp.where(curved, size * ratio, 1 + xp.exp(size))
    return xp.where(positive, size, -size)


def linearise(link: str, at_mean: float) -> tuple[float, float]:
    """Find the predictor that gives a mean, and the slope of the mean there."""
    if link == "logit":
        return float(logit(at_mean)), at_mean * (1 - at_mean)
    predictor = core.inverse_mean(at_mean)
    return float(predictor), float(core.variance(predictor))
