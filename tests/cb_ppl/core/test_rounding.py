"""Inputs as networks give them: just outside [0, 1], in half precision, or masked."""

from importlib import import_module

import numpy as np
import pytest

from ... import oracle


@pytest.fixture
def losses(backend):
    module = import_module({"pyro": "cb_ppl.torch", "numpyro": "cb_ppl.jax"}[backend])
    return module.cb_loss_with_logits, module.cc_loss_with_logits


@pytest.mark.parametrize("levels", [None, 256])
def test_a_target_that_rounding_took_past_a_boundary_counts_as_that_end(b, losses, levels):
    def loss(target):
        return losses[0](b.array([1e4, -1e4]), b.array(target), levels=levels).sum().item()

    assert loss([1.0000001, -1e-8]) == loss([1, 0])
    with pytest.raises(ValueError, match=r"found 1\.00001 "):
        loss([1.00001, 0])


@pytest.mark.parametrize("transformed", [False, True])
def test_a_part_with_a_logit_of_minus_infinity_is_left_out(b, losses, transformed):
    logits = b.array([[1, -np.inf, -2, 0.5], [-np.inf, -np.inf, 3, -np.inf]])
    shares = b.array([[0.25, 0, 0.25, 0.5], [0, 0, 1, 0]])

    def loss(logits):
        rows = logits[:, None], shares[:, None]
        each = b.vmap(losses[1])(*rows) if transformed else losses[1](logits, shares)
        return each.mean()

    log_z, first, last, *_ = oracle.simplex(1, -2, 0.5)
    assert 2 * loss(logits).item() == pytest.approx(log_z, abs=1e-5)
    slopes = [[first - 0.25, 0, 0.75 - first - last, last - 0.5], [0, 0, 0, 0]]
    np.testing.assert_allclose(2 * b.numpy(b.grad(loss)(logits)), slopes, atol=1e-5)
    assert losses[1](logits, b.array(np.full((2, 4), 0.25))).mean().item() == np.inf


@pytest.mark.parametrize("half", [pytest.param("float16", marks=pytest.mark.slow), "bfloat16"])
@pytest.mark.slow_to_compile
def test_proportions_in_half_precision_are_taken(b64, backend, half):
    shares = b64.array(np.random.default_rng(0).dirichlet(np.ones(7), 50))
    shares = shares.to(getattr(b64.torch, half)) if backend == "pyro" else shares.astype(half)
    kind, flat = b64.ours.ContinuousCategorical, b64.array(np.zeros(7))
    np.testing.assert_allclose(b64.numpy(kind(logits=flat).log_prob(shares)), np.log(720))
    for d in (kind(probs=shares), kind.from_mean(shares), kind.fit(shares)):
        np.testing.assert_allclose(b64.numpy(d.mean).sum(axis=-1), 1, rtol=1e-5)
