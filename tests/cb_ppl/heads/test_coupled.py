"""The coupled logistic mixture, against a table of all pixels that SciPy fills in."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from ...support import shared

LEVELS = 12
PIXELS = np.array(list(itertools.product(range(LEVELS), repeat=3))) / (LEVELS - 1)
# For two components: the locations, the log scales, the coefficients and the weights' logits.
OUTPUT = np.array(
    [
        [[0.3, 0.4, 1.1], [0.8, 0.5, 0.2]],
        [[-2.0, -2.6, -2.2], [-1.5, -3.0, -2.5]],
        [[0.9, 0.2, 0.7], [-0.5, 0.6, 1.2]],
        [[0.4, 9.0, -9.0], [-0.3, 0.0, 0.0]],
    ]
)


def exact(output):
    edges = np.r_[-np.inf, (np.arange(LEVELS - 1) + 0.5) / (LEVELS - 1), np.inf]
    index = np.rint(PIXELS * (LEVELS - 1)).astype(int)
    each = []
    for loc, log_scale, (a, b, c), _ in output.transpose(1, 0, 2):
        red, green, _ = (PIXELS - loc.clip(0, 1)).T
        logistic = stats.logistic(
            loc + np.c_[0 * red, a * red, b * red + c * green], np.exp(log_scale)
        )
        each.append((logistic.cdf(edges[index + 1]) - logistic.cdf(edges[index])).prod(axis=1))
    return special.softmax(output[3, :, 0]) @ each


def coupled(b, output=OUTPUT):
    head = b.ours.Head("logistic", components=2, levels=LEVELS, coupled=True, dim=-1)
    return head(b.array(output).reshape(1, -1))


def test_the_probabilities_are_those_of_the_definition_and_add_up_to_one(b):
    found = np.exp(b.numpy(coupled(b).log_prob(b.array(PIXELS))).sum(axis=1))
    np.testing.assert_allclose(found, exact(OUTPUT), rtol=5e-5, atol=1e-15)
    assert found.sum() == pytest.approx(1, abs=1e-5)


def test_the_draws_follow_them(b32):
    draws = np.rint(b32.numpy(b32.sample(coupled(b32), 40_000))[:, 0] * (LEVELS - 1)).astype(int)
    counts = np.bincount(np.ravel_multi_index(draws.T, [LEVELS] * 3), minlength=len(PIXELS))
    expected = 40_000 * exact(OUTPUT)
    common = expected > 5
    pooled = [np.r_[x[common], x[~common].sum()] for x in (counts, expected)]
    assert stats.chisquare(*pooled).pvalue > 1e-3


@pytest.mark.parametrize("copies", [1, pytest.param(3000, marks=pytest.mark.slow)])
def test_each_channels_own_moments_and_quantiles(b32, copies):
    head = b32.ours.Head("logistic", components=2, levels=LEVELS, coupled=True, dim=-1)
    d, probs = head(b32.array(np.tile(OUTPUT.ravel(), (copies, 1)))), exact(OUTPUT)
    mean = probs @ PIXELS
    np.testing.assert_allclose(b32.numpy(d.mean)[-1], mean, atol=0.003)
    np.testing.assert_allclose(b32.numpy(d.variance)[-1], probs @ (PIXELS - mean) ** 2, rtol=0.03)
    x = np.array([3, 5, 7]) / (LEVELS - 1)
    below = d.cdf(b32.array(x))
    np.testing.assert_allclose(b32.numpy(below)[-1], probs @ (x + 1e-9 >= PIXELS), atol=0.005)
    np.testing.assert_allclose(b32.numpy(d.icdf(below - 1e-4))[-1], x, atol=1e-6)


def test_the_channels_may_lie_on_any_axis(b32):
    first = b32.ours.Head("logistic", components=2, levels=LEVELS, coupled=True, dim=1)
    output, x = np.tile(OUTPUT.reshape(1, -1, 1), 5), PIXELS[100:105].T[None]
    found = b32.numpy(first(b32.array(output)).log_prob(b32.array(x))).sum(axis=1)[0]
    np.testing.assert_allclose(found, np.log(exact(OUTPUT)[100:105]), rtol=1e-5)


def test_only_whole_pixels_can_be_masked(b32):
    d, x = coupled(b32), b32.array([[0, 1, 0], [np.nan] * 3])
    found = b32.numpy(d.log_prob(x, mask=b32.array([[1], [0]]) > 0))
    assert found[0].sum() == pytest.approx(np.log(exact(OUTPUT)[11 * LEVELS]), rel=1e-3)
    assert not found[1].any()
    with pytest.raises(ValueError, match="0 or 3 channels"):
        d.log_prob(x[:1], mask=b32.array([0, 1, 1]) > 0)


def test_what_it_cannot_couple_is_refused(b32):
    for options in ({"family": "cb", "levels": 4}, {}, {"levels": 4, "ends": True}):
        with pytest.raises(ValueError, match="logistic family with levels"):
            b32.ours.Head(**{"family": "logistic", **options}, coupled=True)
    head = b32.ours.Head("logistic", levels=4, coupled=True)
    with pytest.raises(ValueError, match="needs 3 channels, not 2"):
        head(b32.array(np.zeros((1, 6)))).log_prob(b32.array([[0, 0]]))


def test_it_is_chosen_only_where_the_channels_change_together(b32):
    rng = np.random.default_rng(0)
    grey, noise = rng.integers(20, 200, (8, 6, 6, 1)), rng.integers(20, size=(8, 6, 6, 3))

    def choice(pixels):
        return b32.ours.Head.for_data(pixels / 255, dim=-1, levels=256).design.coupled

    assert choice(grey + noise) and not choice(10 * noise + 20)
    assert not choice(np.where(noise == 0, np.nan, grey + noise))


def test_on_photographs_its_start_beats_independent_channels(b32):
    x = np.load(shared("data/cifar10/test.npz"))["images"][:40] / 255
    chosen = b32.ours.Head.for_data(x, dim=-1)
    plain = b32.ours.Head("logistic", components=2, levels=256, dim=-1).start_from(x)

    def nats(head):
        return -head(b32.array(np.zeros(3 * head.outputs))).log_prob(b32.array(x)).mean().item()

    assert chosen.design.coupled and nats(chosen) < nats(plain) - 0.1
