"""From a linear predictor to the mean, and to the CB's logit η."""

from cb_ppl import core
from cb_ppl.core.arrays import Array, clamp, frozen, namespace, stop_gradient
from cb_ppl.core.logits import logit, sigmoid

LINKS = ("logit", "cobit")


def mean(link: str, predictor: Array) -> Array:
    """Both links are symmetric: 1 − mean is the mean at −predictor, with all its digits."""
    # A sampler's first wild steps must not turn a mean into exactly 0.
    return sigmoid(clamp(predictor, -40.0, 40.0)) if link == "logit" else core.mean(predictor)


def logits(link: str, predictor: Array) -> Array:
    if link == "cobit":
        return predictor
    # The solver stays out of the gradient. The slope dη/dpredictor is attached by hand, which is
    # right to first order: all that NUTS and SVI ask for.
    solved, slope = frozen(_solve, predictor)
    return solved + slope * (predictor - stop_gradient(predictor))


def _solve(predictor: Array) -> Array:
    ones, zeros = mean("logit", predictor), mean("logit", -predictor)
    solved = core.inverse_mean(ones, zeros)
    return namespace(solved).stack([solved, ones * zeros / core.variance(solved)])


def linearise(link: str, at_mean: float) -> tuple[float, float]:
    """The predictor that gives a mean, and the slope of the mean there."""
    if link == "logit":
        return float(logit(at_mean)), at_mean * (1 - at_mean)
    predictor = core.inverse_mean(at_mean)
    return float(predictor), float(core.variance(predictor))
