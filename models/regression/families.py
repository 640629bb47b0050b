"""The families of the response's distribution, and the links from a predictor to their mean."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from cb_ppl import core
from cb_ppl.core import beta, cb, cobin, micobin
from cb_ppl.core.arrays import Array, indices, like, namespace, stop_gradient, take_rows
from cb_ppl.core.base import Bin, UnitDistribution
from cb_ppl.core.cobin import MAX_ORDER
from cb_ppl.core.micobin import ByOrder
from cb_ppl.core.numerics import clamp, logit, polynomial, reflect, sigmoid, softplus

from ..support.messages import warn_of_fit
from .priors import Priors, Site, Values

Prepared = Any
"""Responses or bins, in the form that a family's distribution takes."""

_LOSSES = {1: lambda t: softplus(-t), 2: lambda t: np.exp(-t) - t}
"""The loss of a 1 at the predictor t, for each power. The second is Wedderburn's (1974)."""

_REACH = 11
"""A bin's quadrature nodes reach to e^−11 from 0 and 1, enough for means down to 0.0003."""

_AT_LIMIT = 0.05
"""A fit gets a warning if more than this probability lies near or beyond the largest order."""

_INTERPOLATED = 4
"""A cubic through this many integer orders has the curvature that Laplace's method needs."""
_INTEGER_TOLERANCE = 1e-9
"""An order this close to an integer differs from it only by rounding."""
_NEARLY_LARGEST = 0.95
"""An order above this fraction of the largest counts as near it."""

_MAX_PREDICTOR = 40.0
"""A sampler's first wild steps must not turn a mean into exactly 0."""
_CURVED = 4.0
"""Beyond this predictor |η| is over 55, and the CB's mean is 1/|η| from 0 or 1, to all digits."""
_PIECES, _TERMS = 64, 9
"""Below `_CURVED`, η is a piecewise polynomial with this many pieces and terms."""


@dataclass(frozen=True)
class Family:
    """A distribution on [0, 1], with a link for its mean and perhaps a prior for its dispersion.

    `predictor` has the shape (…, rows). `dispersion` broadcasts with it, and is unconstrained: a
    logarithm or a logit. Both may be NumPy, torch or JAX arrays.
    """

    link: str
    max_order: int

    name: ClassVar[str]
    has_boundary_density: ClassVar[bool] = False
    """Whether exact 0s and 1s have a density."""

    def dispersion_site(self, priors: Priors) -> Site | None:
        """Make the site of a dispersion that all rows share, if the family has one."""
        return None

    def distribution(self, predictor: Array, dispersion: Array) -> UnitDistribution:
        """Return the distribution of each response."""
        raise NotImplementedError

    def mean(self, predictor: Array) -> Array:
        """Apply the inverse link, which is cheaper than building the distribution."""
        return inverse_link(self.link, predictor)

    def prepare(self, y: np.ndarray) -> Prepared:
        """Precompute what `log_prob` needs of the responses, once for each fit."""
        return y

    def prepare_bins(self, low: np.ndarray, high: np.ndarray) -> Prepared:
        """Precompute what `log_bins` needs of the bins, once for each fit."""
        return Bin.between(low, high)

    def log_prob(self, predictor: Array, dispersion: Array, data: Prepared) -> Array:
        return self.distribution(predictor, dispersion).log_prob(data)

    def log_bins(self, predictor: Array, dispersion: Array, data: Prepared) -> Array:
        return self.distribution(predictor, dispersion).log_bin(data)

    def warn_of_dispersion(self, dispersion: np.ndarray) -> None:
        """Warn if the dispersion's draws show that the family does not suit the data."""

    def report(self, values: Values) -> Values:
        """Turn the dispersion's draws into what users see."""
        return values


@dataclass(frozen=True)
class Fractional(Family):
    """A quasi-likelihood, for a variance proportional to μ(1 − μ) to a power.

    Its gradient is a multiple of y − μ, and so has mean 0 whatever the distribution is. It is no
    density: a fit takes its errors from a sandwich, and its new values from `Predictive`.
    """

    power: int = 1

    name = "fractional"

    def log_prob(self, predictor: np.ndarray, dispersion: np.ndarray, data: Prepared) -> np.ndarray:
        loss = _LOSSES[self.power]
        return -data * loss(predictor) - (1 - data) * loss(-predictor)


class Beta(Family):
    """The beta distribution, by its mean and its precision."""

    name = "beta"
    prepare = staticmethod(beta.Beta.prepare)  # type: ignore[assignment]
    prepare_bins = staticmethod(beta.Beta.prepare_bins)

    def dispersion_site(self, priors: Priors) -> Site:
        # Within two sds, the default prior spans precisions from 0.05 to 8,000.
        prior = priors.pair(priors.label("precision"), (3, 3))
        return Site.of("precision", "LogNormal", prior, start=2.0)

    def distribution(self, predictor: Array, dispersion: Array) -> beta.Beta:
        precision = namespace(predictor).exp(dispersion)
        mean, complement = mean_and_complement(self.link, predictor)
        return beta.Beta(precision * mean, precision * complement)


class CB(Family):
    """The continuous Bernoulli, whose mean fixes its spread."""

    name = "cb"
    has_boundary_density = True

    def logits(self, predictor: Array) -> Array:
        """Turn the predictor into the CB's logit η."""
        return _cb_logits(self.link, predictor)

    def distribution(self, predictor: Array, dispersion: Array) -> UnitDistribution:
        return cb.CB(self.logits(predictor))

    def warn_of_largest_order(self) -> None:
        warn_of_fit(
            f"The fit presses against the largest order, {self.max_order}: the data may be less "
            f"spread than this allows. Raise max_order (up to {MAX_ORDER}), or try the beta family."
        )


def _lagrange_weights(order: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Return the weights that interpolate between the integer orders `around`, at `order`."""
    weights = np.ones_like(around)
    for i, j in itertools.permutations(range(around.shape[-1]), 2):
        weights[..., i] *= (order - around[..., j]) / (i - j)
    return weights


class Cobin(CB):
    """The mean of k CB draws, with one order k for all rows.

    Samplers sum k out of the joint likelihood. Laplace's method needs a real parameter, so
    `log_prob` interpolates between the integer orders.
    """

    name = "cobin"
    has_boundary_density = False

    def dispersion_site(self, priors: Priors) -> Site:
        """Make the site of log k / log max_order. A flat prior on that is the default, 1/k."""
        return Site.of("order", "Beta", (1, 1))

    def order_prior(self, priors: Priors) -> np.ndarray:
        """Read the log prior probability of each integer order."""
        default = 1 / np.arange(1, self.max_order + 1)
        weights = np.asarray(priors.get(priors.label("order"), default), dtype=float)
        if weights.shape != default.shape or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(
                f"The prior of 'order' must be {self.max_order} weights of at least 0."
            )
        with np.errstate(divide="ignore"):
            return np.log(weights / weights.sum())

    def order(self, dispersion: np.ndarray) -> np.ndarray:
        """Turn the unconstrained value into a real order, from 1 to the largest."""
        return self.max_order ** sigmoid(dispersion)

    def report(self, values: Values) -> Values:
        return {"order": np.rint(self.max_order ** values["order"]).astype(int)}

    def site_value_of(self, order: np.ndarray) -> np.ndarray:
        """Turn an order into the value of its site."""
        largest = max(self.max_order, 2)  # a single order would give 0 / 0
        return np.log(order) / np.log(largest)

    def dispersion_of(self, order: np.ndarray) -> np.ndarray:
        """Return an order's unconstrained value, which is infinite at 1 and at the largest."""
        fraction = self.site_value_of(order)
        with np.errstate(divide="ignore"):
            return np.log(fraction) - np.log1p(-fraction)

    def distribution(self, predictor: Array, dispersion: Array) -> cobin.Cobin:
        """Return the distribution at the nearest integer order, which a fit reports."""
        return cobin.Cobin(self.logits(predictor), self.order(dispersion).round())

    @property
    def by_order(self) -> ByOrder:
        return ByOrder(self.max_order)

    def prepare_bins(self, low: np.ndarray, high: np.ndarray) -> Prepared:
        return self.by_order.prepare_bins(low, high, _REACH)

    def _orders_around(self, order: np.ndarray) -> np.ndarray:
        """List the integer orders to interpolate between. The last axis of `order` has length 1."""
        if np.allclose(order, order.round(), rtol=0, atol=_INTEGER_TOLERANCE):
            return order.round()
        count = min(_INTERPOLATED, self.max_order)
        first = (np.floor(order) - 1).clip(1, self.max_order + 1 - count)
        return first + np.arange(count)

    def log_prob(self, predictor: np.ndarray, dispersion: np.ndarray, data: Prepared) -> np.ndarray:
        order = self.order(dispersion)
        around = self._orders_around(order[..., None])
        log_base = self.by_order.log_base(data, around)
        log_probs = self.by_order.log_prob(self.logits(predictor), around, log_base, data)
        return (_lagrange_weights(order, around) * log_probs).sum(axis=-1)

    log_bins = log_prob

    def warn_of_dispersion(self, dispersion: np.ndarray) -> None:
        is_near_largest = self.order(dispersion) > _NEARLY_LARGEST * self.max_order
        if is_near_largest.mean() > _AT_LIMIT:
            self.warn_of_largest_order()


class Micobin(CB):
    """Cobin with an order drawn for each row. It is robust, and has a density at 0 and 1."""

    name = "micobin"

    def dispersion_site(self, priors: Priors) -> Site:
        shapes = priors.pair(priors.label("dispersion"), (1, 1), signed=False)
        return Site.of("dispersion", "Beta", shapes, start=-1.4)  # the logit of 0.2

    def distribution(self, predictor: Array, dispersion: Array) -> micobin.Micobin:
        return micobin.Micobin(self.logits(predictor), sigmoid(dispersion), self.max_order)

    def prepare(self, y: np.ndarray) -> micobin.Values:
        return micobin.Micobin.prepare(y, self.max_order)

    def prepare_bins(self, low: np.ndarray, high: np.ndarray) -> micobin.Bins:
        return micobin.Micobin.prepare_bins(low, high, self.max_order, _REACH)

    def warn_of_dispersion(self, dispersion: np.ndarray) -> None:
        distribution = self.distribution(
            np.zeros(()), dispersion
        )  # the orders do not depend on the predictor
        if distribution.truncated_mass.mean() > _AT_LIMIT:
            self.warn_of_largest_order()


FAMILIES: dict[str, type[Family]] = {
    "fractional": Fractional,
    "beta": Beta,
    "cb": CB,
    "cobin": Cobin,
    "micobin": Micobin,
}


# The links


def inverse_link(link: str, predictor: Array) -> Array:
    if link == "cobit":
        return core.mean(predictor)
    return 1 / (1 + _odds_against(predictor))


def mean_and_complement(link: str, predictor: Array) -> tuple[Array, Array]:
    """Compute the mean and 1 − mean, each with all its digits."""
    if link == "cobit":
        return core.mean(predictor), core.mean(-predictor)
    odds = _odds_against(predictor)
    mean = 1 / (1 + odds)
    return mean, odds * mean


def _odds_against(predictor: Array) -> Array:
    """Compute e^−predictor. The bound keeps it finite, without `sigmoid`'s costly branches."""
    return namespace(predictor).exp(-predictor.clip(-_MAX_PREDICTOR, _MAX_PREDICTOR))


@cache
def _ratios() -> np.ndarray:
    """Fit η / predictor by a polynomial on each short piece, since solving for η is slow."""
    points = np.polynomial.chebyshev.chebpts1(_TERMS)
    predictor = (np.arange(_PIECES) + (points[:, None] + 1) / 2) * _CURVED / _PIECES
    ratios = core.inverse_mean(sigmoid(predictor), sigmoid(-predictor)) / predictor
    return np.polynomial.polynomial.polyfit(points, ratios, _TERMS - 1).T.copy()


def _cb_logits(link: str, predictor: Array) -> Array:
    """Compute the logit η of the CB that has the mean which the predictor gives."""
    if link == "cobit":
        return predictor
    xp = namespace(predictor)
    positive, size = reflect(clamp(predictor, -_MAX_PREDICTOR, _MAX_PREDICTOR))
    curved = size < _CURVED
    position = xp.where(curved, size, 0.0) * (_PIECES / _CURVED)
    piece = stop_gradient(xp.floor(position))
    rows = take_rows(like(_ratios(), position), indices(piece, position))
    within_piece = 2 * (position - piece) - 1  # from −1 to 1
    ratio = polynomial([rows[..., i] for i in range(_TERMS)], within_piece)
    # Further out the CB is an exponential, whose rate is 1 / mean.
    size = xp.where(curved, size * ratio, 1 + xp.exp(size))
    return xp.where(positive, size, -size)


def linearise_link(link: str, at_mean: float) -> tuple[float, float]:
    """Return the predictor that gives a mean, and the derivative of the mean there."""
    if link == "logit":
        return float(logit(at_mean)), at_mean * (1 - at_mean)
    predictor = core.inverse_mean(at_mean)
    return float(predictor), float(core.variance(predictor))
