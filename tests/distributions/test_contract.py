"""What every distribution owes its framework. One table of cases drives all tests."""

import pickle

import numpy as np
import pytest
from scipy import integrate, stats

UNIT = np.linspace(0, 1, 2001)
CASES = {
    "ContinuousBernoulli": (lambda m, p: m.ContinuousBernoulli(logits=p), [-9, 0, 1.5], UNIT),
    "probs": (lambda m, p: m.ContinuousBernoulli(probs=p), [0.01, 0.5, 0.8], UNIT),
    "CBeta": (lambda m, p: m.CBeta(4.0, 5.0, p), [0.5, 3, 6], UNIT),
    "LogitCBeta": (lambda m, p: m.LogitCBeta(p, 5.0, 30.0), [4.5, 5, 9], 60 * UNIT - 30),
    "cobin": (lambda m, p: m.ContinuousBinomial(5, logits=p), [-4, 0, 1.5], UNIT),
    "micobin": (
        lambda m, p: m.MixedContinuousBinomial(0.3, logits=p, max_order=12),
        [-4, 0, 2],
        UNIT,
    ),
}


@pytest.fixture(params=CASES)
def case(request, b):
    make, parameters, grid = CASES[request.param]
    return lambda p: make(b.ours, p), b.array(parameters), grid


def test_density_moments_and_draws_agree(b, case):
    make, parameters, grid = case
    d = make(parameters)
    density = np.exp(b.numpy(d.log_prob(b.array(grid[:, None]))))

    def expect(values):
        return integrate.simpson(values * density, x=grid, axis=0)

    mean = expect(grid[:, None])
    np.testing.assert_allclose(expect(1), 1, rtol=1e-5)
    np.testing.assert_allclose(b.numpy(d.mean), mean, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(b.numpy(d.variance), expect((grid[:, None] - mean) ** 2), rtol=1e-5)
    draws = b.numpy(b.sample(d, 4000))
    assert (draws.shape, draws.dtype, d.batch_shape, d.event_shape) == (
        (4000, 3),
        b.dtype,
        (3,),
        (),
    )
    cdf = integrate.cumulative_trapezoid(density, grid, axis=0, initial=0)
    for column, below in zip(draws.T, cdf.T, strict=True):
        assert stats.kstest(np.interp(column, grid, below), "uniform").pvalue > 1e-3


def test_the_score_has_mean_zero_and_the_fisher_identity_holds(b, case):
    make, parameters, grid = case
    # One parameter for each point of a coarser grid, so that gradients come entry by entry.
    x = grid[::4]
    at, values = b.array(np.full(len(x), parameters[2].item())), b.array(x)

    def log_prob(p):
        return make(p).log_prob(values)

    density = np.exp(b.numpy(log_prob(at)))
    score, curvature = (b.numpy(f(at)) for f in (b.grad(log_prob), b.grad(b.grad(log_prob))))
    information = integrate.simpson(density * score**2, x=x)
    assert abs(integrate.simpson(density * score, x=x)) < 1e-4 * information**0.5
    assert integrate.simpson(density * -curvature, x=x) == pytest.approx(information, rel=1e-3)


def test_expand_pickle_and_vmap_keep_the_density(b, case):
    make, parameters, _ = case
    d, x = make(parameters), b.array(0.25)
    expected = b.numpy(d.log_prob(x))
    expanded = d.expand((2, 3))
    assert b.sample(expanded, 4).shape == (4, 2, 3)
    assert b.sample(d, 0).shape == (0, 3)
    assert expanded.mean.shape == expanded.variance.shape == (2, 3)
    np.testing.assert_array_equal(b.numpy(expanded.log_prob(x)), [expected] * 2)
    np.testing.assert_array_equal(b.numpy(pickle.loads(pickle.dumps(d)).log_prob(x)), expected)
    mapped = b.vmap(lambda p: make(p).log_prob(x))(parameters)
    np.testing.assert_allclose(b.numpy(mapped), expected, rtol=1e-5, atol=1e-6)
