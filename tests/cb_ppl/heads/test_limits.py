"""Heads at their bounds, with unusual data, and when they are frozen or stored."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_ppl.heads import choose
from cb_ppl.survey import Tally

torch = pytest.importorskip("torch")

from cb_ppl.torch import ContinuousBernoulli, Head  # noqa: E402


def gradient(backend, family, output, x, rows=1):
    """Return the gradient of the first row's score. Many rows reach the compiled kernels."""
    if backend == "numpyro":
        import jax

        from cb_ppl.jax import Head as JaxHead

        score = lambda output: JaxHead(family)(output[None]).log_prob(np.float32([[x]])).sum()  # noqa: E731
        return np.asarray(jax.grad(score)(np.float32(output)))
    outputs = torch.tensor([output] * rows, requires_grad=True)
    Head(family)(outputs).log_prob(torch.full((rows, 1), x)).sum().backward()
    return outputs.grad[0].numpy()


@pytest.mark.parametrize(
    ("family", "beyond", "at_the_bound"),
    [
        ("logistic", [0.5, -9.5], [0.5, -9.0]),
        ("logistic", [0.5, 7.0], [0.5, 5.0]),
        ("beta", [13.0, 1.0], [12.0, 1.0]),
        ("beta", [-14.0, 1.0], [-12.0, 1.0]),
    ],
)
def test_a_gradient_leads_back_from_beyond_a_bound(backend, family, beyond, at_the_bound):
    inwards = np.subtract(at_the_bound, beyond)
    expected = gradient(backend, family, np.add(at_the_bound, inwards / 1e4).tolist(), 0.4)
    expected = expected / (1 + np.abs(inwards)) ** 2
    for rows in (1, 2**14) if backend == "pyro" else (1,):
        found = gradient(backend, family, beyond, 0.4, rows)
        assert found @ inwards > 0
        np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("rows", [1, 2**14])
def test_a_logistic_can_fit_inside_a_level_of_16_bits(rows):
    x = torch.full((rows, 1), 100 / 65535)
    output = torch.cat([x, torch.full_like(x, -12)], dim=1)
    head = Head("logistic", levels=65536)

    def exact(log_scale):
        return np.log(2 * stats.logistic.cdf(0.5 / 65535, scale=np.exp(log_scale)) - 1)

    loaded = Head("logistic", levels=65536)
    loaded.load_state_dict(head.state_dict())
    loaded.load_state_dict({}, strict=False)
    assert loaded(output).log_prob(x)[0].item() == pytest.approx(exact(-12), abs=1e-3)
    # A state of release 0.3 keeps its scores, also when it is saved again.
    loaded.load_state_dict({"start": torch.zeros(())})
    head.load_state_dict(loaded.state_dict())
    assert head(output).log_prob(x)[0].item() == pytest.approx(exact(-9), abs=1e-3)


def test_frozen_bins_stay_frozen_in_pyro_and_a_called_head_pickles():
    heads = pytest.importorskip("cb_ppl.pyro")
    frozen = heads.Head(levels=4, cells="learned", name="frozen").requires_grad_(False)
    trained = heads.Head(levels=4, cells="learned")
    for head in (frozen, trained):
        head(torch.zeros(2, 1))
        assert pickle.loads(pickle.dumps(head)).widths.requires_grad == (head is trained)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_loads_into_a_head_that_knows_its_channels(tmp_path):
    from torch.distributed import checkpoint

    started, fresh = Head("beta").start_from(torch.rand(9, 3)), Head("beta", channels=3)
    checkpoint.save(started.state_dict(), checkpoint_id=tmp_path, no_dist=True)
    checkpoint.load(fresh.state_dict(), checkpoint_id=tmp_path, no_dist=True)
    assert torch.equal(fresh.start, started.start)


def test_masked_and_nullable_values_are_missing(b32):
    x = np.array([[0.2, 0.4], [np.nan, 0.7], [0.35, 0.123]])
    nullable = pd.DataFrame(x).astype("Float64")
    head = b32.ours.Head.for_data(nullable)
    np.testing.assert_array_equal(head.start, b32.ours.Head.for_data(x).start)
    d = head(b32.array(np.zeros((3, 2 * head.outputs))))
    expected = d.log_prob(x, mask=~np.isnan(x))
    hiding = np.ma.array(np.nan_to_num(x, nan=0.9), mask=np.isnan(x))
    np.testing.assert_array_equal(d.log_prob(hiding), expected)
    np.testing.assert_array_equal(d.log_prob(nullable, mask=nullable.notna()), expected)


def test_a_distribution_with_no_mask_refuses_masked_values():
    with pytest.raises(ValueError, match="masked values"):
        ContinuousBernoulli(logits=1.0).log_prob(np.ma.array([0.2, 0.9], mask=[False, True]))


@pytest.mark.parametrize("last", [0.999, 1.0])
def test_doubles_next_to_one_are_scored_by_a_float32_beta(b32, last):
    x = np.array([[1 - 1e-10], [1 - 3e-9], [1 - 1e-7], [last]])
    head = b32.ours.Head.for_data(x)
    d = head(b32.array(np.zeros((4, head.outputs))))
    a, b, *odds = np.exp(np.asarray(head.start, float))
    expected = stats.beta.logpdf(x[:3], a, b) - np.log1p(sum(odds))
    np.testing.assert_allclose(d.log_prob(x)[:3], expected, rtol=1e-5)


def test_a_single_exact_end_gets_its_mass():
    x = np.random.default_rng(0).beta(2, 2, (1000, 1))
    assert not choose(Tally.of(x), levels=0).ends
    x[0] = 0
    assert choose(Tally.of(x), levels=0).ends
