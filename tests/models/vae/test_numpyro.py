"""The NumPyro pair as its users meet it, and against the Pyro pair."""

import numpy as np
import pyro
import pytest
import torch

from cb_models.data import load_data
from cb_models.support.choices import VAE_HEADS
from cb_models.vae import train
from cb_models.vae.batches import conditions, prepare

from ..pairs import cb_draws, cb_log_prob, cb_mean, copied, private_imports

jax, numpyro = pytest.importorskip("jax"), pytest.importorskip("numpyro")
import numpyro.distributions as dist  # noqa: E402
from numpyro import handlers  # noqa: E402
from numpyro.infer import SVI, Predictive, Trace_ELBO  # noqa: E402

from cb_models.vae.numpyro import VAE  # noqa: E402
from cb_ppl.numpyro import ContinuousBernoulli, Head  # noqa: E402

KEY = jax.random.key(0)
slow = pytest.mark.slow
SMALL = {"latent_dim": 2, "hidden_dim": 8}
RNG = np.random.default_rng(0)
X = cb_draws(np.repeat(RNG.choice([-8.0, 8.0], (100, 1), p=[0.7, 0.3]), 6, axis=1), RNG)
"""Rows that are dark or bright throughout, which only a latent can explain."""


def fit(vae, x=X, guide=None, steps=3000):
    adam = numpyro.optim.Adam(lambda step: 0.02 * 0.03 ** (step / steps))
    svi = SVI(vae.model, guide or vae.guide, adam, Trace_ELBO())
    return svi.run(KEY, steps, x, progress_bar=False).params


def sites(model, *args, **kwargs):
    return handlers.trace(handlers.seed(model, 0)).get_trace(*args, **kwargs)


def assert_like_the_data(drawn):
    drawn = np.asarray(drawn).reshape(-1, 6)
    assert drawn.mean() == pytest.approx(X.mean(), abs=0.05)
    assert np.corrcoef(drawn.T)[0, 1] > 0.6


class Linear:
    """A decoder with the methods of a Flax module, whose logits are known."""

    weights = np.linspace(-4, 5, 12, dtype=np.float32).reshape(2, 6)

    def init(self, key, z):
        return {"params": jax.numpy.asarray(self.weights)}

    def apply(self, variables, z):
        return z @ variables["params"]


def test_the_pair_imports_only_public_names():
    assert private_imports("cb_models.vae.numpyro") == []


@slow
def test_a_copy_with_another_prior_fits_and_generates(tmp_path):
    prior = "numpyro.distributions.Normal(3.0, 2.0).expand([2]).to_event(1)"
    vae = copied("cb_models.vae.numpyro", tmp_path, ("self.prior()", prior)).VAE(6, **SMALL)
    params = fit(vae)
    assert float(vae.encode(params, X).mean()) == pytest.approx(3, abs=0.6)
    assert_like_the_data(Predictive(vae.model, params=params, num_samples=1)(KEY, size=999)["x"])
    assert_like_the_data(vae.sample(params, KEY, 999, kind="sample"))
    both = Predictive(vae.model, guide=vae.guide, params=params, num_samples=1)
    assert_like_the_data(both(KEY, size=999)["x"])


def test_an_own_decoder_gives_the_logits_of_a_cb_and_each_row_a_log_likelihood():
    vae, z = VAE(6, decoder=Linear(), **SMALL), np.random.default_rng(1).normal(size=(100, 2))
    site = sites(handlers.condition(vae.model, {"z": z}), X)["x"]
    assert type(site["fn"].base_dist) is ContinuousBernoulli
    logits = z @ Linear.weights
    expected = cb_log_prob(logits, X).sum(axis=1)
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected, atol=1e-4)
    means = vae.decode({"decoder": Linear.weights}, z)
    np.testing.assert_allclose(means, cb_mean(logits), atol=1e-5)


def test_it_generates_in_the_datas_units():
    vae = VAE(6, likelihood="cb-binned", levels=5, **SMALL)
    drawn = jax.jit(lambda key: handlers.seed(vae.model, key)(size=200))(KEY)
    assert drawn.shape == (200, 6)
    assert set(np.unique(drawn)) == {0, 0.25, 0.5, 0.75, 1}
    with pytest.raises(ValueError, match="`size`"):
        sites(vae.model)


@pytest.mark.parametrize(
    ("prior", "latents"),
    [
        (lambda: dist.Laplace(3.0), 20),
        (lambda: dist.Normal(np.full(4, 3.0)), 4),
        (lambda: dist.MultivariateNormal(np.full(3, 3.0), np.eye(3)), 3),
    ],
)
def test_any_prior_sets_the_latents(prior, latents):
    for given in (prior, prior()):
        z = handlers.seed(VAE(6, prior=given).prior, 0)().sample(KEY, (500,))
        assert z.shape == (500, latents)
        assert float(z.mean()) == pytest.approx(3, abs=0.1)
    with pytest.raises(ValueError, match="The prior has the shape"):
        sites(VAE(6, prior=dist.Normal(np.zeros(3)), latent_dim=2).model, X)


@slow
def test_the_parameters_of_an_own_prior_and_an_own_likelihood_train():
    def prior():
        return dist.Normal(numpyro.param("loc", np.full(2, 5.0)))

    head = Head("cb", levels=5, cells="learned")
    vae = VAE(6, prior=prior, likelihood=head, hidden_dim=8)
    x = np.round(4 * X) / 4
    x[0, 0] = np.nan
    params = fit(vae, x)
    assert (abs(params["loc"] - 5) > 0.1).all()
    assert not np.allclose(params["head.widths"], head.widths, atol=0.01)
    drawn = vae.sample(params, KEY, 999, kind="sample")
    assert set(np.unique(drawn)) == {0, 0.25, 0.5, 0.75, 1}
    assert_like_the_data(drawn)
    assert_like_the_data(vae.sample(params, KEY, 999))


@slow
def test_an_automatic_guide_fits():
    vae = VAE(6, **SMALL)
    params = fit(vae, guide=numpyro.infer.autoguide.AutoNormal(vae.model))
    assert_like_the_data(vae.sample(params, KEY, 999, kind="sample"))


@slow
def test_arviz_gets_one_log_likelihood_for_each_row():
    arviz = pytest.importorskip("arviz")
    x = X[:5].copy()
    x[0, 0] = np.nan
    model = handlers.substitute(
        VAE(6, decoder=Linear(), **SMALL).model, {"decoder": Linear.weights}
    )
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=20, num_samples=20, progress_bar=False
    )
    mcmc.run(KEY, x)
    found = arviz.from_numpyro(mcmc, log_likelihood=True).log_likelihood["x"]
    logits = np.asarray(mcmc.get_samples()["z"], dtype=float) @ Linear.weights
    np.testing.assert_allclose(found[0], np.nansum(cb_log_prob(logits, x), axis=-1), atol=1e-3)


def test_render_model_finds_the_graph():
    from numpyro.infer.inspect import get_model_relations

    found = get_model_relations(VAE(6, **SMALL).model, (X,))
    assert found["sample_sample"] == {"z": [], "x": ["z"]}
    assert found["plate_sample"] == {"items": ["z", "x"]}
    assert found["observed"] == ["x"]


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize(
    "options",
    [
        {
            "likelihood": "cb-mixture",
            "prior": "mixture",
            "condition": "labels",
            "missing": "masked",
            "standardise": True,
        },
        pytest.param({"likelihood": "cb-binned", "cells": "learned"}, marks=slow),
        pytest.param({"likelihood": "cb-inflated", "centre": True}, marks=slow),
        pytest.param({"likelihood": "cobin"}, marks=slow),
        pytest.param({"likelihood": "cobin-local"}, marks=slow),
        pytest.param({"likelihood": "beta", "link": "identity"}, marks=slow),
        pytest.param({"likelihood": "logistic"}, marks=slow),
        pytest.param(
            {"likelihood": "logistic-mixture", "cells": "learned", "ends": True}, marks=slow
        ),
    ],
    ids=lambda options: options["likelihood"],
)
@pytest.mark.slow
def test_a_loaded_run_has_the_same_density_latents_and_means(tmp_path, options):
    digits = load_data("digits").train[:300]
    run = train(digits, tmp_path, epochs=1, hidden_dim=8, latent_dim=2, progress=False, **options)
    some = run._open(digits[:4], {}, None).train
    x, condition, (twin, params) = (
        prepare(run.vae, some),
        conditions(run.vae, some),
        VAE.load(tmp_path),
    )
    x[0, 3] = torch.nan
    given = x.numpy(), None if condition is None else condition.numpy()

    z = run.vae.encode(x, condition).detach()
    np.testing.assert_allclose(twin.encode(params, *given), z, atol=1e-5)
    mean = run.vae.decode(z, condition).detach()
    np.testing.assert_allclose(twin.decode(params, z.numpy(), given[1]), mean, atol=1e-5)
    trace = pyro.poutine.trace(pyro.condition(run.vae.model, {"z": z})).get_trace(x, condition)
    theirs = jax.jit(lambda p: numpyro.infer.util.log_density(twin.model, given, {}, p)[0])
    assert float(theirs(params | {"z": z.numpy()})) == pytest.approx(
        trace.log_prob_sum().item(), 1e-5
    )
    drawn = jax.jit(lambda key: twin.sample(params, key, 4, kind="sample", condition=given[1]))(KEY)
    assert drawn.shape == (4, 8, 8)
    assert 0 <= drawn.min() < drawn.max() <= 1


@pytest.mark.parametrize("kind", ["linen", "nnx"])
@pytest.mark.slow
def test_own_flax_networks_train(kind):
    linen = pytest.importorskip("flax.linen")
    # Some releases of flax.nnx cannot be imported beside the newest JAX.
    flax = pytest.importorskip(f"flax.{kind}", exc_type=ImportError)

    class Encoder(linen.Module):
        @linen.compact
        def __call__(self, x):
            return linen.Dense(2)(x), linen.softplus(linen.Dense(2)(x))

    decoder = flax.Dense(12) if kind == "linen" else flax.Linear(2, 12, rngs=flax.Rngs(0))
    vae = VAE(12, latent_dim=2, encoder=Encoder(), decoder=decoder)
    svi = numpyro.infer.SVI(
        vae.model, vae.guide, numpyro.optim.Adam(0.03), numpyro.infer.Trace_ELBO()
    )
    x = np.random.default_rng(0).random((30, 12)) ** 4
    result = svi.run(KEY, 2000, x, progress_bar=False)
    assert float(vae.sample(result.params, KEY, 200).mean()) == pytest.approx(x.mean(), abs=0.03)


@pytest.mark.parametrize(
    "likelihood",
    ["cb", *(pytest.param(name, marks=slow) for name in VAE_HEADS if name != "cb")],
)
def test_predictive_draws_in_the_gaps_which_change_no_density(likelihood):
    vae = VAE((1, 1, 3), latent_dim=2, hidden_dim=4, likelihood=likelihood, levels=5)
    x = np.array([[0.25, np.nan, 0.75], [0.5, 0.75, 0.25]])
    svi = numpyro.infer.SVI(vae.model, vae.guide, numpyro.optim.Adam(0), numpyro.infer.Trace_ELBO())
    state = jax.jit(svi.init)(KEY, x)
    # One of the two losses draws in the gap, and the other does not.
    trained, evaluated = jax.jit(svi.update)(state, x)[1], jax.jit(svi.evaluate)(state, x)
    assert float(trained) == pytest.approx(float(evaluated), 1e-5)
    params = svi.get_params(state)
    predictive = numpyro.infer.Predictive(vae.model, guide=vae.guide, params=params, num_samples=99)
    drawn = np.asarray(jax.jit(predictive)(KEY, x)["x"]).reshape(99, 2, 3)
    assert (drawn == x)[:, ~np.isnan(x)].all()
    assert drawn[:, 0, 1].std() > 0.02


def test_the_guide_follows_the_priors_support():
    vae = VAE(4, prior=numpyro.distributions.Uniform(8.0, 10.0), latent_dim=2, hidden_dim=4)
    x = np.full((5, 4), 0.3, np.float32)
    adam, elbo = numpyro.optim.Adam(0.01), numpyro.infer.Trace_ELBO()
    fitted = numpyro.infer.SVI(vae.model, vae.guide, adam, elbo).run(KEY, 5, x, progress_bar=False)
    assert np.isfinite(fitted.losses).all()
    assert (np.abs(vae.encode(fitted.params, x) - 9) < 1).all()
