import mpmath as mp
import numpy as np
import pytest
from scipy import integrate

from cb_ppl import core

from ... import oracle

Y = np.array([1e-30, 1e-4, 0.1, 0.25, 1 / 3, 0.5, 0.62, 0.999])


@pytest.mark.accuracy
@pytest.mark.parametrize("order", [1, 2, 3, 8, 31, 70, 199, 200, 500])
@pytest.mark.slow_to_compile
def test_cobin_against_exact_fractions(b64, order):
    result = b64.ours.ContinuousBinomial(order, logits=b64.array(-2.5)).log_prob(b64.array(Y))
    exact = [float(oracle.cobin(order, -2.5, y)) for y in Y]
    np.testing.assert_allclose(b64.numpy(result), exact, rtol=0, atol=1e-10)


@pytest.mark.accuracy
@pytest.mark.slow_to_compile
def test_micobin_against_its_definition(b):
    y, psi = b.rounded(Y), 0.125
    weights = {k: k * mp.mpf(1 - psi) ** (k - 1) for k in range(1, 41)}
    exact = [
        mp.log(sum(w * mp.exp(oracle.cobin(k, 3, one)) for k, w in weights.items()))
        - mp.log(sum(weights.values()))
        for one in y
    ]
    d = b.ours.MixedContinuousBinomial(psi, logits=b.array(3), max_order=40)
    np.testing.assert_allclose(
        b.numpy(d.log_prob(b.array(y))),
        np.array(exact, float),
        atol=1e-10 if b.double else 1e-5,
        rtol=0,
    )
    assert d.truncated_mass.item() == pytest.approx(1 - psi**2 * float(sum(weights.values())), 1e-5)


def test_order_one_is_the_continuous_bernoulli(b):
    logits, y = b.array([[-500], [0], [3]]), b.array([0, 0.3, 1])
    expected = b.numpy(core.log_prob(logits, y))
    for d in (
        b.ours.ContinuousBinomial(1, logits=logits),
        b.ours.MixedContinuousBinomial(1.0, logits=logits),
        b.ours.MixedContinuousBinomial(0.1, logits=logits, max_order=1),
    ):
        np.testing.assert_allclose(b.numpy(d.log_prob(y)), expected, rtol=1e-6, atol=1e-6)


def test_only_micobin_has_density_at_the_boundaries(b):
    ends, eta = b.array([0, 1]), b.array(-300)
    assert (b.numpy(b.ours.ContinuousBinomial(2, logits=eta).log_prob(ends)) == -np.inf).all()

    def micobin(eta):
        return b.ours.MixedContinuousBinomial(0.5, logits=eta).log_prob(ends)

    expected = np.log(0.25 * 300) - np.array([0, 300])
    np.testing.assert_allclose(b.numpy(micobin(eta)), expected, rtol=1e-6)
    assert b.grad(micobin)(eta).item() == pytest.approx(1 - 2 / 300, rel=1e-5)


def test_micobin_is_normalised_where_the_cut_matters(b64):
    b, y = b64, np.linspace(0, 1, 1025)
    d = b.ours.MixedContinuousBinomial.from_mean(b.array(0.3), dispersion=0.005)
    density = np.exp(b.numpy(d.log_prob(b.array(y))))
    assert d.truncated_mass.item() > 0.7
    assert integrate.simpson(density, x=y) == pytest.approx(1, abs=1e-5)
    assert integrate.simpson(density * (y - 0.3) ** 2, x=y) == pytest.approx(
        d.variance.item(), 1e-4
    )


def test_derivatives_in_the_value_hold_at_the_knots(b64):
    b, y = b64, [0.1, 0.25, 0.3, 0.5, 0.75]
    log_prob = b.ours.ContinuousBinomial(8, logits=b.array(1)).log_prob
    h = 2.0**-20
    below, at, above = (np.array([oracle.cobin(8, 1, v + s) for v in y]) for s in (-h, 0, h))
    slopes, bends = (above - below) / (2 * h), (above - 2 * at + below) / h**2
    np.testing.assert_allclose(b.numpy(b.grad(log_prob)(b.array(y))), slopes.astype(float), 1e-7)
    np.testing.assert_allclose(
        b.numpy(b.grad(b.grad(log_prob))(b.array(y))), bends.astype(float), 1e-6
    )


def test_orders_broadcast(b):
    d = b.ours.ContinuousBinomial(b.array([1, 7, 3]), logits=b.array([[0], [2]]))
    exact = [[float(oracle.cobin(k, eta, 0.25)) for k in (1, 7, 3)] for eta in (0, 2)]
    np.testing.assert_allclose(b.numpy(d.log_prob(0.25)), exact, atol=1e-6)
    np.testing.assert_allclose(b.numpy(b.sample(d, 20_000)).var(axis=0), b.numpy(d.variance), 0.05)


def test_cobin_draws_carry_the_gradient_of_the_mean(b):
    slope = b.grad(lambda eta: b.sample(b.ours.ContinuousBinomial(4, logits=eta), 20_000).mean())
    assert slope(b.array(2)).item() == pytest.approx(core.variance(2.0), rel=0.01)


def test_bad_parameters_are_errors(b):
    for order in (0, 0.5, 500.5, 501, np.nan):
        with pytest.raises(ValueError, match="from 1 to 500"):
            b.ours.ContinuousBinomial(order, logits=0.0)
    with pytest.raises(ValueError, match="dispersion"):
        b.ours.MixedContinuousBinomial(0.0, logits=0.0)
    with pytest.raises(ValueError, match="max_order"):
        b.ours.MixedContinuousBinomial(0.5, logits=0.0, max_order=0)
