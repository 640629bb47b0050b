"""A fit in Pyro neither changes torch's defaults nor depends on them."""

import threading

import numpy as np
import pytest

pytest.importorskip("pyro")

import pyro
import pyro.distributions as dist
import torch
from lightning_fabric import Fabric

from cb_models.bayes import fit_lambda
from cb_models.data import load_data
from cb_models.inference import pyro as engine
from cb_models.inference.engines import FitOptions
from cb_models.support.choices import VAE_COMPARISONS, VAE_HEADS
from cb_models.vae import VAE, Settings
from cb_models.vae.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
BRIEF = FitOptions(chains=1, warmup=20, draws=40, progress=False)


def nuts(model):
    with engine.isolated(float, 0):
        return engine.nuts(model, (), [np.zeros(1)], BRIEF, lambda z: ({"a": z[0]}, 0.0))


def test_a_fit_never_sets_torchs_default(monkeypatch):
    """So whatever another thread chooses meanwhile stands. `_kernel` needs Pyro's private parts."""
    base, flags, settings = torch.distributions.Distribution, set(), []

    def model():
        pyro.sample("a", dist.Normal(0.0, 1.0))
        flags.add(vars(base)["_validate_args"])

    monkeypatch.setattr(base, "set_default_validate_args", settings.append)
    nuts(model)
    assert (flags, settings) == ({True}, [])


def test_another_threads_choice_during_a_fit_stands(monkeypatch):
    base = torch.distributions.Distribution
    monkeypatch.setattr(base, "_validate_args", True)
    with engine.isolated(float, 0):
        (thread := threading.Thread(target=base.set_default_validate_args, args=[False])).start()
        thread.join()
    assert dist.Normal(0.0, -1.0).scale == -1


def test_an_invalid_proposal_is_a_divergence_and_an_invalid_start_an_error():
    def model(edge=0.5):
        a = pyro.sample("a", dist.Normal(0.0, 1.0))
        pyro.sample("b", dist.Normal(0.0, (edge - a).sign()), obs=a.new_zeros(()))

    draws = nuts(model)
    assert draws.stats["diverging"].any()
    assert draws.values["z"].min() < 0 < draws.values["z"].max() < 0.5
    with pytest.raises(ValueError, match="scale"):
        nuts(lambda: model(edge=-1))


@pytest.mark.parametrize(
    "options",
    [
        *({"likelihood": name} for name in (*VAE_HEADS, *VAE_COMPARISONS)),
        {"flows": 1},
        {"free_bits": 0.1, "analytic_kl": True},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_weights_that_are_not_finite_reach_the_loss(options):
    """A distribution's own check would raise first, in place of `train`'s advice."""
    settings = Settings(network="dense", hidden_dim=2, latent_dim=2, **options)
    vae = VAE((1, 1, 3), levels=5, settings=settings)
    torch.nn.init.constant_(vae.encoder.layers[0].weight, np.nan)
    trainer = Trainer(vae, Fabric(accelerator="cpu"))
    items = load_data(np.full((2, 1, 1, 3), 0.25), levels=5, keep_shape=True).train
    assert not np.isfinite(trainer.epoch(items, 0, progress=False))
    assert not np.isfinite(trainer.held_out(items)["elbo"])


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_another_default_device_changes_nothing(method):
    def fit():
        effort = {"chains": 1, "warmup": 5, "draws": 5, "steps": 5}
        return fit_lambda([0.1, 0.2, 0.6], method=method, backend="pyro", **effort).posterior

    expected = fit()["logits"]
    torch.set_default_device("meta")
    try:
        found = fit()["logits"]
        assert torch.zeros(1).is_meta
    finally:
        torch.set_default_device(None)
    np.testing.assert_array_equal(found, expected)
