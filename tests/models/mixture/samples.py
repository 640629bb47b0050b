"""Simulated data for the mixtures, with densities that use none of their code."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, logsumexp

from cb_models.mixture import CBMixture
from cb_ppl import core

quiet = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


CB_WEIGHTS = np.array([0.55, 0.3, 0.15])


def cb_mixture(seed, rows=500, with_labels=False):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 5, (3, 10))
    labels = rng.choice(3, rows, p=CB_WEIGHTS)
    return core.icdf(logits[labels], rng.random((rows, 10))), labels if with_labels else logits


def cb_log_density(x, weights, logits):
    return logsumexp(
        np.nansum(core.log_prob(logits, x[:, None]), axis=-1) + np.log(weights), axis=1
    )


def recovery_errors(mixture, logits):
    """The largest error of any mean and of any weight, once components are matched."""
    errors = cdist(core.mean(logits), mixture.means_, "chebyshev")
    order = linear_sum_assignment(errors)[1]
    return errors[range(3), order].max(), abs(mixture.weights_[order] - CB_WEIGHTS).max()


def recovered(mixture, seed, x=None):
    """Whether the fit is within two standard errors of the one that knows the assignments."""
    whole, labels = cb_mixture(seed, 500 if x is None else len(x), with_labels=True)
    known = pd.DataFrame(whole if x is None else x).groupby(labels)
    order = linear_sum_assignment(cdist(known.mean(), mixture.means_))[1]
    proportions = known.size() / len(labels)
    near = abs(mixture.weights_[order] - proportions) < 2 * np.sqrt(
        proportions * (1 - proportions) / len(labels)
    )
    return near.all() and (abs(mixture.means_[order] - known.mean()) < 2 * known.sem()).all(
        axis=None
    )


def tight(seed=0, rows=300):
    """Two clusters at 0.3 and 0.7, with an sd of 0.03."""
    means = np.where(np.arange(rows)[:, None] < 0.6 * rows, [0.3, 0.7, 0.3], [0.7, 0.3, 0.7])
    return np.random.default_rng(seed).normal(means, 0.03)


def piled(seed=0, rows=400):
    """Two clusters that differ only in which boundary their values pile at."""
    rng, boundary = np.random.default_rng(seed), (np.arange(rows) >= 0.6 * rows)[:, None]
    return np.where(rng.random((rows, 6)) < 0.6, boundary, core.icdf(2.0, rng.random((rows, 6))))


OTHERS = {"cobin": tight, "cb-inflated": piled}


def with_missing(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.nan, x)


beta_mixture = partial(CBMixture, likelihood="beta", n_init=1, random_state=0)


BETA_WEIGHTS = np.array([0.6, 0.4])


MEANS = np.array([[0.2, 1e-4, 0.5, 0.9], [0.7, 3e-4, 0.5, 0.4]])


PRECISIONS = np.array([[30, 1e4, 0.8, 50], [20, 1e4, 40, 1e4]])


BETA_TRUTH = {"logits": logit(MEANS), "log_precisions": np.log(PRECISIONS)}


def beta_rows(rows=400, missing=0.05):
    rng = np.random.default_rng(0)
    labels = (np.arange(rows) >= BETA_WEIGHTS[0] * rows).astype(int)
    x = rng.beta((MEANS * PRECISIONS)[labels], ((1 - MEANS) * PRECISIONS)[labels])
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def shapes(logits, log_precisions):
    return np.exp(log_precisions) * expit(logits), np.exp(log_precisions) * expit(-logits)


def beta_log_density(x, weights, parameters):
    log_probs = stats.beta.logpdf(x[:, None], *shapes(**parameters))
    return logsumexp(np.nansum(log_probs, axis=-1), b=weights, axis=1)


default = partial(CBMixture, n_init=2, random_state=0, progress=False)


LABELS = np.repeat([0, 1], [180, 120])


def narrow(zeros=0.0):
    """Five columns with means of 0.3 or 0.5 and an sd of 0.05, and this proportion of zeros."""
    rng = np.random.default_rng(0)
    x = rng.normal(np.array([0.3, 0.5])[LABELS, None], 0.05, (300, 5))
    return np.where(rng.random(x.shape) < zeros, 0, x)


def overlapping(seed=0):
    rng = np.random.default_rng(seed)
    logits = np.array([[-3.0, -2, 1], [1, 2, -2]])[(rng.random(400) >= 0.65).astype(int)]
    return core.icdf(logits, rng.random(logits.shape))


def with_boundaries():
    x = narrow(zeros=0.05)
    x[180::4, 1] = 1
    x[::17, 2] = np.nan
    return x


NEAR_HALF = np.array([[0.45], [0.5], [0.55]])


def exact_log_density(x, order):
    """The log density of a mean of uniform numbers, by Irwin and Hall's sum in fractions."""
    total = order * Fraction(x)
    terms = (
        (-1) ** j * math.comb(order, j) * (total - j) ** (order - 1)
        for j in range(math.floor(total) + 1)
    )
    return math.log(order * sum(terms) / math.factorial(order - 1))


def cb_rows(count, columns=12):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3, columns))[rng.integers(3, size=count)]
    return core.icdf(logits, rng.random(logits.shape))


def fit_three(x, weights=None, **options):
    return CBMixture(3, n_init=1, random_state=0, **options).fit(x, sample_weight=weights)
