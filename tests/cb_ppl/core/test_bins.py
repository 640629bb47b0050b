"""Probabilities of bins, and the distributions that are built on them."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from cb_ppl import core

from ... import oracle
from ..core.test_accuracy import LOGITS

CELLS = [(0, 2**-8), (200 / 256, 201 / 256), (1 - 2**-8, 1), (0, 0.75), (2**-20, 1), (0, 1)]
CELLS += [(0.25, 0.25 + 2**-24), (2**-40, 2**-39), (1 - 2**-23, 1 - 2**-24)]


@cache
def cb_cells():
    logits = np.repeat(LOGITS[::3].astype(float), len(CELLS))
    low, high = np.tile(np.transpose(CELLS), len(LOGITS[::3]))
    exact = [oracle.cell(*point) for point in zip(logits, low, high, strict=True)]
    return logits, low, high, *np.transpose(exact)


@pytest.mark.accuracy
def test_the_cbs_bins_and_their_gradients_against_mpmath(b):
    logits, low, high, value, value_scale, slope, slope_scale = cb_cells()
    tolerance, tiny = 1e-12 if b.double else 1e-5, np.finfo(b.dtype).smallest_normal

    def f(eta):
        return b.ours.ContinuousBernoulli(logits=eta).log_interval(b.array(low), b.array(high))

    assert (abs(b.numpy(f(b.array(logits))) - value) <= tolerance * value_scale + tiny).all()
    assert (
        abs(b.numpy(b.grad(f)(b.array(logits))) - slope) <= tolerance * slope_scale + tiny
    ).all()


@pytest.mark.accuracy
@pytest.mark.parametrize("bins", [100, 256, [0, 2**-10, 0.25, 0.875, 1]], ids=str)
@pytest.mark.slow_to_compile
def test_a_binned_cb_against_mpmath(b, bins):
    edges = [mp.mpf(k) / bins for k in range(bins + 1)] if np.ndim(bins) == 0 else bins
    logits, index = (
        x.ravel() for x in np.meshgrid(LOGITS[::5].astype(float), [0, 1, 2, len(edges) - 2])
    )
    exact = [oracle.cell(eta, edges[k], edges[k + 1]) for eta, k in zip(logits, index, strict=True)]
    value, _, slope, slope_scale = np.transpose(exact)

    def f(eta):
        return b.ours.Binned(b.ours.ContinuousBernoulli(logits=eta), bins).log_prob(b.array(index))

    tolerance = 1e-12 if b.double else 1e-5
    assert (abs(b.numpy(f(b.array(logits))) - value) <= tolerance * np.maximum(1, -value)).all()
    assert (abs(b.numpy(b.grad(f)(b.array(logits))) - slope) <= tolerance * slope_scale).all()


def test_gradients_in_the_edges_are_the_density(b):
    def f(edges):
        return b.ours.Binned(
            b.ours.ContinuousBernoulli(logits=b.array([-3, 4])), edges, validate_args=False
        ).log_prob(1)

    edges, logits = np.array([0, 0.25, 0.625, 1]), np.array([[-3.0], [4]])
    ratio = np.exp(core.log_prob(logits, edges[1:3]) - core.log_interval(logits, 0.25, 0.625))
    np.testing.assert_allclose(
        b.numpy(b.grad(f)(b.array(edges)))[1:3], ratio.sum(0) * [-1, 1], 1e-5
    )


HARD = [(0, 1), (0, 0.01), (0.3, 0.7), (0.495, 0.505), (0.9, 1), (0.5, 0.5 + 1e-12)]
HARD += [(1e-12, 2e-12), (1 - 2e-9, 1 - 1e-9), (0.001, 0.4)]
STEEP = [-1e6, -300, -9, 0, 1.5, 40, 1e5]


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "order", [1, 2, 3, 6, 14, 15, 40, pytest.param(90, marks=pytest.mark.slow)]
)
@pytest.mark.slow_to_compile
def test_cobins_bins_against_the_closed_form(b64, order):
    d = b64.ours.ContinuousBinomial(order, logits=b64.array(STEEP)[:, None])
    exact = [[float(oracle.cobin_cell(order, eta, *cell)) for cell in HARD] for eta in STEEP]
    found = b64.numpy(d.log_interval(*b64.array(HARD).T))
    np.testing.assert_allclose(found, exact, atol=1e-8, rtol=1e-14)


@pytest.mark.accuracy
@pytest.mark.parametrize("dispersion", [0.01, 0.5])
@pytest.mark.slow
def test_micobins_bins_are_the_mixture_of_cobins(b64, dispersion):
    b, k = b64, np.arange(1, 201)
    logits, (low, high) = b.array(STEEP)[:, None], b.array(HARD).T
    each = b.ours.ContinuousBinomial(b.array(k[:, None, None]), logits=logits).log_interval(
        low, high
    )
    weights = k * (1 - dispersion) ** k
    exact = special.logsumexp(b.numpy(each), 0, (weights / weights.sum())[:, None, None])
    d = b.ours.MixedContinuousBinomial(dispersion, logits=logits)
    np.testing.assert_allclose(b.numpy(d.log_interval(low, high)), exact, atol=1e-8, rtol=1e-14)


RELATIVES = {
    "cobin": lambda m, eta: m.ContinuousBinomial(4, logits=eta),
    "micobin": lambda m, eta: m.MixedContinuousBinomial(0.3, logits=eta, max_order=9),
}


@pytest.mark.parametrize("make", RELATIVES.values(), ids=RELATIVES)
@pytest.mark.slow
def test_the_cdf_and_its_gradients(b64, make):
    b, x = b64, np.linspace(0, 1, 1201)
    d = make(b.ours, b.array(-2))
    density, at = np.exp(b.numpy(d.log_prob(b.array(x)))), b.array(x[::400])
    cdf = integrate.cumulative_simpson(density, x=x, initial=0)
    np.testing.assert_allclose(b.numpy(d.cdf(at)), cdf[::400], atol=1e-8)
    np.testing.assert_allclose(b.numpy(b.grad(d.cdf)(at[1:3])), density[400:801:400], 1e-7)
    slope = b.grad(lambda eta: make(b.ours, eta).cdf(at[1]))(b.array(-2)).item()
    step = [make(b.ours, b.array(-2 + h)).cdf(at[1]).item() for h in (-1e-4, 1e-4)]
    assert slope == pytest.approx(np.diff(step).item() / 2e-4, rel=1e-6)


@pytest.mark.accuracy
@pytest.mark.slow_to_compile
def test_cobins_entropy(b64):
    cases = [(1, 3.0), (2, 0.0), (2, -700.0), (3, 5.0), (30, -2.0)]

    def exact(k, eta):
        def integrand(y):
            log_density = float(oracle.cobin(k, eta, y))
            return -np.exp(log_density) * log_density

        points = [*np.arange(1, k) / k, 0.001, 0.01, 0.05]
        return integrate.quad(integrand, 0, 1, points=points, limit=200, epsabs=1e-10)[0]

    order, logits = b64.array(cases).T
    found = b64.numpy(b64.ours.ContinuousBinomial(order, logits=logits).entropy())
    np.testing.assert_allclose(found, [exact(*case) for case in cases], rtol=0, atol=1e-8)


@given(st.floats(-1e6, 1e6), st.lists(st.floats(0, 1), max_size=6))
def test_bins_add_up_to_one(eta, cuts):
    edges = np.sort([0, *cuts, 1])
    log_probs = core.log_interval(eta, edges[:-1], edges[1:])
    assert (log_probs <= 0).all()
    assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-9)


def test_another_distribution_is_binned_by_its_cdf(b):
    edges = [0, 0.125, 0.5, 1]
    for base, peer in [
        (b.stock.Uniform(b.array(0.25), b.array(0.75)), stats.uniform(0.25, 0.5)),
        (b.ours.CBeta(b.array(2), 3, 0), stats.beta(2, 3)),
    ]:
        found = b.numpy(b.ours.Binned(base, edges).log_prob(b.array([0, 1, 2])))
        np.testing.assert_allclose(np.exp(found), np.diff(peer.cdf(edges)), atol=1e-5)


def test_a_steep_binned_cb_keeps_the_digits_of_its_moments(b):
    d = b.ours.Binned(b.ours.ContinuousBernoulli(logits=b.array(-3000)), 100)
    np.testing.assert_allclose([d.mean.item(), d.variance.item()], np.exp(-30), rtol=1e-5)


def test_masses_beside_a_beta_have_finite_gradients(b):
    x = b.array([0, 0.25, 1])

    def f(p):
        return b.ours.ZeroOneInflated(b.stock.Beta(p[0], p[1]), p[2], p[3]).log_prob(x)

    p = np.array([0.5, 3, -1, 0.25])
    weights = special.softmax([p[2], 0, p[3]])
    exact = np.log(weights) + np.array([0, stats.beta(*p[:2]).logpdf(0.25), 0])
    np.testing.assert_allclose(b.numpy(f(b.array(p))), exact, rtol=1e-5)
    shapes = np.log([0.25, 0.75]) - special.digamma(p[:2]) + special.digamma(3.5)
    slopes = np.r_[shapes, 1 - 3 * weights[[0, 2]]]
    np.testing.assert_allclose(b.numpy(b.grad(f)(b.array(p))), slopes, rtol=1e-5)


def test_a_boundary_with_no_mass_keeps_the_bases_density(b):
    d = b.ours.ZeroOneInflated(b.ours.ContinuousBernoulli(logits=b.array(2)), one_logits=0.0)
    expected = [core.log_prob(2.0, 0.0) - np.log(2), -np.log(2)]
    np.testing.assert_allclose(b.numpy(d.log_prob(b.array([0, 1]))), expected, rtol=1e-6)


def test_bad_input(b):
    cb = b.ours.ContinuousBernoulli(logits=0.0)
    for make, message in [
        (lambda: b.ours.Binned(cb, 0), "bins must be"),
        (lambda: b.ours.Binned(cb, [0, 0.5, 0.4, 1]), "must increase"),
        (lambda: b.ours.Binned(cb, [0.1, 1]), "first edge"),
        (lambda: b.ours.Binned(b.stock.Normal(0.0, 1.0), 4), r"in \[0, 1\]"),
        (lambda: b.ours.ZeroOneInflated(b.stock.Uniform(0.0, 2.0), 0.0), r"in \[0, 1\]"),
        (lambda: b.ours.ZeroOneInflated(cb, np.nan), "zero_logits"),
        (lambda: cb.log_interval(0.6, 0.5), "must not exceed"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
