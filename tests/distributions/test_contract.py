"""What every distribution owes its framework. One table of cases drives all tests."""

import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import integrate, stats

from cb_ppl.core.arrays import like


class Measure(NamedTuple):
    """Points of a support, and the weights that turn a density at them into an integral."""

    points: np.ndarray
    weights: np.ndarray


def line(low, high, count=1001):
    points = np.linspace(low, high, count)
    return Measure(points, integrate.simpson(np.eye(count), x=points))


def counting(count):
    return Measure(np.arange(count), np.ones(count))


def with_ends(inside):
    """Masses at 0 and 1, beside a density that is 0 there."""
    return Measure(inside.points, np.r_[1, inside.weights[1:-1], 1])


def triangle():
    """The first share takes Simpson's points, so that its distribution function can be read."""
    (first, outer), (nodes, inner) = line(0, 1, 401), np.polynomial.legendre.leggauss(10)
    first, second = np.broadcast_arrays(first[:, None], (1 - first[:, None]) * (nodes + 1) / 2)
    points = np.stack([first, second, (1 - first - second).clip(0)], axis=-1).reshape(-1, 3)
    return Measure(points, (outer[:, None] * (1 - first) * inner / 2).ravel())


class Case(NamedTuple):
    make: Callable
    parameters: list
    measure: Measure


def cb(m, p):
    return m.ContinuousBernoulli(logits=p)


def cobin(m, p):
    return m.ContinuousBinomial(5, logits=p)


def micobin(m, p):
    return m.MixedContinuousBinomial(0.3, logits=p, max_order=12)


def categorical(m, p):
    return m.ContinuousCategorical(logits=p[..., None] * like([1.0, 0.0, -0.5], p))


UNIT, LOGITS = line(0, 1), [-4, 0, 1.5]
CASES = {
    "ContinuousBernoulli": Case(cb, [-9, 0, 1.5], UNIT),
    "probs": Case(lambda m, p: m.ContinuousBernoulli(probs=p), [0.01, 0.5, 0.8], UNIT),
    "rescaled": Case(lambda m, p: cb(m, p).rescaled(-2.0, 0.5), LOGITS, line(-2, 0.5)),
    "CBeta": Case(lambda m, p: m.CBeta(4.0, 5.0, p), [0.5, 3, 6], UNIT),
    "LogitCBeta": Case(lambda m, p: m.LogitCBeta(p, 5.0, 30.0), [4.5, 5, 9], line(-30, 30)),
    "cobin": Case(cobin, LOGITS, UNIT),
    "micobin": Case(micobin, [-4, 0, 2], UNIT),
    "categorical": Case(categorical, LOGITS, triangle()),
    "binned CB": Case(lambda m, p: m.Binned(cb(m, p), 17), [-40, 0, 1.5], counting(17)),
    "binned cobin": Case(
        lambda m, p: m.Binned(cobin(m, p), [0, 0.25, 0.5, 1]), LOGITS, counting(3)
    ),
    "binned micobin": Case(lambda m, p: m.Binned(micobin(m, p), 4), LOGITS, counting(4)),
    "inflated": Case(lambda m, p: m.ZeroOneInflated(cobin(m, p), -1.0, p), LOGITS, with_ends(UNIT)),
    "binned inflated": Case(
        lambda m, p: m.Binned(m.ZeroOneInflated(cb(m, p), p), 5), LOGITS, counting(5)
    ),
}


@pytest.fixture(params=CASES)
def case(request, b):
    make, parameters, measure = CASES[request.param]
    return Case(lambda p: make(b.ours, p), b.array(parameters), measure)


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


def test_expand_pickle_and_vmap_keep_the_density(b, case):
    make, parameters, (points, _) = case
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
