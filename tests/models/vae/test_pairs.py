"""The Pyro pair, as a user treats one of Pyro's own examples."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from torch import nn
from torch.testing import assert_close

from cb_models.vae import VAE, train
from cb_ppl.pyro import ContinuousBernoulli, Head

from ..pairs import cb_log_prob, copied, private_imports

X = torch.randint(17, (20, 6), generator=torch.Generator().manual_seed(0)) / 16
SMALL = {"hidden_dim": 8, "latent_dim": 2}


def fit(model, guide, steps, rate=0.05):
    svi = SVI(model, guide, pyro.optim.Adam({"lr": rate}), Trace_ELBO())
    return [svi.step(X) for _ in range(steps)]


def test_a_copy_of_the_file_fits_with_another_prior(tmp_path):
    assert not private_imports("cb_models.vae.pyro")
    other = 'pyro.sample("z", dist.Laplace(torch.full((2,), 3.0), 0.2).to_event(1))'
    changes = ('pyro.sample("z", self.prior())', other), ("import pyro\n", "import pyro, torch\n")
    vae = copied("cb_models.vae.pyro", tmp_path, *changes).VAE(6, **SMALL)
    fit(vae.model, vae.guide, 150)
    assert_close(vae.encode(X).mean(dim=0), torch.full((2,), 3.0), atol=0.2, rtol=0)


def test_the_site_is_a_continuous_bernoulli_with_a_log_likelihood_for_each_row():
    decoder, z = nn.Linear(2, 6), torch.randn(20, 2)
    vae = VAE(6, decoder=decoder, **SMALL)
    site = pyro.poutine.trace(pyro.condition(vae.model, {"z": z})).get_trace(X).nodes["x"]
    assert type(site["fn"].base_dist) is ContinuousBernoulli
    expected = cb_log_prob(decoder(z).detach().double().numpy(), X.numpy()).sum(axis=1)
    np.testing.assert_allclose(site["fn"].log_prob(X).detach(), expected, atol=1e-5)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("likelihood", ["cb", "cb-mixture", Head("logistic", levels=17, dim=-1)])
def test_draws_are_in_the_datas_units(likelihood, parallel):
    vae = VAE(6, likelihood=likelihood, levels=17, **SMALL)
    draws = Predictive(vae.model, num_samples=400, parallel=parallel)(None, size=5)
    assert draws["x"].shape == (400, 5, 6)
    means = vae.decode(draws["z"]).detach()
    assert_close(draws["x"].mean(dim=(0, 1)), means.mean(dim=(0, 1)), atol=0.04, rtol=0)
    assert 0 <= draws["x"].min() < draws["x"].max() <= 1
    if likelihood != "cb":
        assert torch.equal(draws["x"], (16 * draws["x"]).round() / 16)


def test_any_prior_is_an_argument():
    vae = VAE(6, prior=dist.Normal(torch.tensor([5.0, -5, 0]), 0.1).to_event(1), hidden_dim=8)
    z = Predictive(vae.model, num_samples=1)(None, size=500)["z"][0]
    assert_close(z.mean(dim=0), torch.tensor([5.0, -5, 0]), atol=0.02, rtol=0)


@pytest.mark.parametrize("prior", [dist.Gamma(torch.full((3,), 9.0), 1), dist.Uniform(8.0, 10.0)])
def test_the_guide_follows_the_priors_shape_and_support(prior):
    vae = VAE(6, prior=prior, hidden_dim=8)
    fit(vae.model, vae.guide, 80)
    assert vae.encode(X).shape == (20, 3 if prior.batch_shape else 20)
    assert vae.encode(X).mean().item() == pytest.approx(9, abs=0.7)


def test_an_automatic_guide_fits_and_the_model_renders():
    vae = VAE(6, **SMALL)
    losses = fit(vae.model, AutoNormal(vae.model), 60)
    assert np.mean(losses[-10:]) < losses[0] - 20
    relations = pyro.infer.inspect.get_model_relations(vae.model, (X,))
    assert relations["sample_sample"] == {"z": [], "x": ["z"]}
    assert relations["plate_sample"] == {"items": ["z", "x"]}


@pytest.mark.filterwarnings("ignore")
def test_arviz_gets_a_log_likelihood_for_each_row():
    arviz = pytest.importorskip("arviz")
    if not hasattr(arviz, "from_pyro"):
        pytest.skip("This ArviZ has no from_pyro.")
    vae = VAE(6, **SMALL).requires_grad_(False)
    mcmc = pyro.infer.MCMC(pyro.infer.NUTS(vae.model, max_tree_depth=2), 4, 2, disable_progbar=True)
    mcmc.run(X)
    found = arviz.from_pyro(mcmc, log_likelihood=True).log_likelihood["x"][0]
    expected = vae.likelihood.distribution(vae.outputs(mcmc.get_samples()["z"])).log_prob(X)
    np.testing.assert_allclose(found, expected.sum(dim=-1), atol=1e-5)


def test_a_subclass_trains_its_own_parameter():
    class Shifted(VAE):
        def __init__(self):
            super().__init__(6, **SMALL)
            self.shift = nn.Parameter(torch.full((2,), 4.0))

        def prior(self):
            return dist.Normal(self.shift, 1.0).to_event(1)

    vae = Shifted()
    fit(vae.model, vae.guide, 10)
    assert (vae.shift < 3.8).all()


def test_a_restored_store_is_kept(tmp_path):
    trained = VAE(6, **SMALL)
    fit(trained.model, trained.guide, 3)
    store = pyro.get_param_store()
    store.save(tmp_path / "store.pt")
    store.clear()
    store.set_state(torch.load(tmp_path / "store.pt", weights_only=False))
    fresh = VAE(6, **SMALL)
    fresh.guide(X)
    assert_close(fresh.state_dict(), trained.state_dict())
    fit(fresh.model, fresh.guide, 1)
    assert not torch.equal(fresh.decoder.bias, trained.decoder.bias)


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "importance_samples": 10,
        "analytic_kl": True,
        "warp": 0.1,
        "clip_data": 0.01,
        "kl_warmup": 2,
        "components": 3,
        "prior_components": 5,
        "epochs": 3,
    }.items(),
)
def test_a_setting_that_would_be_ignored_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        VAE(6, **SMALL, **{name: value})


def test_a_mixture_of_ones_own_is_a_prior():
    centres = dist.Normal(torch.tensor([[4.0, 4], [5, 5]]), 0.3).to_event(1)
    vae = VAE(6, prior=dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), centres), **SMALL)
    fit(vae.model, vae.guide, 80)
    assert vae.encode(X).mean().item() == pytest.approx(4.5, abs=0.8)


@pytest.mark.filterwarnings("ignore:The run took only")
def test_the_prior_is_not_fitted_to_the_noise_that_scores(tmp_path, monkeypatch):
    seeds, posterior = [], VAE.posterior

    def recording(vae, *data):
        seeds.append((vae.mixture_prior.fitted, torch.initial_seed()))
        return posterior(vae, *data)

    monkeypatch.setattr(VAE, "posterior", recording)
    train(X.numpy(), tmp_path, epochs=1, prior_components=1, progress=False, **SMALL)
    fitting = [seed for is_fitted, seed in seeds if not is_fitted][-1]
    scoring = [seed for is_fitted, seed in seeds if is_fitted]
    assert scoring
    assert fitting not in scoring
