import numpy as np
import pyro
import pytest
import torch
from pyro.contrib.autoname import scope
from scipy import integrate, stats
from torch import nn
from torch.testing import assert_close

from cb_models.data import load_data
from cb_models.support.choices import VAE_COMPARISONS, VAE_HEADS
from cb_models.vae import VAE, Settings
from cb_models.vae.comparisons import COMPARISONS
from cb_models.vae.evaluation import bits_per_dim, bounds, inception_score
from cb_models.vae.trainer import Batch, Objective
from cb_ppl import core

X = torch.rand(6, 12, generator=torch.Generator().manual_seed(0))
SMALL = {"hidden_dim": 8, "latent_dim": 2}
FOR_ANY_SHAPE = [name for name, options in VAE_HEADS.items() if not options.coupled]


def loss(vae, x=X):
    torch.manual_seed(1)
    return Objective(vae)(Batch(x))


@pytest.mark.parametrize("options", [{}, {"flows": 2, "beta": 3.0}, {"analytic_kl": True}])
def test_our_trainer_has_the_loss_and_gradients_of_plain_svi(options):
    vae = VAE(12, settings=Settings(**SMALL, **options))
    ours = loss(vae)
    gradients = torch.autograd.grad(ours, list(vae.parameters()))
    assert not list(pyro.get_param_store())

    seen = {}
    elbo = pyro.infer.TraceMeanField_ELBO() if "analytic_kl" in options else pyro.infer.Trace_ELBO()
    svi = pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), elbo)
    svi.optim = lambda weights: seen.update({weight: weight.grad.clone() for weight in weights})
    torch.manual_seed(1)
    assert svi.step(X) == pytest.approx(ours.item(), rel=1e-6)
    assert_close([seen[weight] for weight in vae.parameters()], list(gradients))


def test_svi_trains_own_networks_and_a_second_vae():
    class Encoder(nn.Linear):
        def forward(self, x):
            return super().forward(x), torch.ones(2)

    for _ in range(2):
        vae = VAE(12, encoder=Encoder(12, 2), decoder=nn.Linear(2, 12), latent_dim=2)
        before = [weight.clone() for weight in vae.parameters()]
        pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO()).step(X)
        assert not any(map(torch.equal, before, vae.parameters()))


@pytest.mark.parametrize("name", [*FOR_ANY_SHAPE, *VAE_COMPARISONS])
def test_every_likelihood_is_scored_by_a_normalised_distribution(name):
    vae = VAE(1, likelihood=name, levels=5, **SMALL).double()
    likelihood = vae.likelihood
    output = torch.linspace(0.4, 1, likelihood.outputs, dtype=torch.float64)[None]
    d = likelihood.distribution(output)
    if likelihood.discrete:
        every = torch.linspace(
            0, 1, 2 if d.support is pyro.distributions.constraints.boolean else 5
        )
        mass = d.log_prob(every.double()[:, None, None]).exp().sum().item()
    else:
        ends = (-20, 20) if d.support is pyro.distributions.constraints.real else (0, 1)
        mass, _ = integrate.quad(
            lambda x: d.log_prob(output.new_tensor(x)).exp().item(), *ends, points=[0.4]
        )
    assert mass == pytest.approx(1, abs=1e-6)
    vae = VAE(12, likelihood=name, levels=5, **SMALL)
    x = (4 * X).round() / 4 if likelihood.discrete else X
    gradients = torch.autograd.grad(loss(vae, x), list(vae.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", ["gaussian-truncated", "beta"])
def test_our_own_densities_match_scipy(name):
    d = VAE(1, likelihood=name, **SMALL).likelihood.distribution(torch.tensor([[0.5, -1.0]]))
    if name == "beta":
        peer = stats.beta(np.exp(0.5), np.exp(-1))
    else:
        loc, scale = d.loc.item(), d.scale.item()
        peer = stats.truncnorm(-loc / scale, (1 - loc) / scale, loc, scale)
    assert d.log_prob(torch.tensor(0.3)).item() == pytest.approx(peer.logpdf(0.3), rel=1e-5)
    assert stats.kstest(d.sample((2000,)).ravel(), peer.cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (5, 8), (8, 7, 3), (2, 3, 3)])
@pytest.mark.parametrize("network", ["dense", "conv"])
def test_any_height_and_width(shape, network):
    vae = VAE(shape, network=network, likelihood="beta", **SMALL)
    assert vae.outputs(torch.zeros(4, 3, 2)).shape == (4, 3, 2 * np.prod(shape))
    assert vae.decode(torch.zeros(4, 3, 2)).shape == (4, 3, *shape)
    assert loss(vae, torch.rand(2, *shape)).isfinite()


def test_missing_cells_leave_the_likelihood():
    vae, x = VAE(12, **SMALL), X.clone()
    x[:, 3] = torch.nan
    loss(vae, x).backward()
    assert (vae.decoder.bias.grad != 0).tolist() == [column != 3 for column in range(12)]
    assert all(weight.grad.isfinite().all() for weight in vae.parameters())


def test_logits_are_unbounded_unless_clipped():
    output = torch.tensor([-200.0, 1, 200])
    assert_close(VAE(3).likelihood.logits(output)[1], 2 * output[1].sinh())
    assert 1e5 < VAE(3).likelihood.logits(output)[2] < torch.inf
    assert VAE(3, max_logit=9.21).likelihood.logits(output).abs().max() == pytest.approx(9.21)


def test_the_correction_makes_lambda_the_mean():
    output = torch.tensor([[-12.0, -1, 0, 3]])
    assert_close(
        COMPARISONS["bernoulli-corrected"]().mean(output), output.sigmoid(), rtol=1e-5, atol=0
    )


def test_dropout_has_its_rate():
    kept = VAE(1, dropout=0.1, **SMALL).encoder.layers[2](torch.ones(200_001))
    assert (kept == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert kept.mean() == pytest.approx(1, abs=0.003)


def test_equation_12():
    """The CB's ELBO is the Bernoulli objective plus the expected sum of log C."""
    cb, bernoulli = (
        VAE(12, likelihood=name, link="identity", **SMALL) for name in ("cb", "bernoulli")
    )
    bernoulli.load_state_dict(cb.state_dict())
    torch.manual_seed(1)
    log_c = core.log_normalizing_constant(cb.outputs(cb.posterior(X).rsample())).sum()
    assert_close(-loss(cb), -loss(bernoulli) + log_c)
    assert log_c > X.numel() * np.log(2)


def test_equation_11_is_no_equality():
    """Training on grey data is not training on binary draws of it: the guide sees other inputs."""
    vae = VAE(1, likelihood="bernoulli", **SMALL)
    for weight in vae.parameters():
        nn.init.normal_(weight)

    def reconstruction(seen, scored):
        torch.manual_seed(0)
        z = vae.posterior(torch.tensor([[seen]])).sample((50_000,))
        return vae.likelihood.objective(vae.outputs(z)).log_prob(torch.tensor(scored)).mean().item()

    grey = reconstruction(0.5, 0.5)
    assert (reconstruction(0.5, 0.0) + reconstruction(0.5, 1.0)) / 2 == pytest.approx(
        grey, rel=1e-4
    )
    assert abs((reconstruction(0.0, 0.0) + reconstruction(1.0, 1.0)) / 2 - grey) > 0.05 * abs(grey)


def test_the_importance_weighted_estimate_against_quadrature():
    vae = VAE(12, decoder=nn.Linear(1, 12), latent_dim=1, hidden_dim=8)
    nn.init.normal_(vae.decoder.weight, std=2)
    z = np.linspace(-8, 8, 801)
    logits = vae.outputs(torch.tensor(z[:, None]).float()).detach().double().numpy()
    joint = np.exp(core.log_prob(logits, X.numpy()[:, None]).sum(axis=-1)) * stats.norm.pdf(z)
    exact = np.log(integrate.simpson(joint, x=z))
    table = bounds(vae, load_data(X.numpy()).train, draws=50_000)
    np.testing.assert_allclose(table.log_likelihood, exact, atol=0.03)
    assert (table.elbo < exact - 0.1).all()


@pytest.mark.parametrize(
    ("name", "bits"), [("cb", 8), ("categorical", 8), ("bernoulli-binarised", 1)]
)
def test_a_flat_decoder_costs_the_datas_own_bits(name, bits):
    vae = VAE(12, likelihood=name, **SMALL)
    for weight in vae.parameters():
        nn.init.zeros_(weight)
    vae.encoder.layers[-1].bias.data[2:] = np.log(np.e - 1)  # a scale of 1
    assert bits_per_dim(vae, bounds(vae, load_data((255 * X).byte()).train)) == pytest.approx(
        bits, 1e-5
    )


def test_the_inception_score_at_its_extremes():
    assert inception_score(np.eye(10)) == pytest.approx(10)
    assert inception_score(np.full((5, 10), 0.1)) == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"activation": "relu"}])
def test_the_numpyro_pair_has_the_same_elbo_and_trains(options):
    jax, numpyro = pytest.importorskip("jax"), pytest.importorskip("numpyro")
    from cb_models.vae.numpyro import VAE as NumPyroVAE

    vae, twin, x = VAE(12, **SMALL, **options), NumPyroVAE(12, **SMALL, **options), X.numpy()
    nn.init.normal_(vae.decoder.bias)
    params, key = twin.params_from(vae.state_dict()), jax.random.key(0)
    guide = numpyro.handlers.seed(numpyro.handlers.substitute(twin.guide, params), key)
    z = numpyro.handlers.trace(guide).get_trace(x)["z"]["value"]
    theirs = numpyro.infer.Trace_ELBO().loss(
        key, params, twin.model, numpyro.handlers.substitute(twin.guide, {"z": z}), x
    )
    fixed = pyro.poutine.Trace()
    fixed.add_node("z", type="sample", value=torch.tensor(np.array(z)), is_observed=False, infer={})
    ours = pyro.infer.Trace_ELBO().loss(vae.model, pyro.poutine.replay(vae.guide, fixed), X)
    assert float(theirs) == pytest.approx(ours, rel=1e-5)

    svi = numpyro.infer.SVI(
        twin.model, twin.guide, numpyro.optim.Adam(0.01), numpyro.infer.Trace_ELBO()
    )
    losses = svi.run(key, 200, x**4, progress_bar=False).losses
    assert losses[-20:].mean() < losses[:5].mean() - 10


def test_two_vaes_in_one_model_both_train():
    pair = {"first": VAE(12, **SMALL), "second": VAE(12, **SMALL)}
    before = [weight.clone() for vae in pair.values() for weight in vae.parameters()]

    def both(part):
        def program(x):
            for name, vae in pair.items():
                with scope(prefix=name), pyro.poutine.block(hide=["items", f"{name}/items"]):
                    getattr(vae, part)(x)

        return program

    svi = pyro.infer.SVI(both("model"), both("guide"), pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    svi.step(X)
    after = [weight for vae in pair.values() for weight in vae.parameters()]
    assert not any(map(torch.equal, before, after))
    assert pyro.param("vae.decoder.bias") is pair["first"].decoder.bias


def test_channels_first_is_not_taken_for_channels_last():
    with pytest.raises(ValueError, match="permute"):
        VAE((4, 4, 3), **SMALL).guide(torch.rand(2, 3, 4, 4))
    assert VAE((4, 4), **SMALL).encode(torch.rand(2, 1, 4, 4)).shape == (2, 2)


@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "cb-binned"},
        {"likelihood": "cb-inflated", "cells": "learned"},
        {"likelihood": "cb-inflated", "levels": 0},
        {"likelihood": "cb-mixture", "cells": "learned", "components": 4},
        {"likelihood": "cb-mixture", "levels": 0},
        {"likelihood": "cobin"},
        {"likelihood": "cobin-local"},
        {"likelihood": "logistic", "levels": 256},
        {"likelihood": "logistic", "levels": 0},
        {"likelihood": "logistic", "cells": "learned"},
        {"likelihood": "logistic-mixture", "levels": 256, "ends": True},
        {"likelihood": "cobin", "ends": True, "cells": "learned"},
        {"likelihood": "beta", "ends": True},
    ],
    ids=str,
)
def test_means_draws_and_scores_of_the_newer_likelihoods_agree(options):
    likelihood = VAE(2, **{"levels": 5, **SMALL, **options}).likelihood
    for weight in likelihood.weights.values():
        nn.init.normal_(weight, 0.1, 0.05)
    output = 0.7 * torch.randn(1, 2 * likelihood.outputs)
    with torch.no_grad():
        d, mean = likelihood.distribution(output), likelihood.mean(output)
        draws = d.sample((20_000,))
        assert_close(draws.mean(dim=0), mean, atol=0.01, rtol=0)
        if likelihood.discrete:
            every = torch.linspace(0, 1, likelihood.levels)[:, None, None]
            exact = (d.log_prob(every).exp() * every).sum(dim=0)
            assert_close(mean, exact, atol=1e-5, rtol=0)


def test_the_logistic_matches_scipy():
    likelihood = VAE(1, likelihood="logistic", levels=4, **SMALL).likelihood
    d = likelihood.distribution(torch.tensor([[0.25, -1.0]]))
    cdf = stats.logistic(0.25, np.exp(-1)).cdf([-np.inf, 1 / 6, 3 / 6, 5 / 6, np.inf])
    np.testing.assert_allclose(d.log_prob(torch.arange(4.0) / 3).exp()[0], np.diff(cdf), rtol=1e-5)


@pytest.mark.parametrize("name", FOR_ANY_SHAPE)
def test_with_ends_the_site_holds_the_levels(name):
    vae, levels = VAE(12, likelihood=name, ends=True, levels=5, **SMALL), (4 * X).round()
    site = pyro.poutine.trace(vae.model).get_trace(levels / 4).nodes["x"]
    assert_close(site["value"], levels / 4)
    assert set(site["fn"].sample().unique().tolist()) <= {0, 0.25, 0.5, 0.75, 1}
    each = vae.likelihood.distribution(vae.outputs(torch.zeros(1, 2)))
    total = each.log_prob(torch.linspace(0, 1, 5)[:, None, None]).exp().sum(dim=0)
    assert_close(total, torch.ones(1, 12))


def test_a_run_may_have_more_levels_than_sixteen_bits_hold():
    assert loss(VAE(12, likelihood="cb-binned", levels=100_001, **SMALL), X.round(decimals=2)) > 0


def test_values_off_the_levels_are_not_rounded_silently():
    with pytest.raises(ValueError, match="levels=0"):
        VAE(12, likelihood="cb-mixture", **SMALL).model(X)
    with pytest.raises(ValueError, match="needs data that lies on levels"):
        VAE(12, settings=Settings(likelihood="cb-binned", warp=0.1))
