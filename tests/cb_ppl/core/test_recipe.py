"""The parts of the recipe, the JAX loss, and the CB on other intervals."""

import numpy as np
import pytest
from scipy import integrate, stats

from cb_ppl import core
from cb_ppl.core.arrays import to_numpy

from ... import oracle


def test_the_link_is_sinh_and_never_overflows(b):
    output = np.array([-1e30, -9, -8, -1e-3, 0, 3, 8])
    curved = output.clip(-8, 8)
    exact = 2 * np.sinh(curved) + 2 * np.cosh(8) * (output - curved)
    np.testing.assert_allclose(b.numpy(core.sinh_link(b.array(output))), exact, 1e-5, 1e-6)
    slopes = b.numpy(b.grad(core.sinh_link)(b.array(output)))
    np.testing.assert_allclose(slopes, 2 * np.cosh(curved), rtol=1e-5)


def test_the_bias_gives_the_mean_back(b):
    means = b.array([0, 0.001, 0.5, 0.9, 1])
    found = core.mean(core.sinh_link(core.output_bias(means, levels=256)))
    np.testing.assert_allclose(b.numpy(found), (255 * b.numpy(means) + 0.5) / 256, rtol=1e-5)
    plain = b.numpy(core.output_bias(means, link="identity"))
    np.testing.assert_allclose(plain[[0, 1, 2, 4]], [-2981, -1000, 0, 2981], rtol=1e-4)


def test_dequantising_keeps_each_level_in_its_bin(b):
    levels, noise = np.array([0, 7, 255]), np.array([[0], [0.25], [1 - 2**-24]])
    for x in (b.array(levels / 255), levels):
        found = to_numpy(core.dequantize(x, 256, b.array(noise) if x is not levels else noise))
        np.testing.assert_allclose(found, (levels + noise) / 256, atol=1e-7)
        assert 0 < found.min() < found.max() < 1
    assert stats.kstest(256 * core.dequantize(np.zeros(2000)), "uniform").pvalue > 1e-6


def test_a_flat_model_costs_eight_bits():
    assert core.bits_per_dim(0.0, 784, levels=256) == 8
    assert core.bits_per_dim(-784 * np.log(256), 784) == pytest.approx(8)


@pytest.mark.parametrize("levels", [None, 256])
def test_the_jax_loss(levels):
    jax = pytest.importorskip("jax")
    from cb_ppl.jax import cb_loss_with_logits

    logits, index = np.array([-500, -2, 0, 90.0]), np.array([0, 200, 17, 255])
    labels = np.float32(index / 255)
    exact = [
        oracle.cell(eta, k / 256, (k + 1) / 256)[::2] for eta, k in zip(logits, index, strict=True)
    ]
    exact = (
        np.transpose(exact)
        if levels
        else [core.log_prob(logits, labels), labels - core.mean(logits)]
    )
    loss = jax.vmap(jax.value_and_grad(lambda eta, x: cb_loss_with_logits(eta, x, levels=levels)))
    np.testing.assert_allclose(jax.jit(loss)(logits, labels), -np.array(exact), 1e-5, 1e-7)
    with pytest.raises(ValueError, match="must lie"):
        cb_loss_with_logits(logits, index, levels=levels)


@pytest.mark.parametrize("eta", [-5000, -45, -39, 0, 3, 300])
def test_kl_to_a_beta(b, eta):
    def integrand(distance):
        x, other = (1 - distance, distance) if eta > 0 else (distance, 1 - distance)
        log_p = core.log_prob(-abs(float(eta)), distance)
        return np.exp(log_p) * (log_p + 0.5 * np.log(x) - 2 * np.log(other) - np.log(15 / 16))

    points = [1e-6, 1e-4, 1e-3, 0.01, 0.1]
    exact, _ = integrate.quad(integrand, 0, 1, points=points, epsabs=1e-11, epsrel=1e-11, limit=200)
    found = b.kl(
        b.ours.ContinuousBernoulli(logits=b.array(eta)), b.stock.Beta(b.array(0.5), b.array(3))
    )
    assert found.item() == pytest.approx(exact, rel=1e-9 if b.double else 1e-5)


def test_a_rescaled_cb_has_its_entropy_and_scores_both_boundaries(b):
    low, high = np.random.default_rng(0).normal(size=200) - 5, np.linspace(0.1, 7, 200)
    d = b.ours.ContinuousBernoulli(logits=b.array(2)).rescaled(b.array(low), b.array(high))
    np.testing.assert_allclose(b.numpy(d.entropy()), core.entropy(2.0) + np.log(high - low), 1e-5)
    for end, x in ((low, 0.0), (high, 1.0)):
        exact = core.log_prob(2.0, x) - np.log(high - low)
        np.testing.assert_allclose(b.numpy(d.log_prob(b.array(end))), exact, atol=1e-5)


def test_the_links_gradient_keeps_its_digits(b):
    output = b.rounded([-9, -8, -0.12, 0.3, 5, 8, 30])
    found = b.numpy(b.grad(lambda x: 0.7 * core.sinh_link(x))(b.array(output)))
    np.testing.assert_allclose(found, 1.4 * np.cosh(output.clip(-8, 8)), rtol=1e-6)
