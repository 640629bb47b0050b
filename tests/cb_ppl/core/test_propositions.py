"""Propositions 1 to 5 of Loaiza-Ganem and Cunningham."""

import numpy as np
import pytest
from scipy import integrate, optimize, special

from cb_ppl import core
from cb_ppl.core import cbeta

PROBS = [0.001, 0.2, 0.499, 0.7, 0.999]


def expect(f, probs, high=1):
    def integrand(x):
        return f(x) * np.exp(core.log_prob(special.logit(probs), x))

    return pytest.approx(integrate.quad(integrand, 0, high, complex_func=True)[0], rel=1e-9)


@pytest.mark.parametrize("probs", PROBS)
def test_1_density_and_mean(probs):
    eta, twice_atanh = special.logit(probs), 2 * np.arctanh(1 - 2 * probs)
    constant = twice_atanh / (1 - 2 * probs)
    assert np.exp(core.log_normalizing_constant(eta)) == pytest.approx(constant)
    assert np.exp(core.log_prob(eta, 0.3)) == pytest.approx(
        constant * probs**0.3 * (1 - probs) ** 0.7
    )
    assert expect(lambda x: 1, probs) == 1
    assert core.mean(eta) == pytest.approx(probs / (2 * probs - 1) + 1 / twice_atanh)


@pytest.mark.parametrize("probs", PROBS)
def test_2_closed_forms(probs):
    eta = special.logit(probs)
    assert core.log_prob(eta, 0.3) == pytest.approx(0.3 * eta - core.log_partition(eta))
    assert core.variance(eta) == expect(lambda x: (x - core.mean(eta)) ** 2, probs)
    assert expect(lambda x: 1, probs, high=core.icdf(eta, 0.3)) == 0.3
    assert core.cdf(eta, 0.3) == expect(lambda x: 1, probs, high=0.3)
    assert core.entropy(eta) == expect(lambda x: -core.log_prob(eta, x), probs)
    assert core.mgf(eta, 2.0) == expect(lambda x: np.exp(2 * x), probs)
    assert core.characteristic_function(eta, 2.0) == expect(lambda x: np.exp(2j * x), probs)
    ratio = expect(lambda x: core.log_prob(eta, x) - core.log_prob(3.0, x), probs)
    assert core.kl_divergence(eta, 3.0) == ratio


def test_2_the_constant_is_convex():
    constant = np.exp(core.log_normalizing_constant(special.logit(np.linspace(0.001, 0.999, 999))))
    assert (np.diff(constant, 2) > 0).all()


def test_2_the_prior_is_conjugate():
    eta = np.linspace(-30, 30, 61)
    prior, posterior = (cbeta.tabulate(*np.array(p)) for p in ([2.0, 3, 1], [2.3, 3.7, 2]))
    ratio = cbeta.log_prob(prior, eta) + core.log_prob(eta, 0.3) - cbeta.log_prob(posterior, eta)
    assert np.ptp(ratio) < 1e-12


def test_3_the_limits_are_point_masses():
    steepness = np.array([1e1, 1e2, 1e3, 1e4, 1e5])
    for beyond in (core.log_survival(-steepness, 0.001), core.log_cdf(steepness, 0.999)):
        assert (np.diff(beyond) < 0).all()
        assert beyond[-1] < -99


def test_4_the_constant_is_at_least_two():
    eta = np.r_[-np.geomspace(1e-5, 1e6, 200), np.geomspace(1e-5, 1e6, 200)]
    assert (core.log_normalizing_constant(eta) > np.log(2)).all()
    assert core.log_normalizing_constant(0.0) == np.log(2)
    bernoulli = 0.3 * special.log_expit(eta) + 0.7 * special.log_expit(-eta)
    assert (core.log_prob(eta, 0.3) > bernoulli).all()


def test_5_maximum_likelihood_matches_the_mean(b64):
    x = np.random.default_rng(0).beta(5, 1, size=100)
    best = optimize.minimize_scalar(lambda eta: -core.log_prob(eta, x).sum()).x
    fit = b64.ours.ContinuousBernoulli.fit(b64.array(x))
    assert fit.logits.item() == pytest.approx(best, rel=1e-6)
    assert fit.mean.item() == pytest.approx(x.mean(), rel=1e-13)
