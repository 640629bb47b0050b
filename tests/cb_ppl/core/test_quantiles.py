"""The search for a quantile, where it is hard: far tails, spikes, gaps and steep logits."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from cb_ppl import core
from cb_ppl.core import micobin
from cb_ppl.core.beta import Beta
from cb_ppl.core.cobin import Cobin
from cb_ppl.core.logistic import Logistic
from cb_ppl.core.micobin import Micobin
from cb_ppl.core.wrappers import Mixture

# A Newton step that overflows is replaced by a bisection, but NumPy tells of it.
pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in divide")
U = np.array([1e-30, 1e-9, 1e-3, 0.2, 0.5, 0.50001, 0.9, 1 - 1e-6, 1 - 1e-13])[:, None]


def assert_quantiles(found, exact, rtol):
    """Relative to the distance from the nearer boundary, as far as floats near 1 allow."""
    allowed = rtol * np.minimum(exact, 1 - exact) + 4 * np.spacing(exact.astype(found.dtype))
    assert np.all(np.abs(found - exact) <= allowed + 4 * np.finfo(found.dtype).tiny)


def test_a_betas_quantiles_match_scipys():
    a, b = np.meshgrid(*[[0.2, 1, 3, 50, 1e5]] * 2)
    a, b = a.ravel(), b.ravel()
    exact = np.where(U > 0.5, stats.beta.isf(1 - U, a, b), stats.beta.ppf(U, a, b))
    assert_quantiles(Beta(a, b).icdf(U), exact, np.where(np.maximum(a, b) > 50, 1e-6, 1e-7))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-8), (np.float32, 2e-5)])
def test_order_one_has_the_cbs_quantiles(dtype, rtol):
    logits, u = np.array([-1e5, -300, -1, 0, 4, 300], dtype), U[:-1].astype(dtype)
    exact, one = core.icdf(logits.astype(float), u.astype(float)), np.ones((), dtype)
    assert_quantiles(Cobin(logits, one).icdf(u), exact, rtol)
    assert_quantiles(Micobin(logits, one, 20).icdf(u), exact, rtol)


@pytest.mark.parametrize("order", [2, 30, 500])
def test_a_steep_cobin_has_a_gammas_quantiles(order):
    exact = np.where(U > 0.5, stats.gamma.isf(1 - U, order), stats.gamma.ppf(U, order))
    assert_quantiles(
        Cobin(np.array(-1e3), np.array(order, float)).icdf(U), exact / order / 1e3, 1e-8
    )


def test_a_steep_micobin_has_the_tails_of_a_mixture_of_gammas():
    orders = np.arange(1, 201)
    weights = orders * 0.95**orders / np.sum(orders * 0.95**orders)
    x = Micobin(np.array(-1e3), np.array(0.05), 200).icdf(U)
    below, above = (
        tail(1e3 * orders * x, orders) @ weights for tail in (stats.gamma.cdf, stats.gamma.sf)
    )
    u = U[:, 0]
    np.testing.assert_allclose(np.where(u > 0.5, above, below), np.minimum(u, 1 - u), rtol=1e-7)


def test_micobins_panels_add_up_alike_one_at_a_time(monkeypatch):
    d, x = Micobin(np.array([-30.0, 0.5, 9]), np.array(0.1), 40), np.array([0.04, 0.5, 0.9])
    exact = np.exp(d.log_interval(0 * x, x))
    np.testing.assert_allclose(d.cdf(x), exact, rtol=1e-10)
    monkeypatch.setattr(micobin, "_MAX_TERMS_AT_ONCE", 0)
    np.testing.assert_allclose(d.cdf(x), exact, rtol=1e-10)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_spikes_with_gaps_between_them(dtype, atol):
    locs, weights = np.array([-0.1, 0.2, 0.21, 0.9, 1.1]), np.array([0.1, 0.2, 0.3, 0.3, 0.1])
    column = [x[:, None].astype(dtype) for x in (locs, 0 * locs + 1e-4, np.log(weights))]
    u = np.array([0.05, 0.11, 0.29, 0.31, 0.5, 0.61, 0.89, 0.95])

    def excess(x, u):
        return special.expit((x - locs) / 1e-4) @ weights - u

    exact = [0, *(optimize.brentq(excess, 0, 1, (p,), xtol=1e-15) for p in u[1:-1]), 1]
    found = Mixture(Logistic(*column[:2]), column[2]).icdf(u.astype(dtype))
    np.testing.assert_allclose(found, exact, rtol=0, atol=atol)
    assert (found[0], found[-1]) == (0, 1)


def test_a_quantile_has_its_second_derivative(b64):
    def second(family):
        return b64.grad(b64.grad(lambda logits: family(logits).icdf(0.3)))(b64.array([-4, 0.5]))

    cobin = second(lambda logits: b64.ours.ContinuousBinomial(1, logits=logits))
    exact = second(lambda logits: b64.ours.ContinuousBernoulli(logits=logits))
    np.testing.assert_allclose(b64.numpy(cobin), b64.numpy(exact), rtol=1e-6)


def test_nan_has_no_quantile():
    assert np.isnan(Beta(np.array([np.nan, 2]), np.array(2.0)).icdf(np.array([0.5, np.nan]))).all()


@pytest.mark.parametrize("kind", ["uniforms", "rescaled"])
def test_a_wrapped_mixture_need_not_cover_the_interval(b32, backend, kind):
    if backend == "numpyro":
        pytest.skip("its mixture takes only constant supports")
    b, low, high = b32, b32.array([0.1, 0.6]), b32.array([0.3, 0.7])
    flat = b.ours.ContinuousBernoulli(logits=b.array([0, 0]))
    parts = b.stock.Uniform(low, high) if kind == "uniforms" else flat.rescaled(low, high)
    mixture = b.stock.MixtureSameFamily(b.stock.Categorical(b.array([0.5, 0.5])), parts)
    found = b.ours.ZeroOneInflated(mixture, 0.0).icdf(b.array([0.4, 0.625, 0.875]))
    np.testing.assert_allclose(b.numpy(found), [0, 0.2, 0.65], atol=1e-6)


def test_masses_inside_a_mixture_count(b32):
    b = b32
    parts = b.ours.ZeroOneInflated(b.ours.ContinuousBernoulli(logits=b.array([0, 0])), 0.0)
    mixture = b.stock.MixtureSameFamily(b.stock.Categorical(b.array([0.5, 0.5])), parts)
    d = b.ours.ZeroOneInflated(mixture, 0.0)
    assert np.exp(d.log_prob(0.0).item()) == pytest.approx(0.75) and d.icdf(0.7) == 0
    with pytest.raises(ValueError, match="head's distribution that has masses"):
        b.ours.ZeroOneInflated(b.ours.Head("logistic")(b.array([[0, 0]])), 0.0)


def test_a_mass_that_takes_everything_leaves_the_gradient_finite(b32):
    def median(odds):
        return b32.ours.ZeroOneInflated(b32.ours.ContinuousBernoulli(logits=1.0), odds).icdf(0.5)

    assert b32.value_and_grad(median, 120.0) in [(0, 0), [0, 0]]


def test_a_head_refuses_probabilities_that_lack_its_axis_of_channels(b32):
    with pytest.raises(ValueError, match="lacks the axis of channels"):
        b32.ours.Head()(b32.array(np.zeros((4, 1)))).icdf(b32.array([0.1, 0.2, 0.3, 0.4]))


def test_a_beta_with_poles(b32):
    def quantile(a, b, u):
        return b32.ours.ZeroOneInflated(b32.stock.Beta(a, b)).icdf(u)

    assert quantile(2.0, 0.1, 0.95) == 1  # it lies 4e-14 from there
    value, gradient = b32.value_and_grad(lambda a: quantile(a, 1.0, 0.6), 0.01)
    exact = 0.6**100  # the quantile is u^(1/a)
    assert [value, gradient] == pytest.approx([exact, -exact * np.log(0.6) / 0.01**2], 1e-3, abs=0)


def test_an_expanded_distribution_keeps_its_cdf(b32):
    d = b32.ours.ContinuousBernoulli(logits=0.0).expand((3,)).expand((2, 3))
    for found in (d.cdf(0.25), d.icdf(0.25), np.exp(d.log_interval(0.5, 0.75))):
        np.testing.assert_allclose(found, np.full((2, 3), 0.25), rtol=1e-6)
        assert found.shape == (2, 3)
