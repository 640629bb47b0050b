"""The distributions that a mixture's components can have.

Each is an exponential family: log p(row | component) is a sum of products of the row's features
with the component's coefficients. So the E-step is a few matrix products, and its sufficient
statistics add up over blocks of rows.

A new one is a subclass of `Family`, a line of `FAMILIES` and of `choices.MIXTURE_FAMILIES`, and
its lines in `pyro.py` and `numpyro.py`.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from cb_ppl import core
from cb_ppl.core import beta, cb, cobin, wrappers
from cb_ppl.core.arrays import Array, into_open_interval, namespace
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.beta import Logs
from cb_ppl.core.cobin import MAX_ORDER, Orders
from cb_ppl.core.noise import NumPyNoise
from cb_ppl.core.numerics import clamp, logsumexp, sigmoid, softplus

from ..support.messages import in_columns, listing, warn_of_fit
from .beta_mle import MAX_LOGIT, MAX_PRECISION, beta_mle
from .rows import Rows
from .survey import ColumnCounts, Survey

Parameters = dict[str, Array]
"""Each has the shape (components, columns), or (columns,) if the components share it."""
Summary = Any
"""The result of a family's `summarise`, added up over all blocks. Only that family reads it."""
Generator = np.random.Generator | np.random.RandomState

_ORDERS = np.unique(np.geomspace(1, MAX_ORDER, 130).round())
"""Cobin's orders that EM tries: all up to 20, and then steps of 5%, which no data tells apart."""
_BETA_PSEUDO_COUNT = 1e-4
"""EM adds this many observations, with the whole column's mean logs, to each beta component. One
that holds a single value would otherwise have an infinite precision."""
_LOG_PRECISION_PRIOR = 3.0, 3.0
"""A normal's mean and sd, as in the regression. Two sds span precisions from 0.05 to 8,000."""
_INFLATION = ("zero_logits", "one_logits")
_INFLATION_SMOOTHING = 3e-4
"""EM adds this proportion of all rows to each inflated component, as 0s, as 1s and as values
inside. Every parameter is then finite with no cap, and a rare stray value cannot decide a row's
component. It was tuned on MNIST's training images."""
_SMOOTHING_IF_ABSENT = 1e-13
"""The same for a kind of value that the column lacks. It only keeps log probabilities finite."""
_INFLATION_PRIOR_SD = 5.0
"""For the log odds of a 0 or a 1. Two sds reach a probability of 1 in 20,000."""


class Statistics(NamedTuple):
    """Sums weighted by the responsibilities. Each has the shape (components, …)."""

    rows: np.ndarray
    counts: np.ndarray
    """The number of each column's values that are not missing."""
    features: np.ndarray
    """The sum of each feature of each column."""


class Family:
    """A distribution, with its EM statistics and the priors of its parameters."""

    names: tuple[str, ...] = ("logits",)
    latent: tuple[str, ...] = names
    """The parameters that SVI and NUTS draw. Any others stay at EM's values."""
    needs_float64 = False
    """True if the products grow large and cancel."""

    def distribution(self, parameters: Parameters) -> UnitDistribution:
        """Return the distribution of each column in each component."""
        raise NotImplementedError

    def features(self, x: Array) -> list[Array]:
        """Return the functions of x that the log density is linear in."""
        return [x]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """Return a coefficient for each feature, and the constant that each observed value adds."""
        raise NotImplementedError

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        """Return each value's log base measure, which all components share, or None for 0."""
        return None

    def log_prob(self, x: Array, weights: Array, parameters: Parameters) -> Array:
        """Return each row's log density in any array library, summed over assignments and NaN."""
        xp = namespace(x)
        x, present = fill_missing(x)
        coefficients, constant = self.coefficients(parameters)
        pairs = zip(self.features(x), coefficients, strict=True)
        products = (_row_products(present * feature, each) for feature, each in pairs)
        total = logsumexp(_row_products(present, constant) + sum(products) + xp.log(weights))
        base = self.log_base(x, parameters)
        return total if base is None else total + xp.sum(present * base, axis=-1)

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw a row from each of these components."""
        return self.distribution(select_components(parameters, labels)).draw(NumPyNoise(rng))

    # For EM

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Summary:
        """Return the sums over a block that no iteration changes."""
        return 0.0

    def maximise(self, statistics: Statistics, summary: Summary, survey: Survey) -> Parameters:
        """Take the M-step."""
        raise NotImplementedError

    def extra_objective(self, parameters: Parameters, summary: Summary, survey: Survey) -> float:
        """Return what EM maximises beside the products: the sum of `log_base`, or a log prior."""
        return 0.0

    def warm_start(self, parameters: Parameters) -> Parameters:
        """Return the nearest parameters from which EM can continue."""
        return parameters

    def count_parameters(self, components: int, columns: ColumnCounts) -> int:
        """Count them for AIC and BIC: none for a constant column, and at most one per value."""
        values = np.ceil(columns.counts.sum(axis=0))
        shared = len(self.names) - len(self.latent)
        needed = np.minimum(components * len(self.latent) + shared, values)
        return int(needed[columns.varies].sum())

    # For SVI and NUTS

    def prior(self, name: str, of_logits: Any, dist: ModuleType, like: Array) -> Any:
        """Return a latent parameter's prior. `dist` is the back end's module of distributions."""
        return of_logits

    def information(self, parameters: Parameters) -> Parameters:
        """Return one row's Fisher information about each latent parameter, given its component."""
        raise NotImplementedError

    def standard_errors(self, weights: Array, parameters: Parameters, rows: Array) -> Parameters:
        """Return those that known assignments would leave. They scale the guide and the chains."""
        counts = 1 + rows * weights[:, None]  # the 1 keeps an empty component's errors finite
        return {name: (counts * x) ** -0.5 for name, x in self.information(parameters).items()}

    def fixed(self, parameters: Parameters, survey: Survey) -> Parameters:
        """Return masks of the entries that a limit sets, and that stay at EM's values."""
        return {"logits": np.abs(parameters["logits"]) >= survey.max_logit}

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """Return the squared Hellinger distances between two fits' components, for each column."""
        raise NotImplementedError

    # Errors and warnings

    def check_values(self, data: Rows, columns: np.ndarray) -> None:
        """Raise if some value has no finite features. It runs before each fit and prediction."""

    def check_summary(self, summary: Summary, columns: np.ndarray) -> None:
        """Raise if the data cannot be fitted."""

    def check_parameters(self, parameters: Parameters) -> None:
        """Raise if the parameters from a file are invalid."""

    def warn_of_limits(self, parameters: Parameters, columns: np.ndarray) -> None:
        """Warn if a fitted parameter has reached the family's limit."""


class CB(Family):
    """EM adds the proportion `smoothing` of all rows to each component, at the columns' means."""

    inverse_mean = staticmethod(core.inverse_mean)

    def __init__(self, smoothing: float = 0.0) -> None:
        self.smoothing = smoothing

    def distribution(self, parameters: Parameters) -> UnitDistribution:
        return cb.CB(parameters["logits"])

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        logits = parameters["logits"]
        return [logits], cb.CB(logits).log_prob(namespace(logits).zeros_like(logits))

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Summary:
        """Return each column's sum and count, if smoothing needs them."""
        if not self.smoothing:
            return 0.0
        x, present = fill_missing(x)
        return weights @ (present * x), weights @ present

    def maximise(self, statistics: Statistics, summary: Summary, survey: Survey) -> Parameters:
        """The objective is concave in each logit, so the capped optimum is the clipped one."""
        sums, counts = statistics.features[:, 0], statistics.counts
        if pseudo_count := self.smoothing * survey.rows:
            sums, counts = sums + pseudo_count * _means(*summary), counts + pseudo_count
        logits = self.inverse_mean(_means(sums, counts))
        return {"logits": logits.clip(-survey.max_logit, survey.max_logit)}

    def extra_objective(self, parameters: Parameters, summary: Summary, survey: Survey) -> float:
        """Return the log likelihood of the pseudo-observations."""
        if not self.smoothing:
            return 0.0
        log_probs = self.distribution(parameters).log_prob(_means(*summary))
        return self.smoothing * survey.rows * float(log_probs.sum())

    def information(self, parameters: Parameters) -> Parameters:
        return {"logits": cb.CB(parameters["logits"]).variance}

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        first, second = one["logits"][:, None], other["logits"]
        logits = np.array(np.broadcast_arrays(first, second, (first + second) / 2))
        at_first, at_second, between = cb.CB(logits).log_prob(0.5)
        return -np.expm1((at_first + at_second) / 2 - between)


class Bernoulli(CB):
    """The paper's comparison: an objective without the CB's normaliser, so its λ is the mean."""

    inverse_mean: Any = staticmethod(logit)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        return [parameters["logits"]], -softplus(parameters["logits"])


class Cobin(CB):
    """For clusters with a peak inside (0, 1). The components share each column's order."""

    names = ("logits", "orders")

    def distribution(self, parameters: Parameters) -> cobin.Cobin:
        # The orders are known to be integers, which a traced array would hide.
        known = Orders(Orders.of(parameters["orders"]).tabulated, are_integers=True)
        return cobin.Cobin(parameters["logits"], parameters["orders"], known)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        (logits,), constant = super().coefficients(parameters)
        return [parameters["orders"] * logits], parameters["orders"] * constant

    def log_base(self, x: Array, parameters: Parameters) -> Array:
        return self.distribution(parameters).log_base(x)

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the sum of `log_base` for each column and order."""
        sums = np.zeros((x.shape[1], len(_ORDERS)))
        flat = self.distribution({"logits": np.zeros(()), "orders": _ORDERS})
        for total, column in zip(sums, x.T, strict=True):
            counted = ~np.isnan(column) & (weights > 0)
            values, codes = np.unique(column[counted].astype(float), return_inverse=True)
            counts = np.bincount(codes, weights[counted], len(values))
            total += (counts[:, None] * flat.log_base(values[:, None])).sum(axis=0)
        return sums

    def maximise(self, statistics: Statistics, summary: Summary, survey: Survey) -> Parameters:
        """The best logits are the CB's, whatever the order is."""
        parameters = super().maximise(statistics, summary, survey)
        (logits,), constant = super().coefficients(parameters)
        of_cb = (logits * statistics.features[:, 0] + constant * statistics.counts).sum(axis=0)
        by_order = summary + np.outer(of_cb, _ORDERS)
        return parameters | {"orders": _ORDERS[by_order.argmax(axis=1)]}

    def extra_objective(self, parameters: Parameters, summary: Summary, survey: Survey) -> float:
        chosen = _ORDERS.searchsorted(parameters["orders"])
        return float(summary[np.arange(len(summary)), chosen].sum())

    def warm_start(self, parameters: Parameters) -> Parameters:
        """EM knows its objective only at the orders that it tries."""
        distances = np.abs(parameters["orders"][..., None] - _ORDERS)
        return parameters | {"orders": _ORDERS[distances.argmin(axis=-1)]}

    def information(self, parameters: Parameters) -> Parameters:
        return {"logits": parameters["orders"] * super().information(parameters)["logits"]}

    def check_summary(self, summary: np.ndarray, columns: np.ndarray) -> None:
        _refuse_boundaries("cobin", columns[np.isinf(summary[:, -1])])

    def check_parameters(self, parameters: Parameters) -> None:
        orders = parameters["orders"]
        if len(wrong := orders[~np.isin(orders, range(1, MAX_ORDER + 1))]):
            raise ValueError(
                f"The orders must be whole numbers from 1 to {MAX_ORDER}, not {listing(wrong, 5)}."
            )

    def warn_of_limits(self, parameters: Parameters, columns: np.ndarray) -> None:
        if (at_limit := parameters["orders"] == MAX_ORDER).any():
            warn_of_fit(
                f"The order is at its limit of {MAX_ORDER}{in_columns(at_limit, columns)}: the "
                "clusters are tighter than cobin can be, so BIC may choose too few or too many."
            )


class Beta(Family):
    """`logits` is the logit of the mean, and `log_precisions` is log(a + b)."""

    names = latent = ("logits", "log_precisions")
    needs_float64 = True

    def distribution(self, parameters: Parameters) -> beta.Beta:
        logits = clamp(parameters["logits"], -MAX_LOGIT, MAX_LOGIT)
        precision = namespace(logits).exp(parameters["log_precisions"])
        return beta.Beta(precision * sigmoid(logits), precision * sigmoid(-logits))

    def features(self, x: Array) -> list[Array]:
        return list(beta.Beta.prepare(x))

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        betas = self.distribution(parameters)
        return [betas.a - 1, betas.b - 1], -betas.log_normalizer

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        """Small shapes give draws that round to 0 or 1, where the density is not finite."""
        return into_open_interval(super().draw(parameters, labels, rng))

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each column's count, and its sums of log x and of log(1 − x)."""
        x, present = fill_missing(x.astype(float))
        return weights @ present, *(weights @ (present * log) for log in self.features(x))

    def maximise(self, statistics: Statistics, summary: Summary, survey: Survey) -> Parameters:
        """A component that is too narrow for the data's resolution is widened about its mean."""
        pseudo_count = self._pseudo_count(survey)
        sums = statistics.features + pseudo_count * np.array(_mean_logs(*summary))
        logs = _mean_logs(statistics.counts + pseudo_count, *sums.swapaxes(0, 1))
        logits, log_precisions = beta_mle(logs, survey.max_logit)
        limit = self._max_log_precisions(logits, survey)
        return {"logits": logits, "log_precisions": np.minimum(log_precisions, limit)}

    def extra_objective(self, parameters: Parameters, summary: Summary, survey: Survey) -> float:
        """Return the log likelihood of the pseudo-observations."""
        log_probs = self.distribution(parameters).log_prob(_mean_logs(*summary))
        return self._pseudo_count(survey) * float(log_probs.sum())

    def prior(self, name: str, of_logits: Any, dist: ModuleType, like: Array) -> Any:
        mean, sd = _LOG_PRECISION_PRIOR
        return of_logits if name == "logits" else dist.Normal(0 * like + mean, sd)

    def information(self, parameters: Parameters) -> Parameters:
        def excess(x: Array) -> Array:
            """Return x²·ψ′(x) − x within 4%, which is enough for a scale, in any array library."""
            return (x + 1) / (2 * x + 1)

        betas = self.distribution(parameters)
        a, b = betas.a, betas.b
        return {
            "logits": (b / (a + b)) ** 2 * (a + excess(a)) + betas.mean**2 * (b + excess(b)),
            "log_precisions": excess(a) + excess(b) - excess(a + b),
        }

    def fixed(self, parameters: Parameters, survey: Survey) -> Parameters:
        limit = self._max_log_precisions(parameters["logits"], survey)
        # A constant column gets a wide beta, whose most likely mean is not that constant.
        columns = survey.columns
        is_constant = (columns.smallest == columns.largest) & (columns.inside > 1)
        return {
            "logits": super().fixed(parameters, survey)["logits"] | is_constant,
            "log_precisions": np.isclose(parameters["log_precisions"], limit),
        }

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        first, second = self.distribution(one), self.distribution(other)
        between = beta.Beta((first.a[:, None] + second.a) / 2, (first.b[:, None] + second.b) / 2)
        apart = (first.log_normalizer[:, None] + second.log_normalizer) / 2
        return -np.expm1(between.log_normalizer - apart)

    def check_values(self, data: Rows, columns: np.ndarray) -> None:
        _refuse_boundaries("the beta", columns[data.total(_count_boundaries) > 0])

    def warn_of_limits(self, parameters: Parameters, columns: np.ndarray) -> None:
        at_limit = np.isclose(parameters["log_precisions"], math.log(MAX_PRECISION)).any(axis=0)
        if at_limit.any():
            warn_of_fit(
                f"The precision is at its limit of {MAX_PRECISION:g}{in_columns(at_limit, columns)}"
                ", so scores depend on it, and means very near 0 or 1 are off. Rescale the values."
            )

    @staticmethod
    def _pseudo_count(survey: Survey) -> float:
        """Scale it with sample weights that are proportions, or it would outweigh the data."""
        return _BETA_PSEUDO_COUNT * (survey.rows / survey.effective_rows)

    @staticmethod
    def _max_log_precisions(logits: np.ndarray, survey: Survey) -> np.ndarray:
        """Return those at which the sd is half a step of the data, or the CB's sd if that is less.

        So a constant column, which shows no step, has the CB's spread and favours neither family.
        """
        mean, complement = sigmoid(logits), sigmoid(-logits)
        of_cb = core.variance(core.inverse_mean(mean, complement))
        variance = np.minimum(survey.resolution(mean) ** 2 / 4, of_cb)
        return np.log(mean * complement / variance.clip(min=np.finfo(float).tiny) - 1)


class Inflated(Family):
    """Zero and one inflation of another family, which sees a 0 or a 1 as a missing value."""

    def __init__(self, inner: Family) -> None:
        self.inner = inner
        self.names = (*inner.names, *_INFLATION)
        self.latent = (*inner.latent, *_INFLATION)
        self.needs_float64 = inner.needs_float64

    def distribution(self, parameters: Parameters) -> wrappers.Inflated:
        inflation = wrappers.Inflation.of_odds(*(parameters[name] for name in _INFLATION))
        return wrappers.Inflated(self.inner.distribution(parameters), inflation)

    def features(self, x: Array) -> list[Array]:
        x, zero, inside, one = _split_boundaries(x)
        return [*(inside * feature for feature in self.inner.features(x)), zero, one]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        zero, inside, one = self.distribution(parameters).inflation
        coefficients, constant = self.inner.coefficients(parameters)
        constant = inside + constant
        return [*coefficients, zero - constant, one - constant], constant

    def log_base(self, x: Array, parameters: Parameters) -> Array | None:
        x, _, inside, _ = _split_boundaries(x)
        base = self.inner.log_base(x, parameters)
        return None if base is None else inside * base

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Generator) -> np.ndarray:
        inside = self.inner.draw(parameters, labels, rng)
        chosen = self.distribution(select_components(parameters, labels))
        return chosen.inflate(inside, rng.random(inside.shape))

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Summary:
        return self.inner.summarise(np.where((x == 0) | (x == 1), np.nan, x), weights)

    def maximise(self, statistics: Statistics, summary: Summary, survey: Survey) -> Parameters:
        rows, counts, features = statistics
        zeros, ones = features[:, -2], features[:, -1]
        inside = (counts - zeros - ones).clip(min=0)
        inner = self.inner.maximise(Statistics(rows, inside, features[:, :-2]), summary, survey)
        more_zeros, more_inside, more_ones = self._pseudo_counts(survey)
        # Where no value is inside, the difference above is only rounding.
        inside = inside * (survey.columns.inside > 0) + more_inside
        return inner | {
            "zero_logits": np.log((zeros + more_zeros) / inside),
            "one_logits": np.log((ones + more_ones) / inside),
        }

    def extra_objective(self, parameters: Parameters, summary: Summary, survey: Survey) -> float:
        log_probs = np.array(self.distribution(parameters).inflation)
        own = float((self._pseudo_counts(survey)[:, None] * log_probs).sum())
        return own + self.inner.extra_objective(parameters, summary, survey)

    def warm_start(self, parameters: Parameters) -> Parameters:
        """New inflation starts equal in all components, so that it decides no assignment."""
        equal = dict.fromkeys(_INFLATION, np.zeros_like(parameters["logits"]))
        return equal | self.inner.warm_start(parameters)

    def count_parameters(self, components: int, columns: ColumnCounts) -> int:
        """A kind of value needs a probability in no more components than it has observations."""
        needed = np.minimum(components, np.ceil(columns.counts))
        own = needed.sum() - needed.max(axis=0).sum()  # the probabilities add up to 1
        return int(own) + self.inner.count_parameters(components, columns.without_boundaries())

    def prior(self, name: str, of_logits: Any, dist: ModuleType, like: Array) -> Any:
        if name in _INFLATION:
            return dist.Normal(0 * like, _INFLATION_PRIOR_SD)
        return self.inner.prior(name, of_logits, dist, like)

    def information(self, parameters: Parameters) -> Parameters:
        zero, inside, one = self.distribution(parameters).inflation.probabilities()
        # The floors stand for the priors, where a column has almost no such values.
        inner = self.inner.information(parameters)
        return {name: (inside + 1e-4) * value for name, value in inner.items()} | {
            "zero_logits": zero * (1 - zero) + 1e-3,
            "one_logits": one * (1 - one) + 1e-3,
        }

    def fixed(self, parameters: Parameters, survey: Survey) -> Parameters:
        no_zero, no_inside, no_one = survey.columns.counts == 0
        inner = self.inner.fixed(parameters, survey)
        return {name: mask | no_inside for name, mask in inner.items()} | {
            "zero_logits": no_zero | no_inside & no_one,
            "one_logits": no_one | no_inside,
        }

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        roots = [np.exp(np.array(self.distribution(fit).inflation) / 2) for fit in (one, other)]
        at_zero, inside, at_one = roots[0][:, :, None] * roots[1][:, None]
        return 1 - at_zero - at_one - inside * (1 - self.inner.distances(one, other))

    def warn_of_limits(self, parameters: Parameters, columns: np.ndarray) -> None:
        self.inner.warn_of_limits(parameters, columns)

    @staticmethod
    def _pseudo_counts(survey: Survey) -> np.ndarray:
        """Return those of each column's 0s, values inside and 1s."""
        is_present = survey.columns.counts > 0
        return survey.rows * np.where(is_present, _INFLATION_SMOOTHING, _SMOOTHING_IF_ABSENT)


FAMILIES: dict[str, Family] = {
    "cb": CB(),
    "cb-inflated": Inflated(CB(smoothing=_INFLATION_SMOOTHING)),
    "cobin": Cobin(),
    "beta": Beta(),
    "beta-inflated": Inflated(Beta()),
}


def fill_missing(x: Array) -> tuple[Array, Array]:
    """Return the data with 1/2 for NaN, and an array with 1 where a value is present."""
    xp = namespace(x)
    missing = xp.isnan(x)
    return xp.where(missing, 0.5, x), xp.astype(~missing, x.dtype)


def select_components(parameters: Parameters, labels: np.ndarray) -> Parameters:
    """Return the parameters of these components, in this order. Shared ones stay as they are."""
    return {name: value[labels] if value.ndim > 1 else value for name, value in parameters.items()}


def _row_products(rows: Array, components: Array) -> Array:
    """Multiply each row with each component's coefficients, which may have batch axes."""
    if components.ndim == 2:
        return rows @ components.T
    return namespace(rows).einsum("...d,...kd->...k", rows, components)


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A column with no value gets a uniform's mean."""
    means = np.divide(sums, counts, out=np.full_like(sums, 0.5), where=counts > 0)
    return means.clip(0, 1)  # a ratio of sums can round past 1


def _mean_logs(counts: np.ndarray, *sums: np.ndarray) -> Logs:
    """Return the means of log x and log(1 − x). A column with no value gets a uniform's, −1."""
    return Logs(*(np.divide(x, counts, out=np.full_like(x, -1), where=counts > 0) for x in sums))


def _split_boundaries(x: Array) -> tuple[Array, Array, Array, Array]:
    """Return x with 1/2 in place of 0 and 1, and the indicators of 0, of the inside and of 1."""
    xp = namespace(x)
    zero, one = x == 0, x == 1
    indicators = (xp.astype(kind, x.dtype) for kind in (zero, ~(zero | one), one))
    return xp.where(zero | one, 0.5, x), *indicators


def _count_boundaries(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    return ((x == 0) | (x == 1)).sum(axis=0)


def _refuse_boundaries(family: str, columns: np.ndarray) -> None:
    if len(columns):
        raise ValueError(
            f"The columns {listing(columns, 5)} hold exact 0s or 1s, where {family} has no "
            'density. Use likelihood="beta-inflated".'
        )
