"""The table of distributions. A new row gets the contract tests and every inference engine.

Each row depends on one number p. Its `exact` log density is written from the definition, in float64
NumPy and SciPy, and shares nothing with the library. With `has_masses`, p must move a mass.

`make test` runs few of a row's tests. For all, run `pytest tests/cb_ppl -k NAME --quick-compile`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

from cb_ppl.core.arrays import like, namespace
from cb_ppl.heads import FAMILIES, Design


class Measure(NamedTuple):
    """Points of a support, and the weights that turn a density at them into an integral."""

    points: np.ndarray
    weights: np.ndarray


def line(low, high, count=1001):
    points = np.linspace(low, high, count)
    return Measure(points, integrate.simpson(np.eye(count), x=points))


def counting(count):
    return Measure(np.arange(count), np.ones(count))


def with_ends(inside):
    """Masses at 0 and 1, beside a density that is 0 there."""
    return Measure(inside.points, np.r_[1, inside.weights[1:-1], 1])


def beside_ends(inside):
    """Masses at 0 and 1, beside a density that runs up to them."""
    return Measure(np.r_[0, inside.points, 1], np.r_[1, inside.weights, 1])


def triangle():
    """The first share takes Simpson's points, so that its distribution function can be read."""
    (first, outer), (nodes, inner) = line(0, 1, 401), np.polynomial.legendre.leggauss(10)
    first, second = np.broadcast_arrays(first[:, None], (1 - first[:, None]) * (nodes + 1) / 2)
    points = np.stack([first, second, (1 - first - second).clip(0)], axis=-1).reshape(-1, 3)
    return Measure(points, (outer[:, None] * (1 - first) * inner / 2).ravel())


UNIT, REAL, TRIANGLE = line(0, 1), line(-30, 30), triangle()


def cb(logit, x):
    return np.exp(logit * x) / special.exprel(logit)


def cobin(order, logit, x):
    if order % 1:
        lower, share = divmod(order, 1)
        return (1 - share) * cobin(lower, logit, x) + share * cobin(lower + 1, logit, x)
    k, distance = int(order), np.minimum(x, 1 - x)
    terms = (
        (-1) ** j * math.comb(k, j) * (k * distance - j).clip(0) ** (k - 1)
        for j in range(k // 2 + 1)
    )
    return k * sum(terms) / math.factorial(k - 1) * cb(logit, x) ** k


def micobin(dispersion, logit, x):
    weights = {k: k * (1 - dispersion) ** k for k in range(1, 13)}
    return sum(w * cobin(k, logit, x) for k, w in weights.items()) / sum(weights.values())


def cbeta_kernel(alpha, beta, nu, logit):
    constant = (1 + np.exp(logit)) / special.exprel(logit)
    return special.expit(logit) ** alpha * special.expit(-logit) ** beta * constant**nu


def logit_cbeta(alpha, beta, nu, logit):
    total = REAL.weights @ cbeta_kernel(alpha, beta, nu, REAL.points)
    return cbeta_kernel(alpha, beta, nu, logit) / total


def cbeta(alpha, beta, nu, x):
    x = x.clip(1e-15, 1 - 1e-15)
    return logit_cbeta(alpha, beta, nu, special.logit(x)) / (x * (1 - x))


def categorical(logits, x):
    return np.exp(x @ logits) / (TRIANGLE.weights @ np.exp(TRIANGLE.points @ logits))


def binned(density, edges, index):
    """Gauss's rule on panels that end at every knot of the orders up to 6."""
    edges = np.linspace(0, 1, edges + 1) if np.ndim(edges) == 0 else np.array(edges)
    cuts = np.union1d(edges, np.arange(61) / 60)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(cuts)[:, None] / 2
    masses = (half * weights * density(cuts[:-1, None] + half * (nodes + 1))).sum(axis=1)
    return np.add.reduceat(masses, cuts.searchsorted(edges[:-1]))[index.astype(int)]


def inflated(density, zero, one, x):
    odds = np.where(x == 0, np.exp(zero), np.where(x == 1, np.exp(one), density(x)))
    return odds / (1 + np.exp(zero) + np.exp(one))


class Case(NamedTuple):
    make: Callable
    """From a back end's harness and an array p to the distribution."""
    density: Callable
    """From a number p and an array of values to the density, or the probability."""
    parameters: list
    measure: Measure
    values: list
    """Four values of the support."""
    many: int = 20_000
    """So many values take the paths that serve large arrays."""
    has_masses: bool = False
    on_levels: bool = False
    """Whether its values are floats with nothing between them."""

    def exact(self, p, x):
        with np.errstate(divide="ignore"):
            return np.log(self.density(float(p), np.asarray(x, float)))


def our_cb(b, p):
    return b.ours.ContinuousBernoulli(logits=p)


def our_cobin(b, p):
    return b.ours.ContinuousBinomial(5, logits=p)


def our_micobin(b, dispersion, logits):
    return b.ours.MixedContinuousBinomial(dispersion, logits=logits, max_order=12)


def along(p, start, direction):
    """A vector for each p."""
    entries = [float(at) + float(slope) * p for at, slope in zip(start, direction, strict=True)]
    return namespace(p).stack(entries, axis=-1)


def our_mixture(b, p):
    choice = b.stock.Categorical(probs=along(p, [0.25, 0.75], [0, 0]))
    return b.stock.MixtureSameFamily(choice, our_cb(b, along(p, [-3, 1], [1, 2])))


def our_head(b, p, start, direction, family, widths=None, **options):
    """A head's distribution with the shape of p. Learned bins get these widths."""
    design = Design(FAMILIES[family], **options)
    log_widths = None if widths is None else like(np.log(widths) / 10, p)
    return b.Decoded(design, along(p, start, direction), log_widths, -1)


def sinh_cb(output, x):
    return cb(2 * np.sinh(output), x)


def censored(loc, scale, x):
    d = stats.logistic(loc, scale)
    return np.where(x == 0, d.cdf(0), np.where(x == 1, d.sf(1), d.pdf(x)))


def discretised(loc, scale, levels, x):
    edges = np.r_[-np.inf, (np.arange(levels - 1) + 0.5) / (levels - 1), np.inf]
    return np.diff(stats.logistic(loc, scale).cdf(edges))[np.rint(x * (levels - 1)).astype(int)]


def mixed(odds, first, second):
    return special.expit(odds) * first + special.expit(-odds) * second


LOGITS, BLOCKS = [-4, 0, 1.5], 200_000
INSIDE, ENDS = [0.03, 0.3, 0.62, 0.9], [0, 0.3, 0.62, 1]
SHARES = [[0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.0625, 0.0625, 0.875], [0.75, 0.1875, 0.0625]]
CASES = {
    "ContinuousBernoulli": Case(our_cb, cb, [-9, 0, 1.5], UNIT, INSIDE, BLOCKS),
    "probs": Case(
        lambda b, p: b.ours.ContinuousBernoulli(probs=p),
        lambda p, x: cb(special.logit(p), x),
        *([0.01, 0.5, 0.8], UNIT, INSIDE, BLOCKS),
    ),
    "rescaled": Case(
        lambda b, p: our_cb(b, p).rescaled(-2.0, 0.5),
        lambda p, x: cb(p, (x + 2) / 2.5) / 2.5,
        *(LOGITS, line(-2, 0.5), [-1.9, -1, 0, 0.4], BLOCKS),
    ),
    "CBeta": Case(
        lambda b, p: b.ours.CBeta(4.0, 5.0, p),
        lambda p, x: cbeta(4, 5, p, x),
        *([3, 0.5, 6], UNIT, INSIDE, 4000),
    ),
    "LogitCBeta": Case(
        lambda b, p: b.ours.LogitCBeta(9.0, p, 30.0),
        lambda p, x: logit_cbeta(9, p, 30, x),
        *([9, 5.5, 5], REAL, [-4, 0.5, 3, 7], 4000),
    ),
    "cobin": Case(our_cobin, lambda p, x: cobin(5, p, x), LOGITS, UNIT, INSIDE),
    "real order": Case(
        lambda b, p: b.ours.ContinuousBinomial(p, logits=-2.0),
        lambda p, x: cobin(p, -2, x),
        *([1.1, 1.3, 1.7], UNIT, INSIDE),
    ),
    "micobin": Case(
        lambda b, p: our_micobin(b, 0.3, p),
        lambda p, x: micobin(0.3, p, x),
        *([-4, 0, 2], UNIT, INSIDE),
    ),
    "dispersion": Case(
        lambda b, p: our_micobin(b, p, -1.0),
        lambda p, x: micobin(p, -1, x),
        *([0.2, 0.4, 0.6], UNIT, INSIDE),
    ),
    "categorical": Case(
        lambda b, p: b.ours.ContinuousCategorical(logits=along(p, [0, 0, 0], [1, 0, -0.5])),
        lambda p, x: categorical(p * np.array([1, 0, -0.5]), x),
        *(LOGITS, TRIANGLE, SHARES, 48_000),
    ),
    "binned CB": Case(
        lambda b, p: b.ours.Binned(our_cb(b, p), 17),
        lambda p, k: binned(lambda x: cb(p, x), 17, k),
        *([-40, 0, 1.5], counting(17), [0, 3, 9, 16], BLOCKS),
    ),
    "learned edges": Case(
        lambda b, p: b.ours.Binned(our_cb(b, p), along(p, [0, 0.3, 0.8, 1], [0, -0.05, 0, 0])),
        lambda p, k: binned(lambda x: cb(p, x), [0, 0.3 - 0.05 * p, 0.8, 1], k),
        *(LOGITS, counting(3), [0, 1, 2, 1], BLOCKS),
    ),
    "binned cobin": Case(
        lambda b, p: b.ours.Binned(our_cobin(b, p), [0, 0.25, 0.5, 1]),
        lambda p, k: binned(lambda x: cobin(5, p, x), [0, 0.25, 0.5, 1], k),
        *(LOGITS, counting(3), [0, 1, 2, 1], 4000),
    ),
    "binned micobin": Case(
        lambda b, p: b.ours.Binned(our_micobin(b, 0.3, p), 4),
        lambda p, k: binned(lambda x: micobin(0.3, p, x), 4, k),
        *(LOGITS, counting(4), [0, 1, 2, 3], 1000),
    ),
    "binned Beta": Case(
        lambda b, p: b.ours.Binned(b.stock.Beta(p, 0 * p + 1.5), 10),
        lambda p, k: np.diff(stats.beta(p, 1.5).cdf(np.arange(11) / 10))[k.astype(int)],
        *([0.5, 2, 3], counting(10), [0, 3, 6, 9]),
    ),
    "binned mixture": Case(
        lambda b, p: b.ours.Binned(our_mixture(b, p), 6),
        lambda p, k: binned(lambda x: 0.25 * cb(p - 3, x) + 0.75 * cb(2 * p + 1, x), 6, k),
        *(LOGITS, counting(6), [0, 1, 3, 5]),
    ),
    "inflated": Case(
        lambda b, p: b.ours.ZeroOneInflated(our_cobin(b, p), -1.0, p),
        lambda p, x: inflated(lambda y: cobin(5, p, y), -1, p, x),
        *(LOGITS, with_ends(UNIT), ENDS),
        has_masses=True,
    ),
    "inflated Beta": Case(
        lambda b, p: b.ours.ZeroOneInflated(b.stock.Beta(like(2, p), like(3, p)), p, -1.0),
        lambda p, x: inflated(stats.beta(2, 3).pdf, p, -1, x),
        *(LOGITS, with_ends(UNIT), ENDS),
        has_masses=True,
    ),
    "binned inflated": Case(
        lambda b, p: b.ours.Binned(b.ours.ZeroOneInflated(our_cb(b, p), p), 5),
        lambda p, k: (binned(lambda x: cb(p, x), 5, k) + np.exp(p) * (k == 0)) / (1 + np.exp(p)),
        *(LOGITS, counting(5), [0, 1, 3, 4], BLOCKS),
    ),
    "CB head": Case(
        lambda b, p: our_head(
            *(b, p, [-1, 1, 0, 0.5], [0.3, 0.5, 0.2, 0], "cb", [0.2, 0.5, 0.3]),
            **{"components": 2, "levels": 3, "cells": "learned"},
        ),
        lambda p, x: binned(
            lambda y: mixed(0.2 * p - 0.5, sinh_cb(0.3 * p - 1, y), sinh_cb(0.5 * p + 1, y)),
            *(np.cumsum([0, *np.array([0.2, 0.5, 0.3]) + 4e-7]) / (1 + 12e-7), 2 * x),
        ),
        *(LOGITS, Measure(np.arange(3) / 2, np.ones(3)), [0, 0.5, 1, 0.5]),
        has_masses=True,
        on_levels=True,
    ),
    "censored head": Case(
        lambda b, p: our_head(b, p, [0.4, -1.5], [0.1, 0.1], "logistic"),
        lambda p, x: censored(0.4 + p / 10, np.exp(p / 10 - 1.5), x),
        *(LOGITS, beside_ends(line(1e-7, 1 - 1e-7)), ENDS),
        has_masses=True,
    ),
    "logistic head": Case(
        lambda b, p: our_head(
            b, p, [0.4, -2, -1, -2], [0.1, 0.1, 0.5, 0], family="logistic", levels=9, ends=True
        ),
        lambda p, x: (
            (
                discretised(0.4 + p / 10, np.exp(p / 10 - 2), 9, x)
                + np.exp(p / 2 - 1) * (x == 0)
                + np.exp(-2) * (x == 1)
            )
            / (1 + np.exp(p / 2 - 1) + np.exp(-2))
        ),
        *(LOGITS, Measure(np.arange(9) / 8, np.ones(9)), [0, 0.25, 0.625, 1]),
        has_masses=True,
        on_levels=True,
    ),
}
