"""`Binned`, `ZeroOneInflated` and `rescaled` around other distributions, and inside others."""

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, special, stats

from ... import cases, oracle


def mixture(b, components):
    return b.stock.MixtureSameFamily(b.stock.Categorical(logits=b.array([1, 1])), components)


def test_a_binned_mixture_keeps_its_tails(b):
    d = b.ours.Binned(mixture(b, b.ours.ContinuousBernoulli(logits=b.array([-50, -30]))), 256)
    cells = [oracle.cell(eta, 200 / 256, 201 / 256)[0] for eta in (-50, -30)]
    exact = special.logsumexp(cells, b=0.5)
    assert exact == pytest.approx(-26.33, abs=0.005)
    assert d.log_prob(b.array(200)).item() == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("wrapper", ["Binned", "ZeroOneInflated"])
def test_a_mixture_of_distributions_outside_the_interval_is_refused(b64, wrapper):
    normals = mixture(b64, b64.stock.Normal(b64.array([0.2, 0.7]), 1.0))
    with pytest.raises(ValueError, match=r"in \[0, 1\], which Normal"):
        getattr(b64.ours, wrapper)(normals, 4)


def test_a_binned_rescaled_cb_keeps_its_tails(b):
    d = b.ours.Binned(b.ours.ContinuousBernoulli(logits=b.array(-200)).rescaled(0.25, 0.75), 8)
    exact = [-np.inf, *(oracle.cell(-200, k / 4, (k + 1) / 4)[0] for k in (0, 3)), -np.inf]
    np.testing.assert_allclose(b.numpy(d.log_prob(b.array([1, 2, 5, 6]))), exact, 1e-6, 1e-6)


@pytest.mark.accuracy
@pytest.mark.parametrize("count", [10, pytest.param(65536, marks=pytest.mark.slow)])
@pytest.mark.slow_to_compile
def test_a_binned_beta_and_its_gradient_against_mpmath(b, count):
    shapes = [(0.0625, 0.25), (0.5, 4), (1, 1), (2, 3), (40, 1.5), (30, 50)]
    cells = [0, 1, count // 3, count - 2, count - 1]
    a, other, k = np.array([(*pair, k) for pair in shapes for k in cells]).T

    def exact(a, other, k):
        return mp.log(mp.betainc(a, other, mp.mpf(k) / count, mp.mpf(k + 1) / count, True))

    def log_prob(a):
        return b.ours.Binned(b.stock.Beta(a, b.array(other)), count).log_prob(b.array(k))

    rows = list(zip(map(mp.mpf, a), other, k, strict=True))
    with mp.workdps(400):  # the far tails are differences
        values = [float(exact(*row)) for row in rows]
        slopes = [float((exact(a + 1e-20, *rest) - exact(a, *rest)) * 1e20) for a, *rest in rows]
    tolerance = {"rtol": 1e-8, "atol": 1e-8} if b.double else {"rtol": 1e-5, "atol": 1e-5}
    np.testing.assert_allclose(b.numpy(log_prob(b.array(a))), values, **tolerance)
    np.testing.assert_allclose(b.numpy(b.grad(log_prob)(b.array(a))), slopes, **tolerance)


def test_a_binned_beta_keeps_its_mass_at_large_shapes(b):
    a, other = np.array([[400, 2e4, 2e5, 2e6], [600, 3e4, 3e5, 3e6]])
    distribution = b.ours.Binned(b.stock.Beta(b.array(a), b.array(other)), 10)
    found = np.exp(b.numpy(distribution.log_prob(b.array(np.arange(10)[:, None]))))
    exact = np.diff(stats.beta(a, other).cdf(np.arange(11)[:, None] / 10), axis=0)
    # An edge's rounding in float32 is 1e-4 of the narrowest distribution's sd.
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-8 if b.double else 3e-4)


def test_edges_that_are_sums_of_proportions_are_taken(b):
    shares = special.softmax(np.random.default_rng(0).normal(size=(20, 256)), axis=1)
    edges = np.pad(shares.astype(np.float32).cumsum(axis=1), ((0, 0), (1, 0)))
    assert (edges[:, -1] > 1).any() and (edges[:, -1] < 1).any()
    distribution = b.ours.ZeroOneInflated(
        b.ours.ContinuousBernoulli(logits=b.array(0)), one_logits=0.0
    )
    last = b.ours.Binned(distribution, b.array(edges)).log_prob(b.array(255))
    np.testing.assert_allclose(np.exp(b.numpy(last)), 0.5 + shares[:, -1] / 2, rtol=1e-5)


def test_unchecked_edges_that_miss_a_boundary_are_not_stretched(b):
    flat = b.ours.ContinuousBernoulli(logits=b.array(0))
    distribution = b.ours.Binned(flat, b.array([0, 0.25, 0.5]), validate_args=False)
    np.testing.assert_allclose(
        np.exp(b.numpy(distribution.log_prob(b.array([0, 1])))), 0.25, rtol=1e-6
    )


def test_a_message_shows_the_digits_that_are_wrong(b):
    cb = b.ours.ContinuousBernoulli(logits=b.array(0))
    with pytest.raises(ValueError, match=r"last edge must be 1, but found 0\.9999 "):
        b.ours.Binned(cb, b.array([0, 0.5, 0.9999]))
    with pytest.raises(ValueError, match=r"found 1\.0000001 "):
        b.ours.ContinuousBernoulli(probs=b.array(1.0000001))


@pytest.mark.parametrize(("p", "q"), [((-2, 1), (-2, 1)), ((0, 1), (-1, 3)), ((0.25, 0.5), (0, 1))])
def test_the_kl_between_rescaled_distributions(b, p, q):
    def distribution(logit, ends):
        cb = b.ours.ContinuousBernoulli(logits=b.array(logit))
        return cb if ends == (0, 1) else cb.rescaled(*map(float, ends))

    def density(logit, ends, x):
        return cases.cb(logit, (x - ends[0]) / np.diff(ends).item()) / np.diff(ends).item()

    exact = integrate.quad(lambda x: special.rel_entr(density(3, p, x), density(-5, q, x)), *p)[0]
    assert b.kl(distribution(3, p), distribution(-5, q)).item() == pytest.approx(exact, rel=1e-6)
    assert p == q or b.kl(distribution(-5, q), distribution(3, p)).item() == np.inf


def test_shapes_are_inferred(b64):
    ours = b64.ours
    assert ours.Binned.infer_shapes(base=(3,), bins=(2, 1, 9)) == ((2, 3), ())
    assert ours.Binned.infer_shapes(base=(3,), bins=()) == ((3,), ())
    assert ours.ZeroOneInflated.infer_shapes(base=(3,), one_logits=(2, 1)) == ((2, 3), ())
    assert ours.ContinuousCategorical.infer_shapes(logits=(5, 3)) == ((5,), (3,))
    assert ours.ContinuousCategorical.infer_shapes(probs=(3,)) == ((), (3,))
    assert ours.ContinuousBinomial.infer_shapes(order=(2, 1), probs=(3,)) == ((2, 3), ())


def test_a_boundary_with_no_mass_has_the_bases_own_density(b64):
    """It is log 2 here, except in the oldest NumPyro, whose own Beta gives NaN."""
    base, zero = b64.stock.Beta(b64.array(1.0), b64.array(2.0)), b64.array(0.0)
    found = b64.ours.ZeroOneInflated(base, None, 0.0).log_prob(zero)
    np.testing.assert_allclose(b64.numpy(found) + np.log(2), b64.numpy(base.log_prob(zero)))


def test_the_masses_of_nested_distributions_add_up(b64):
    inner = b64.ours.ZeroOneInflated(b64.ours.ContinuousBernoulli(logits=b64.array(0.0)), 0.0)
    scores = b64.ours.ZeroOneInflated(inner, 0.0, 0.0).log_prob(b64.array([0, 0.5, 1]))
    np.testing.assert_allclose(np.exp(b64.numpy(scores)), [1 / 2, 1 / 6, 1 / 3])
