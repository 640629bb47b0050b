"""Own networks, conditions, going on from a run, other objectives, and missing cells."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cb_models import FitWarning
from cb_models.data import load_data
from cb_models.vae import VAE, Settings, load_run, train
from cb_models.vae.trainer import Batch, Objective, Trainer

from ..cli.test_cli import run as command

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
SMALL = {"hidden_dim": 32, "latent_dim": 2, "learning_rate": 0.01, "progress": False}
X = torch.rand(6, 12, generator=torch.Generator().manual_seed(0))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(72, 4)
        )

    def forward(self, x):
        loc, log_scale = self.layers(x[:, None]).chunk(2, dim=-1)
        return loc, log_scale.exp()


def own():
    torch.manual_seed(0)
    return {"encoder": Encoder(), "decoder": nn.Linear(2, 64)}


def test_own_networks_train_resume_and_load(tmp_path, monkeypatch):
    whole, epoch = train("digits", tmp_path / "whole", epochs=2, **own(), **SMALL), Trainer.epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "epoch", lambda self, x, n, shown: epoch(self, x, n, shown) / (1 - n)
        )
        train("digits", tmp_path / "broken", epochs=2, **own(), **SMALL)
    train(None, tmp_path / "broken", resume=True, **own())
    resumed = load_run(tmp_path / "broken", **own())
    assert_close(resumed.vae.state_dict(), whole.vae.state_dict(), rtol=0, atol=0)
    assert not torch.equal(resumed.vae.decoder.weight, own()["decoder"].weight)
    with pytest.raises(ValueError, match=r"stores no code.*encoder= and decoder="):
        load_run(tmp_path / "whole")
    with pytest.raises(ValueError, match="must give 64 numbers"):
        train("digits", tmp_path / "wrong", decoder=nn.Linear(2, 60), **SMALL)
    assert not (tmp_path / "wrong").exists()


def table(rows=600, seed=0):
    """Eight columns that share one latent, and move with the tissue and the age."""
    rng = np.random.default_rng(seed)
    tissue, age = rng.choice(["blood", "liver"], rows), rng.uniform(20, 80, rows)
    shift = 1.5 * (tissue == "liver") + (age - 50) / 40 + 0.7 * rng.normal(size=rows) - 0.7
    x = 1 / (1 + np.exp(-shift[:, None] - 0.2 * rng.normal(size=(rows, 8))))
    return pd.DataFrame(x).add_prefix("cg").assign(tissue=tissue, age=age)


@pytest.mark.slow
def test_conditions_from_columns_in_python_and_from_the_command(tmp_path):
    (data := table()).to_csv(path := tmp_path / "in.csv", index=False)
    options = {"likelihood": "cobin", "epochs": 40, "condition": ["tissue", "age"]}
    run = train(path, tmp_path / "run", **options, **SMALL)
    means = data.groupby("tissue").cg0.mean()
    for tissue, mean in means.items():
        drawn = run.sample(500, condition={"tissue": tissue, "age": 50}).mean()
        assert drawn == pytest.approx(mean, abs=0.07)
    blood = data[data.tissue == "blood"]
    moved = run.reconstruct(blood, condition={"tissue": "liver", "age": blood.age})
    assert moved.mean(axis=None) > run.reconstruct(blood).mean(axis=None) + 0.15
    assert run.evaluate(draws=1)["knn_accuracy"] is not None
    with pytest.raises(ValueError, match="not seen: 'skin'"):
        run.sample(condition={"tissue": "skin", "age": 3})
    with pytest.raises(ValueError, match="has no 'tissue', 'age'"):
        run.encode(data.iloc[:, :8])
    assert command("vae", "sample", run.path, "--condition", "tissue=liver", "age=50") == 0
    assert np.load(run.path / "samples_seed1.npy").mean() == pytest.approx(means.liver, abs=0.08)
    assert command("vae", "encode", run.path, path, "--plot") == 0


@pytest.mark.parametrize("network", ["dense", "conv"])
def test_conditions_from_labels_or_an_array(tmp_path, network):
    digits, options = load_data("digits").train[:200], {"epochs": 1, "network": network, **SMALL}
    by_name = train(digits, tmp_path / "labels", condition="labels", **options)
    by_value = train(digits, tmp_path / "array", condition=digits.labels, **options)
    np.testing.assert_array_equal(by_name.sample(4, condition=3), by_value.sample(4, condition=3))
    assert not np.allclose(by_name.sample(4, condition=3), by_name.sample(4, condition=4))
    z = by_value.encode(digits, condition=digits.labels)
    decoded = by_value.decode(z, condition=digits.labels).reshape(200, -1)
    np.testing.assert_allclose(decoded, by_name.reconstruct(digits), atol=1e-6)
    with pytest.raises(ValueError, match="not the data"):
        train(digits, tmp_path / "array", resume=True, condition=digits.labels[::-1])


@pytest.mark.slow
def test_a_run_goes_on_from_another(tmp_path):
    first = train("digits", tmp_path / "first", epochs=4, prior="mixture", **SMALL)
    assert command("vae", "train", "--init-from", first.path, "--out", tmp_path / "more") == 0
    assert load_run(tmp_path / "more").metrics["elbo"] > first.metrics["elbo"] + 1
    other = load_data("digits").test
    still = train(other, tmp_path / "still", init_from=first.path, epochs=1, learning_rate=1e-9)
    np.testing.assert_allclose(still.encode(other), first.encode(other), atol=1e-5)
    with pytest.raises(ValueError, match="latent_dim=2"):
        train(None, tmp_path / "wider", init_from=first.path, latent_dim=3)
    with pytest.raises(FileExistsError, match="is an input"):
        train(None, first.path, init_from=first.path, overwrite=True)


@pytest.mark.slow
def test_a_short_continuation_keeps_what_was_learned(tmp_path):
    options = SMALL | {"hidden_dim": 200, "learning_rate": 0.01}
    first = train("digits", tmp_path / "first", epochs=10, **options)
    more = train(None, tmp_path / "more", init_from=first.path, epochs=1, batch_size=750)
    assert more.metrics["elbo"] > first.metrics["elbo"] - 0.5


def test_warm_up_and_free_bits_change_only_the_kl():
    def loss(kl_weight=1.0, **options):
        torch.manual_seed(0)
        vae = VAE(12, settings=Settings(hidden_dim=8, latent_dim=2, analytic_kl=True, **options))
        vae.kl_weight, posterior = kl_weight, vae.posterior(X)
        return Objective(vae)(Batch(X)), torch.distributions.kl_divergence(
            posterior, vae.prior(X)
        ).sum()

    plain, kl = loss()
    assert_close(loss(kl_weight=0.25)[0], plain - 0.75 * kl)
    assert_close(loss(free_bits=3.0)[0], plain - kl + 3.0 * 2 * len(X))


@pytest.mark.parametrize("option", [{"importance_samples": 5}, {"kl_warmup": 2}, {"free_bits": 2}])
@pytest.mark.slow
def test_other_objectives_learn_and_report_the_plain_elbo(tmp_path, option):
    run = train("digits", tmp_path, likelihood="cb", prior="normal", epochs=4, **option, **SMALL)
    log = pd.read_csv(tmp_path / "logs/csv/metrics.csv")
    assert log.elbo.iloc[-1] > log.elbo.iloc[0] + 1
    assert run.metrics["elbo"] == pytest.approx((log.reconstruction - log.kl).iloc[-1], rel=1e-5)
    assert run.score(load_data("digits").test, draws=1).elbo.mean() == pytest.approx(
        run.metrics["elbo"]
    )


def test_a_loader_is_refused_with_what_to_pass():
    with pytest.raises(ValueError, match=r"loader\.dataset"):
        load_data(torch.utils.data.DataLoader(X))


@pytest.mark.slow
def test_imputation_keeps_fills_and_covers(tmp_path):
    whole = table(1000).drop(columns="age")
    gaps = np.random.default_rng(1).random((1000, 8)) < 0.4
    (data := whole.mask(np.c_[gaps, np.zeros(1000, bool)])).to_csv(tmp_path / "in.csv", index=False)
    run = train(
        data, tmp_path / "run", likelihood="cobin", label_column="tissue", epochs=60, **SMALL
    )
    assert run.vae.settings.missing == "masked"
    truth, (filled, lower, upper) = whole.iloc[:, :8].to_numpy(), map(np.array, run.impute(data))
    for found in (filled, lower, upper):
        np.testing.assert_array_equal(found[~gaps], truth[~gaps])
    assert (filled - truth)[gaps].std() < 0.35 * truth.std()
    assert ((lower <= truth) & (truth <= upper))[gaps].mean() == pytest.approx(0.9, abs=0.06)
    assert command("vae", "impute", run.path, tmp_path / "in.csv", "--draws=5") == 0
    assert {"cg0", "cg0_lower", "cg7_upper"} < set(pd.read_csv(run.path / "imputed.csv"))


def test_predictive_draws_in_the_gaps():
    vae, x = VAE(12, hidden_dim=8, latent_dim=2), X.clone()
    x[:, 3] = torch.nan
    drawn = pyro.infer.Predictive(vae.model, guide=vae.guide, num_samples=50)(x)["x"].squeeze()
    assert_close(drawn[..., :3], X[:, :3].expand(50, -1, -1))
    assert drawn[..., 3].std(dim=0).min() > 0.15


@pytest.mark.slow
def test_a_run_that_has_not_learned_says_so(tmp_path):
    with pytest.warns(FitWarning, match="only 12 steps.*--epochs"):
        train("digits", tmp_path / "short", epochs=1, **SMALL)
    noise = np.random.default_rng(0).random((200, 4))
    with pytest.warns(FitWarning, match="collapsed.*--free-bits"):
        train(noise, tmp_path / "noise", epochs=15, batch_size=8, **SMALL)


@pytest.mark.parametrize(
    ("gaps", "options", "standardised"),
    [
        (False, {}, False),
        (False, {"standardise": True}, True),
        (True, {}, True),
        (True, {"standardise": False}, False),
    ],
)
@pytest.mark.slow
def test_the_encoder_gets_standard_scores_if_asked_or_for_a_table_with_gaps(
    tmp_path, gaps, options, standardised
):
    x = np.random.default_rng(0).normal([0.2, 0.7, 0.5], [0.04, 0.04, 0], (2000, 3))
    x[0, 0] = np.nan if gaps else 0.2
    train(x, tmp_path, epochs=1, **SMALL, **options)
    vae, seen = load_run(tmp_path).vae, []
    vae.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    vae.encode(torch.tensor(np.r_[x[1:], [[0.2, 0.7, 0.6]]], dtype=torch.float32))
    assert seen[0][:, :2].std(dim=0) == pytest.approx([1 if standardised else 0.04] * 2, rel=0.12)
    assert seen[0][-1, 2] < 10  # a change in a constant column is not blown up


def test_images_with_gaps_are_masked_but_not_standardised(tmp_path):
    images = np.random.default_rng(0).random((20, 4, 4))
    images[:, 0, 0] = np.nan
    settings = train(images, tmp_path, epochs=1, **SMALL).vae.settings
    assert (settings.missing, settings.standardise) == ("masked", False)
