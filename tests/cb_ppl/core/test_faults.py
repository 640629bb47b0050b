"""Inputs on which other libraries go wrong, and bad input."""

import numpy as np
import pytest
from scipy import integrate, stats

from cb_ppl import core

pytestmark = pytest.mark.accuracy
approx = pytest.approx


@pytest.fixture
def cb(b):
    return lambda logits: b.ours.ContinuousBernoulli(logits=b.array(logits))


@pytest.mark.slow_to_compile
def test_kl_of_distant_and_of_close_logits(b, cb):
    assert b.kl(cb(-500), cb(20)).item() == approx(22.178876, rel=1e-6)
    close = np.float32([8.751351, 8.752352])
    assert b.kl(cb(close[0]), cb(close[1])).item() == approx(6.45e-9, rel=1e-3)


@pytest.mark.slow_to_compile
def test_moments_have_gradients_at_steep_logits(b):
    CB, at = b.ours.ContinuousBernoulli, b.array(-100)
    assert b.grad(lambda eta: CB(logits=eta).mean)(at).item() == approx(1e-4, rel=1e-5)
    assert b.grad(lambda eta: CB(logits=eta).variance)(at).item() == approx(2e-6, rel=1e-5)


@pytest.mark.slow_to_compile
def test_variance_near_zero(cb):
    assert cb(-0.004).variance.item() == approx(0.0833333, rel=1e-6)


@pytest.mark.slow_to_compile
def test_draws_have_a_gradient_at_zero(b):
    slope = b.grad(lambda eta: b.sample(b.ours.ContinuousBernoulli(logits=eta), 100_000).mean())
    assert slope(b.array(0)).item() == approx(1 / 12, rel=0.005)


@pytest.mark.slow_to_compile
def test_total_mass_at_logit_50(b, cb):
    x = np.linspace(0, 1, 4097)
    assert integrate.simpson(np.exp(b.numpy(cb(50).log_prob(b.array(x)))), x=x) == approx(1, 1e-5)


@pytest.mark.slow_to_compile
def test_log_survival_far_out(cb):
    assert cb(-500).log_survival(0.5).item() == approx(-250)


@pytest.mark.slow_to_compile
def test_a_grey_value_is_accepted(b):
    d = b.ours.ContinuousBernoulli(probs=b.array(0.3))
    assert d.log_prob(b.array(0.5)).item() == approx(-0.029736123, abs=1e-7)


@pytest.mark.slow_to_compile
def test_kl_with_the_unit_uniform(b, cb):
    uniform = b.stock.Uniform(b.array(0), b.array(1))
    assert b.kl(cb(1), uniform).item() == approx(0.040652, abs=1e-6)
    assert b.kl(uniform, cb(1)).item() == approx(0.041325, abs=1e-6)
    assert b.kl(cb(1), b.stock.Uniform(b.array(0.1), b.array(1))).item() == np.inf
    assert b.kl(b.stock.Uniform(b.array(0), b.array(2)), cb(1)).item() == np.inf


@pytest.mark.parametrize("eta", [-60, -2, 0, 7])
@pytest.mark.parametrize(
    ("name", "arguments", "peer", "ours_first"),
    [
        ("Normal", (0.3, 0.5), stats.norm(0.3, 0.5), True),
        ("Exponential", (2.5,), stats.expon(scale=0.4), True),
        ("Exponential", (0.125,), stats.expon(scale=8), True),
        ("Uniform", (-1, 2), stats.uniform(-1, 3), True),
        ("Uniform", (0.25, 0.75), stats.uniform(0.25, 0.5), False),
        ("Beta", (2, 3), stats.beta(2, 3), False),
    ],
)
@pytest.mark.slow_to_compile
def test_kl_with_stock_distributions(b, cb, eta, name, arguments, peer, ours_first):
    pair = [cb(eta), getattr(b.stock, name)(*map(b.array, arguments))]
    logs = [lambda x: core.log_prob(float(eta), x), peer.logpdf]
    if not ours_first:
        pair, logs = pair[::-1], logs[::-1]
    support = (0, 1) if ours_first else peer.support()
    exact, _ = integrate.quad(lambda x: np.exp(logs[0](x)) * (logs[0](x) - logs[1](x)), *support)
    assert b.kl(*pair).item() == approx(exact, rel=1e-7 if b.double else 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probs": 1.5}, "probs must lie in"),
        ({"probs": -0.1}, "found -0.1"),
        ({"probs": np.nan}, "probs must lie in"),
        ({"logits": np.inf}, "finite"),
        ({"logits": np.nan}, "finite"),
        ({}, "not both"),
        ({"probs": 0.5, "logits": 0.0}, "not both"),
    ],
)
@pytest.mark.slow_to_compile
def test_bad_parameters_are_errors(b, options, message):
    with pytest.raises(ValueError, match=message):
        b.ours.ContinuousBernoulli(**options)


@pytest.mark.slow_to_compile
def test_bad_probs_are_not_clipped_when_unchecked(b):
    assert np.isnan(b.ours.ContinuousBernoulli(probs=1.5, validate_args=False).mean.item())


@pytest.mark.slow_to_compile
def test_saturated_probs_count_as_the_nearest_normal_number(b):
    CB, info = b.ours.ContinuousBernoulli, np.finfo(b.dtype)
    ends = b.array([0, info.smallest_normal / 4, 1])
    low, high = np.log(float(info.smallest_normal)), -np.log(float(info.epsneg))
    np.testing.assert_allclose(b.numpy(CB(probs=ends).logits), [low, low, high], rtol=1e-6)
    assert (b.numpy(b.grad(lambda p: CB(probs=p).log_prob(0.3))(ends))[[0, 2]] == 0).all()
    x = np.linspace(0, 1, 40_001)
    density = np.exp(b.numpy(CB(probs=ends).log_prob(b.array(x[:, None]))))
    np.testing.assert_allclose(integrate.simpson(density, x=x, axis=0), 1, rtol=1e-5)


@pytest.mark.slow_to_compile
def test_fit_weighs_rows_and_refuses_an_infinite_answer(b):
    CB = b.ours.ContinuousBernoulli
    x = b.array([[0.1, 0.99], [0.5, 1.0], [0.9, 0.0]])
    np.testing.assert_allclose(b.numpy(CB.fit(x, b.array([3, 1, 0])).mean), [0.2, 0.9925], 1e-6)
    with pytest.raises(ValueError, match="all 0 or all 1"):
        CB.fit(b.array([0, 0]))
    with pytest.raises(ValueError, match="Weights must be"):
        CB.fit(x, b.array([1, -1, 1]))
    with pytest.raises(ValueError, match="do not fit"):
        CB.fit(x, b.array([1, 1]))
    with pytest.raises(ValueError, match="strictly between"):
        CB.from_mean(1.0)


@pytest.mark.slow_to_compile
def test_mode(b, cb):
    np.testing.assert_array_equal(b.numpy(cb([-2, 0, 1e-3]).mode), [0, np.nan, 1])
