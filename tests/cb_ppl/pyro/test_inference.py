import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import infer
from pyro.infer import autoguide
from torch.testing import assert_close

from cb_ppl import core
from cb_ppl.pyro import (
    Binned,
    CBeta,
    ContinuousBernoulli,
    LogitCBeta,
    MixedContinuousBinomial,
    ZeroOneInflated,
)

X = torch.tensor([0.0, 0.1, 0.2, 0.7])


def test_it_has_every_public_name_of_torchs_class():
    theirs = dist.ContinuousBernoulli(0.3)
    ours = ContinuousBernoulli(0.3, None, (0.1, 0.9), True)
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))
    for name in ("probs", "logits", "mean", "variance", "stddev"):
        assert_close(getattr(ours, name), getattr(theirs, name))
    for name in ("log_prob", "cdf", "icdf"):
        assert_close(getattr(ours, name)(X), getattr(theirs, name)(X))
    assert_close(ours.perplexity(), theirs.perplexity())
    assert ours.param_shape == theirs.param_shape
    assert "probs" in repr(ours)


def test_sample_and_rsample_draw_the_same_values():
    d = ContinuousBernoulli(logits=torch.tensor([-1e6, -3, 0, 1e-3, 50]).requires_grad_())
    draws = [(torch.manual_seed(0), draw((1000,)))[1] for draw in (d.sample, d.rsample)]
    assert [draw.requires_grad for draw in draws] == [False, True]
    assert_close(*draws, atol=1e-4, rtol=1e-4)


def test_values_outside_are_errors():
    with pytest.raises(ValueError, match=r"\[0, 1\], but found 1.2"):
        ContinuousBernoulli(0.3).log_prob(torch.tensor([0.5, 1.2]))


def test_infinite_divergences():
    for wider in (dist.Normal(0.0, 1.0), dist.Exponential(1.0), dist.Gamma(1.0, 1.0)):
        assert torch.distributions.kl_divergence(wider, ContinuousBernoulli(0.3)) == torch.inf


def latent(logits):
    def program():
        with pyro.plate("three", 3):
            pyro.sample("z", ContinuousBernoulli(logits=logits()))

    return program


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["TraceMeanField_ELBO", "JitTraceMeanField_ELBO"])
def test_the_kl_is_analytic_inside_a_plate(name):
    guide = latent(lambda: pyro.param("q", torch.tensor(-500.0)))
    loss = getattr(infer, name)().differentiable_loss(latent(lambda: 0.0), guide)
    assert loss.item() == pytest.approx(3 * 5.214608, rel=1e-6)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "name", ["Trace_ELBO", "JitTrace_ELBO", "TraceEnum_ELBO", "JitTraceEnum_ELBO"]
)
@pytest.mark.filterwarnings("ignore:TraceEnum_ELBO found no sample sites")
def test_svi_moves_a_guide_from_zero_to_the_prior(name):
    guide = latent(lambda: pyro.param("q", torch.tensor(0.0)))
    elbo = getattr(infer, name)(100, max_plate_nesting=1, vectorize_particles=True)
    adam = pyro.optim.ClippedAdam({"lr": 0.3, "lrd": 0.98})
    svi = infer.SVI(latent(lambda: -4.0), guide, adam, elbo)
    for _ in range(150):
        svi.step()
    assert pyro.param("q").item() == pytest.approx(-4, abs=0.3)


def test_masks_events_and_mixtures():
    logits, mask = torch.tensor([-3.0, 8.0]), X > 0.05

    def model():
        with pyro.plate("rows", 4), pyro.poutine.mask(mask=mask):
            k = pyro.sample("k", dist.Bernoulli(0.25), infer={"enumerate": "parallel"})
            pyro.sample("x", ContinuousBernoulli(logits=logits[k.long()]), obs=X)

    weights = torch.tensor([0.75, 0.25])
    exact = (core.log_prob(logits, X[:, None]).exp() @ weights).log()[mask].sum()
    mixture = dist.MixtureSameFamily(dist.Categorical(weights), ContinuousBernoulli(logits=logits))
    assert_close(mixture.expand((4,)).mask(mask).to_event(1).log_prob(X), exact)
    loss = infer.TraceEnum_ELBO(max_plate_nesting=1).loss(model, lambda: None)
    assert -loss == pytest.approx(exact.item(), rel=1e-5)


@pytest.mark.parametrize(
    "guide", [autoguide.AutoNormal, autoguide.AutoDelta, autoguide.AutoMultivariateNormal]
)
def test_autoguides_and_predictive(guide):
    def model(x=None):
        probs = pyro.sample("probs", CBeta(2.0, 2.0, 1.0))
        psi = pyro.sample("psi", ContinuousBernoulli(logits=1.0))
        with pyro.plate("rows", 4):
            pyro.sample("x", MixedContinuousBinomial(psi, probs=probs, max_order=5), obs=x)

    guide = guide(model)
    assert torch.tensor(
        infer.SVI(model, guide, pyro.optim.Adam({}), infer.Trace_ELBO()).step(X)
    ).isfinite()
    assert infer.Predictive(model, guide=guide, num_samples=3)()["x"].shape == (3, 4)


@pytest.mark.slow
def test_nuts_on_a_latent_value():
    chain = infer.MCMC(infer.NUTS(latent(lambda: -20.0)), 300, 100, disable_progbar=True)
    chain.run()
    assert chain.get_samples()["z"].mean().item() == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (CBeta, CBeta(2.0, 1.5, 1.0)),
        (CBeta, dist.Beta(2.0, 1.5)),
        (LogitCBeta, LogitCBeta(2.0, 1.5, 1.0)),
    ],
)
def test_conjugate_update(make, other):
    prior, at = make(3.0, 2.0, 4.0), X[1:]
    product, log_normalizer = prior.conjugate_update(other)
    assert_close(prior.log_prob(at) + other.log_prob(at), product.log_prob(at) + log_normalizer)
    with pytest.raises(NotImplementedError, match="posterior"):
        prior.conjugate_update(ContinuousBernoulli(0.3))


def test_a_binned_latent_is_enumerated():
    cell = Binned(ContinuousBernoulli(logits=-2.0), 4)

    def model():
        with pyro.plate("rows", 4):
            k = pyro.sample("k", cell, infer={"enumerate": "parallel"})
            pyro.sample("x", ZeroOneInflated(ContinuousBernoulli(logits=k - 1.0), -1.0), obs=X)

    k = torch.arange(4.0)[:, None]
    joint = cell.log_prob(k) + ZeroOneInflated(ContinuousBernoulli(logits=k - 1), -1.0).log_prob(X)
    loss = infer.TraceEnum_ELBO(max_plate_nesting=1).loss(model, lambda: None)
    assert -loss == pytest.approx(joint.logsumexp(0).sum().item(), rel=1e-5)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda p: Binned(ContinuousBernoulli(logits=p), 5), torch.tensor([0, 0, 1, 2])),
        (lambda p: ZeroOneInflated(dist.Beta(2.0, 3.0), p, -1.0), X),
    ],
)
def test_wrappers_in_mixtures_svi_and_nuts(make, x):
    logits, weights = torch.tensor([-2.0, 1]), torch.tensor([0.25, 0.75])
    mixture = dist.MixtureSameFamily(dist.Categorical(weights), make(logits))
    assert_close(mixture.log_prob(x).exp(), make(logits).log_prob(x[:, None]).exp() @ weights)
    assert mixture.sample((3,)).shape == (3,)

    def model(x=None):
        p = pyro.sample("p", dist.Normal(0.0, 3.0))
        with pyro.plate("rows", 4):
            pyro.sample("x", make(p), obs=x)

    grid = torch.linspace(-12, 12, 2401)
    posterior = (make(grid).log_prob(x[:, None]).sum(0) - grid**2 / 18).softmax(0)
    guide = autoguide.AutoDelta(model)
    svi = infer.SVI(
        model, guide, pyro.optim.ClippedAdam({"lr": 0.5, "lrd": 0.98}), infer.Trace_ELBO()
    )
    for _ in range(120):
        svi.step(x)
    assert guide()["p"].item() == pytest.approx(grid[posterior.argmax()].item(), abs=0.05)
    chain = infer.MCMC(infer.NUTS(model), 100, 50, disable_progbar=True)
    chain.run(x)
    assert chain.get_samples()["p"].mean().item() == pytest.approx(
        (posterior @ grid).item(), abs=0.8
    )
    assert infer.Predictive(model, chain.get_samples())()["x"].shape == (100, 4)
