"""The NumPyro pair against the Pyro pair."""

import numpy as np
import pyro
import pytest
import torch

from cb_models.data import load_data
from cb_models.support.choices import VAE_HEADS
from cb_models.vae import train
from cb_models.vae.items.batches import conditions, prepare

jax, numpyro = pytest.importorskip("jax"), pytest.importorskip("numpyro")
from cb_models.vae.numpyro import VAE  # noqa: E402

KEY = jax.random.key(0)
slow = pytest.mark.slow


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
    mean = run.vae.likelihood.mean(run.vae.decode(z, condition)).detach()
    np.testing.assert_allclose(
        twin.decode(params, z.numpy(), given[1]).reshape(4, -1), mean, atol=1e-5
    )
    trace = pyro.poutine.trace(pyro.condition(run.vae.model, {"z": z})).get_trace(x, condition)
    theirs = jax.jit(lambda p: numpyro.infer.util.log_density(twin.model, given, {}, p)[0])
    assert float(theirs(params | {"z": z.numpy()})) == pytest.approx(
        trace.log_prob_sum().item(), 1e-5
    )
    drawn = jax.jit(lambda key: twin.sample(params, key, 4, kind="sample", condition=given[1]))(KEY)
    assert drawn.shape == (4, 8, 8)
    assert 0 <= drawn.min() < drawn.max() <= 1


@pytest.mark.parametrize("kind", ["linen", "nnx"])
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
    result = svi.run(KEY, 200, x, progress_bar=False)
    assert float(vae.sample(result.params, KEY, 200).mean()) == pytest.approx(x.mean(), abs=0.03)


@pytest.mark.parametrize(
    "likelihood",
    ["cb", *(pytest.param(name, marks=slow) for name in VAE_HEADS if name != "cb")],
)
def test_predictive_draws_in_the_gaps_which_change_no_density(likelihood):
    vae = VAE(3, latent_dim=2, hidden_dim=4, likelihood=likelihood, levels=5)
    x = np.array([[0.25, np.nan, 0.75], [0.5, 0.75, 0.25]])
    svi = numpyro.infer.SVI(vae.model, vae.guide, numpyro.optim.Adam(0), numpyro.infer.Trace_ELBO())
    state = jax.jit(svi.init)(KEY, x)
    # One of the two losses draws in the gap, and the other does not.
    trained, evaluated = jax.jit(svi.update)(state, x)[1], jax.jit(svi.evaluate)(state, x)
    assert float(trained) == pytest.approx(float(evaluated), 1e-5)
    params = svi.get_params(state)
    predictive = numpyro.infer.Predictive(vae.model, guide=vae.guide, params=params, num_samples=99)
    drawn = np.asarray(vae.likelihood.in_data_units(jax.jit(predictive)(KEY, x)["x"]))
    assert (drawn == x)[:, ~np.isnan(x)].all()
    assert drawn[:, 0, 1].std() > 0.02
