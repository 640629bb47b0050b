"""Cobin with a real order, which mixes the two whole orders around it."""

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate

from cb_ppl import core
from cb_ppl.core.arrays import indices

from ... import oracle

Y = np.array([1e-4, 0.1, 0.25, 0.5, 0.62, 0.999])


def mixed(order, log_quantity):
    """The logarithm of the mixture, and its derivative in the order."""
    lower = min(int(order), 499)
    first, second = (mp.exp(log_quantity(k)) for k in (lower, lower + 1))
    total = first + (order - lower) * (second - first)
    return float(mp.log(total)), float((second - first) / total)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "order", [1, 4.25, *(pytest.param(k, marks=pytest.mark.slow) for k in (30.75, 499.5, 500))]
)
@pytest.mark.slow_to_compile
def test_the_density_and_its_slope_in_the_order(b64, order):
    def log_prob(order):
        return b64.ours.ContinuousBinomial(order, logits=b64.array(-2.5)).log_prob(b64.array(Y))

    value, slope = np.transpose([mixed(order, lambda k, y=y: oracle.cobin(k, -2.5, y)) for y in Y])
    orders = b64.array(np.full(len(Y), order))
    np.testing.assert_allclose(b64.numpy(log_prob(orders)), value, rtol=0, atol=1e-10)
    np.testing.assert_allclose(b64.numpy(b64.grad(log_prob)(orders)), slope, rtol=1e-9, atol=1e-10)


def test_a_whole_order_scores_the_same_whether_or_not_it_is_learned(b):
    y = b.array([0, *Y, 1])

    def log_prob(order):
        return b.ours.ContinuousBinomial(order, logits=b.array(-300)).log_prob(y)

    reals = b.array([1, 4, 500])
    as_reals, as_integers = (b.vmap(log_prob)(k) for k in (reals, indices(reals, reals)))
    np.testing.assert_allclose(b.numpy(as_reals), b.numpy(as_integers), rtol=3e-7)


def test_the_score_in_the_order_has_mean_zero_on_its_own_draws(b):
    y = b.sample(b.ours.ContinuousBinomial(4, logits=b.array(3)), 20_000)
    score = b.grad(lambda k: b.ours.ContinuousBinomial(k, logits=3.0).log_prob(y).mean())
    assert abs(score(b.array(4)).item()) < 0.005  # its sd is 0.0011


@pytest.mark.slow_to_compile
def test_bins_and_entropy(b64):
    d = b64.ours.ContinuousBinomial(b64.array(2.25), logits=5.0)
    for cell in [(0, 0.01), (0.3, 0.7), (0.9, 1)]:
        exact, _ = mixed(2.25, lambda k, cell=cell: oracle.cobin_cell(k, 5, *cell))
        assert d.log_interval(*cell).item() == pytest.approx(exact, abs=1e-8)

    def integrand(y):
        log_density, _ = mixed(2.25, lambda k: oracle.cobin(k, 5, y))
        return -np.exp(log_density) * log_density

    exact = integrate.quad(integrand, 0, 1, points=[1 / 3, 1 / 2, 2 / 3], epsabs=1e-10)[0]
    assert d.entropy().item() == pytest.approx(exact, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1.0, 4.0, 40.5])
def test_draws_carry_the_gradient_of_the_variance(b, order):
    def variance(order):
        x = b.sample(b.ours.ContinuousBinomial(order, logits=-3.0), 10_000)
        return ((x - float(core.mean(-3.0))) ** 2).mean()

    lower = int(order)
    exact = core.variance(-3.0) * (1 / (lower + 1) - 1 / lower)
    assert b.grad(variance)(b.array(order)).item() == pytest.approx(exact, rel=0.06)


def test_a_traced_order_out_of_range_has_no_density(b64):
    def log_prob(order):
        return b64.ours.ContinuousBinomial(order, logits=1.0).log_prob(0.3)

    reals = b64.array([0.3, 1, 500, 600])
    for orders in (reals, indices(reals, reals)):
        assert np.isnan(b64.numpy(b64.vmap(log_prob)(orders))).tolist() == [
            True,
            False,
            False,
            True,
        ]
