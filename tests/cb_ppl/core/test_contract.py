"""What every distribution owes its framework. The table of cases drives all tests."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import stats

from cb_ppl.core.base import UnitDistribution

from ...cases import CASES

SLOW = ["dispersion", "learned edges", "binned Beta", "binned mixture", "inflated Beta"]
SLOW += ["CB head", "censored head", "binned micobin"]


def marked(name):
    if name == "ContinuousBernoulli":
        return name
    return pytest.param(
        name, marks=pytest.mark.slow if name in SLOW else pytest.mark.slow_to_compile
    )


@pytest.fixture(params=[marked(name) for name in CASES])
def case(request, b):
    row = CASES[request.param]
    return row._replace(make=partial(row.make, b), parameters=b.array(row.parameters))


def test_density_moments_and_draws_agree(b, case):
    d, (points, weights) = case.make(case.parameters), case.measure
    event = points.shape[1:]
    x = points[:, None]
    masses = weights[:, None] * np.exp(b.numpy(d.log_prob(b.array(x))))

    def expect(values):
        return np.einsum("pb,pb...->b...", masses, np.broadcast_to(values, masses.shape + event))

    mean = expect(x)
    np.testing.assert_allclose(masses.sum(axis=0), 1, rtol=1e-5)
    np.testing.assert_allclose(b.numpy(d.mean), mean, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(b.numpy(d.variance), expect((x - mean) ** 2), rtol=1e-5)

    draws = b.numpy(b.sample(d, 4000))
    assert (draws.shape, d.batch_shape, d.event_shape) == ((4000, 3, *event), (3,), event)
    assert draws.dtype.kind == "i" if d.support.is_discrete else draws.dtype == b.dtype
    # Kolmogorov's distance, on the first part of an event, midway between the points.
    first = points.reshape(len(points), -1)[:, 0]
    levels = np.unique(first)
    cuts = (levels[1:] + levels[:-1]) / 2
    drawn = (draws.reshape(4000, 3, -1)[..., 0] <= cuts[:, None, None]).mean(axis=1)
    distance = np.abs(drawn - (first <= cuts[:, None]) @ masses).max()
    assert stats.kstwo(4000).sf(distance) > 1e-3


@pytest.mark.slow_to_compile
def test_the_score_has_mean_zero_and_the_fisher_identity_holds(b, case):
    points, weights = case.measure
    # One parameter for each point, so that gradients come entry by entry.
    at, values = b.array(np.full(len(points), case.parameters[2].item())), b.array(points)

    def log_prob(p):
        return case.make(p).log_prob(values)

    masses = weights * np.exp(b.numpy(log_prob(at)))
    score, curvature = (b.numpy(f(at)) for f in (b.grad(log_prob), b.grad(b.grad(log_prob))))
    information = masses @ score**2
    assert abs(masses @ score) < 1e-4 * information**0.5
    assert -masses @ curvature == pytest.approx(information, rel=1e-3)


@pytest.mark.slow_to_compile
def test_expand_pickle_and_vmap_keep_the_density(b, case):
    make, parameters, points = case.make, case.parameters, case.measure.points
    d, x, event = make(parameters), b.array(points[len(points) // 4]), points.shape[1:]
    expected = b.numpy(d.log_prob(x))
    expanded = d.expand((2, 3))
    assert b.sample(expanded, 4).shape == (4, 2, 3, *event)
    assert b.sample(d, 0).shape == (0, 3, *event)
    assert expanded.mean.shape == expanded.variance.shape == (2, 3, *event)
    np.testing.assert_array_equal(b.numpy(expanded.log_prob(x)), [expected] * 2)
    np.testing.assert_array_equal(b.numpy(pickle.loads(pickle.dumps(d)).log_prob(x)), expected)
    mapped = b.vmap(lambda p: make(p).log_prob(x))(parameters)
    np.testing.assert_allclose(b.numpy(mapped), expected, rtol=1e-5, atol=1e-6)


def test_jax_losses_take_constant_labels_under_jit():
    jax, losses = pytest.importorskip("jax"), pytest.importorskip("cb_ppl.jax")
    labels = jax.numpy.array([0.0, 1.0])
    for loss, exact in [
        (lambda x: losses.cb_loss_with_logits(x, labels), 0),
        (lambda x: losses.cb_loss_with_logits(x, labels, levels=4), np.log(4)),
        (lambda x: losses.cc_loss_with_logits(x, labels), 0),
    ]:
        np.testing.assert_allclose(jax.jit(loss)(np.zeros(2)), exact, atol=1e-6)


def test_a_new_distribution_is_told_what_its_cdf_needs():
    class New(UnitDistribution):
        parameters = (np.ones(()),)

    with pytest.raises(NotImplementedError, match="New needs log_bin or log_interval"):
        New().cdf(np.array(0.5))
