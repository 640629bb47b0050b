"""Each distribution under `pyro.contrib.funsor`. `test_funsor.py` runs these in a new process."""

import numpy as np
import pytest
from pyro.contrib import funsor as ppl
from pyro.contrib.funsor import infer
from scipy import special

from .programs import FEW, OFFSETS, Guided, assert_close, differences

PRIOR = np.array([0.3, 0.7])


def factor(b, reward):
    """funsor lacks Pyro's own, and an exponential's log density at −r is r."""
    ppl.sample("reward", b.stock.Exponential(1.0, validate_args=False), obs=-reward)


def elbo_and_gradient(b, model, guide, at):
    at = b.array(at).requires_grad_()
    elbo = -infer.TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(model, guide, at)
    return elbo.item(), b.numpy(b.torch.autograd.grad(elbo, at)[0])


@pytest.mark.parametrize("shape", ["plate", "event", "mask"])
def test_as_the_likelihood_of_an_enumerated_mixture(pyro32, case, shape):
    b, kept = pyro32, np.array([1, 0, 1, 1]) if shape == "mask" else np.ones(FEW)

    def model(w):
        z = ppl.sample("z", b.stock.Categorical(b.array(PRIOR)), infer={"enumerate": "parallel"})
        if shape == "event":
            d = case.make(b, w[z][..., None] + b.array(OFFSETS))
            return ppl.sample("x", d.to_event(1), obs=b.array(case.values))
        with ppl.plate("values", FEW, dim=-1):
            d = case.make(b, w[z] + b.array(OFFSETS))
            d = d.mask(b.array(kept) > 0) if shape == "mask" else d
            return ppl.sample("x", d, obs=b.array(case.values))

    def exact(w):
        each = [
            [
                case.exact(p + offset, [x]).item()
                for offset, x in zip(OFFSETS, case.values, strict=True)
            ]
            for p in w
        ]
        return special.logsumexp(each @ kept, b=PRIOR)

    at = {"w": case.parameters[1:]}
    value, gradient = elbo_and_gradient(b, model, lambda w: None, at["w"])
    assert_close(value, exact(**at))
    assert_close(gradient, differences(exact, at)["w"])


def test_in_the_guide(pyro32, case):
    b, setting = pyro32, Guided(case, 4000)

    def site(p):
        return ppl.sample("x", case.make(b, p))

    def model(at):
        with ppl.plate("values", setting.count, dim=-1):
            factor(b, setting.reward(site(at[1])))

    def guide(at):
        with ppl.plate("values", setting.count, dim=-1):
            site(at[0])

    at = list(setting.params.values())
    d = case.make(b, b.array(case.parameters))
    if not d.has_rsample:
        with pytest.raises(ValueError, match="Use TraceGraph_ELBO"):
            elbo_and_gradient(b, model, guide, at)
        return
    value, gradient = elbo_and_gradient(b, model, guide, at)
    value_sd, gradient_sd = setting.spreads()
    errors = 4.5 / setting.count**0.5
    assert abs(value / setting.count - setting.exact(**setting.params)) < errors * value_sd
    exact = differences(setting.exact, setting.params)
    for found, name in zip(gradient / setting.count, exact, strict=True):
        assert abs(found - exact[name]) < errors * gradient_sd[name]


def test_as_an_enumerated_latent(pyro32, case):
    b, points = pyro32, case.measure.points
    if points.dtype.kind != "i":
        pytest.skip("it cannot be enumerated")

    def model(p):
        with ppl.plate("values", 2, dim=-1):
            index = ppl.sample("index", case.make(b, p), infer={"enumerate": "parallel"})
            factor(b, index / 2)

    def exact(p):
        return 2 * special.logsumexp(case.exact(p, points) + points / 2)

    at = {"p": case.parameters[2]}
    value, gradient = elbo_and_gradient(b, model, lambda p: None, at["p"])
    assert_close([value, gradient], [exact(**at), differences(exact, at)["p"]])


def test_the_density_is_ours_and_not_that_of_torchs_class(pyro32):
    def model(logits):
        ppl.sample("x", pyro32.ours.ContinuousBernoulli(logits=logits), obs=pyro32.array(0.0))

    assert_close(elbo_and_gradient(pyro32, model, lambda _: None, -500.0), [np.log(500), -1 / 500])
