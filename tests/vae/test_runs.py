import json
import os
import shutil

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from PIL import Image

from cb_models import DataWarning
from cb_models.data import load_data
from cb_models.vae import load_run, train
from cb_models.vae.batches import prepare
from cb_models.vae.trainer import Trainer

from ..support import FIXTURES

TINY = {"epochs": 3, "hidden_dim": 16, "latent_dim": 2, "dropout": 0.1, "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return train("digits", out, epochs=12, hidden_dim=100, learning_rate=5e-3, tensorboard=True)


def test_a_run_learns_and_leaves_its_files(run):
    assert run.metrics["elbo"] > 55
    assert run.metrics["bits_per_dim"] == pytest.approx(
        (64 * np.log(17) - run.metrics["elbo"]) / (64 * np.log(2))
    )
    assert {"samples.png", "reconstructions.png", "learning_curve.png"} < {
        p.name for p in run.path.iterdir()
    }
    assert list(pd.read_csv(run.path / "logs/csv/metrics.csv").epoch) == list(range(1, 13))
    assert list((run.path / "logs/tensorboard").glob("events.*"))


def test_evaluation(run):
    results = run.evaluate(draws=20)
    assert results["elbo"] == run.metrics["elbo"] < results["log_likelihood"]
    assert results["elbo"] == pytest.approx(results["reconstruction"] - results["kl"])
    assert results["knn_accuracy"] > 0.6
    assert 2 < results["inception_samples"] < 10


def test_inverted_digits_are_anomalies(run):
    digits = load_data("digits").test.read().reshape(-1, 8, 8)
    usual, inverted = (
        run.score(x, levels=17, draws=5).log_likelihood for x in (digits, 1 - digits)
    )
    assert inverted.max() < usual.min()


def test_dequantising_fills_each_cell_and_no_more(run):
    items = load_data(np.tile(np.uint8([0, 16]), (5000, 1)), levels=17).train
    cells = 17 * prepare(run.vae, items, np.random.default_rng(0)).double() - torch.tensor([0, 16])
    assert 0 < cells.min() < 0.01 < 0.99 < cells.max() < 1


def test_the_seed_decides_and_no_global_state_changes(tmp_path):
    pyro.param("mine", torch.ones(1))
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [
        train("digits", tmp_path / str(i), seed=seed, **TINY) for i, seed in enumerate((0, 0, 1))
    ]
    files = [(run.path / "weights.safetensors").read_bytes() for run in runs]
    assert files[0] == files[1] != files[2]
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()  # noqa: NPY002
    assert list(pyro.get_param_store()) == ["mine"]
    assert torch.distributions.Distribution._validate_args


def test_weight_decay_shrinks_a_weight_that_has_no_gradient(tmp_path):
    x = np.random.default_rng(0).random((20, 3))
    x[:, 0] = np.nan
    options = TINY | {"schedule": "constant", "learning_rate": 0.1}
    kept, shrunk = (
        train(x, tmp_path / str(decay), weight_decay=decay, **options).vae.encoder.layers[0].weight
        for decay in (0, 2)
    )
    torch.testing.assert_close(shrunk[:, 0], kept[:, 0] * (1 - 0.1 * 2) ** 3)


def test_a_run_is_not_overwritten_or_resumed_wrongly(run):
    with pytest.raises(FileExistsError, match="--resume or --overwrite"):
        train("digits", run.path)
    with pytest.raises(ValueError, match="started with seed=0"):
        train("digits", run.path, resume=True, seed=1)
    with pytest.raises(ValueError, match="not the data"):
        train(np.zeros((9, 8, 8), np.uint8), run.path, resume=True)


def test_a_table_with_gaps_keeps_names_and_matches_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).beta(1, 5, (40, 3)), columns=list("abc"))
    table.iloc[::3, 1] = np.nan
    table.index = [f"sample {i}" for i in range(40)]
    table.to_csv(tmp_path / "values.csv")
    run = train(tmp_path / "values.csv", tmp_path / "run", **TINY)
    assert (run.metrics["items"], run.metrics["bits_per_dim"]) == (4, None)
    filled = run.reconstruct(tmp_path / "values.csv")
    assert filled.notna().all(axis=None)
    assert (list(filled.index), list(filled.columns)) == (list(table.index), list("abc"))
    pd.testing.assert_frame_equal(run.encode(table[list("cab")]), run.encode(table))
    with pytest.raises(ValueError, match="lacks the columns 'c'"):
        run.score(table[["a", "b"]])


def test_a_folder_of_images(tmp_path):
    for i in range(12):
        (tmp_path / "scans" / str(i % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9 + i, 7), (20 * i, 0, 90)).save(tmp_path / f"scans/{i % 2}/{i}.png")
    run = train(tmp_path / "scans", tmp_path / "run", resize=(7, 5), precision="bf16-mixed", **TINY)
    Image.new("L", (3, 3), 9).save(tmp_path / "grey.png")
    assert list(run.score(tmp_path / "grey.png", draws=2).index) == ["grey.png"]
    assert run.sample(2).shape == (2, 7, 5, 3)


def test_exact_ends_in_float_data(tmp_path):
    x = np.random.default_rng(0).random((20, 4)).round(0)
    with pytest.warns(DataWarning, match="unbounded.*--levels.*--max-logit"):
        train(x, tmp_path / "cb", **TINY)
    with pytest.raises(ValueError, match="exactly 0 or 1"):
        train(x, tmp_path / "beta", likelihood="beta", **TINY)
    assert not (tmp_path / "beta").exists()


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    x = np.random.default_rng(0).random((20, 30))
    run = train(
        x, tmp_path, epochs=300, patience=2, holdout=0.5, schedule="constant", progress=False
    )
    elbos = pd.read_csv(tmp_path / "logs/csv/metrics.csv").elbo
    assert len(elbos) == elbos.idxmax() + 3 < 300
    assert run.metrics["elbo"] == pytest.approx(elbos.max(), rel=1e-5)


def test_a_full_disk_and_a_bad_loss_leave_the_last_checkpoint(tmp_path, monkeypatch):
    fsync, step = os.fsync, Trainer.step

    def full(descriptor):
        if (tmp_path / "checkpoint.safetensors").exists():
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"checkpoint\.safetensors: No space left"):
            train("digits", tmp_path, **TINY)
    good = (tmp_path / "checkpoint.safetensors").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(FloatingPointError, match="epoch 1 is kept"):
        patch.setattr(
            Trainer, "step", lambda self, x, weight, at: step(self, x, weight * np.inf, at)
        )
        train("digits", tmp_path, resume=True)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == good
    assert not list(tmp_path.glob("*.partial"))
    assert np.isfinite(load_run(tmp_path).sample(1)).all()


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")


@pytest.mark.parametrize(("name", "decay"), [("run_v1", 0), ("run_v2", 0.1)])
def test_a_run_of_each_format_still_opens_and_resumes(tmp_path, name, decay):
    stored = shutil.copytree(FIXTURES / name, tmp_path / "run")
    expected = json.loads((FIXTURES / f"{name}_expected.json").read_text())
    run, digits = load_run(stored), load_data("digits").test[:2]
    assert run.vae.settings.weight_decay == decay
    np.testing.assert_allclose(run.encode(digits), expected["encode"], atol=1e-5)
    np.testing.assert_allclose(
        run.reconstruct(digits).iloc[:, :8], expected["reconstruct"], atol=1e-5
    )
    (stored / "weights.safetensors").unlink()
    assert train(None, stored, resume=True).encode(digits).equals(run.encode(digits))


@pytest.mark.parametrize("name", ["settings.json", "weights.safetensors"])
def test_a_truncated_file_is_named(stored, name):
    (stored / name).write_bytes((stored / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        load_run(stored)


def test_a_newer_format_is_named(stored):
    path = stored / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    with pytest.raises(ValueError, match="newer version"):
        load_run(stored)
