import json
import os
import shutil
import sys
import types

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from PIL import Image

from cb_models import DataWarning, FitWarning
from cb_models.cli import main
from cb_models.data import load_data
from cb_models.vae import VAE, folder, load_run, train
from cb_models.vae.batches import prepare
from cb_models.vae.trainer import Trainer

from ...support import FIXTURES

TINY = {"epochs": 3, "hidden_dim": 16, "latent_dim": 2, "dropout": 0.1, "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return train("digits", out, likelihood="cb", epochs=12, hidden_dim=100, tensorboard=True)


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


def test_dequantising_fills_each_cell_and_no_more():
    items = load_data(np.tile(np.uint8([0, 16]), (5000, 1)), levels=17).train
    cells = 17 * prepare(
        VAE(2, hidden_dim=1), items, np.random.default_rng(0)
    ).double() - torch.tensor([0, 16])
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


@pytest.mark.slow
def test_weight_decay_shrinks_a_weight_that_has_no_gradient(tmp_path):
    x = np.random.default_rng(0).random((20, 3))
    x[:, 0] = np.nan
    options = TINY | {"missing": "zero", "schedule": "constant", "learning_rate": 0.1}
    options["centre"] = False  # so that the first input is 0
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
        train(x, tmp_path / "cb", likelihood="cb", **TINY)
    with pytest.raises(ValueError, match="exactly 0 or 1"):
        train(x, tmp_path / "beta", likelihood="beta", **TINY)
    assert not (tmp_path / "beta").exists()


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    x = np.random.default_rng(0).random((20, 30))
    options = {"holdout": 0.5, "schedule": "constant", "prior": "normal", "progress": False}
    run = train(x, tmp_path, epochs=300, patience=2, **options)
    elbos = pd.read_csv(tmp_path / "logs/csv/metrics.csv").elbo
    assert len(elbos) == elbos.idxmax() + 3 < 300
    assert run.metrics["elbo"] == pytest.approx(elbos.max(), rel=1e-5)


def test_a_full_disk_and_a_bad_loss_leave_the_last_checkpoint(tmp_path, monkeypatch):
    fsync, step = os.fsync, Trainer.step

    def full(descriptor):
        if (tmp_path / "logs/csv/metrics.csv").exists():
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"checkpoint\.safetensors: No space left"):
            train("digits", tmp_path, **TINY)
    good = (tmp_path / "checkpoint.safetensors").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(FloatingPointError, match="epoch 1 is kept"):
        patch.setattr(
            Trainer, "step", lambda self, x, weight, *at: step(self, x, weight * np.inf, *at)
        )
        train("digits", tmp_path, resume=True)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == good
    assert not list(tmp_path.glob("*.partial"))
    with pytest.warns(FitWarning, match="after 1 of 3 epochs"):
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


@pytest.mark.parametrize("name", ["settings.json", "weights.safetensors", "metrics.json"])
def test_a_truncated_file_is_named(stored, name):
    (stored / name).write_bytes((stored / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        load_run(stored)


def test_a_newer_format_is_named(stored):
    path = stored / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 6}))
    with pytest.raises(ValueError, match="newer version"):
        load_run(stored)


@pytest.mark.parametrize("part", ["settings", "reading"])
def test_an_unknown_key_is_named(stored, part):
    path = stored / "settings.json"
    content = json.loads(path.read_text())
    content[part]["colour"] = 1
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"settings.json has 'colour' under '{part}'"):
        load_run(stored)


@pytest.fixture
def on_a_file(tmp_path):
    x = np.random.default_rng(0).integers(5, size=(640, 3)) / 4
    np.save(tmp_path / "x.npy", x)
    return x, train(tmp_path / "x.npy", tmp_path / "run", max_logit=9, **TINY)


def test_resuming_knows_every_value_and_the_levels(tmp_path, on_a_file):
    x, run = on_a_file
    with pytest.raises(ValueError, match="no levels, and this has 5"):
        train(None, run.path, resume=True, levels=5)
    x[333, 1] = 0.1
    np.save(tmp_path / "x.npy", x)
    with pytest.raises(ValueError, match="not the data"):
        train(None, run.path, resume=True)
    assert main(["vae", "train", "--resume", f"--out={tmp_path / 'mistyped'}"]) == 1
    assert not (tmp_path / "mistyped").exists()


def test_evaluating_knows_which_data_it_has(tmp_path, on_a_file):
    x, run = on_a_file
    same, other = run.evaluate(x, draws=1), run.evaluate(x[:100], draws=1)
    assert (same["items"], same["scored"]) == (64, "the held-out part of the training data")
    assert (other["items"], other["scored"]) == (100, "all of other data")
    np.save(tmp_path / "x.npy", np.vstack([x, x[:5]]))
    with pytest.raises(ValueError, match="has changed since training"):
        run.evaluate(draws=1)


def test_a_run_folder_has_one_writer(tmp_path):
    with folder.sole_writer(tmp_path), pytest.raises(FileExistsError, match="Another training"):
        train("digits", tmp_path, overwrite=True, **TINY)
    assert not folder.holds_run(tmp_path)


def test_an_unfinished_run_says_so(stored):
    (stored / "weights.safetensors").unlink()
    with pytest.warns(FitWarning, match="unfinished"):
        load_run(stored)


def test_mixed_precision_leaves_the_data_alone(tmp_path):
    x = np.full((40, 8, 8), 65495, np.uint16)
    full, mixed = (
        train(x, tmp_path / precision, precision=precision, **TINY).metrics["elbo"]
        for precision in ("32-true", "bf16-mixed")
    )
    losses = [pd.read_csv(log).loss.to_numpy() for log in tmp_path.glob("*/logs/csv/*.csv")]
    np.testing.assert_allclose(*losses, rtol=0.02)
    assert mixed == pytest.approx(full, rel=0.01)


def test_options_are_taken_or_named(tmp_path, monkeypatch):
    assert (
        train("digits", tmp_path, seed=np.int64(1), levels=np.int64(17), **TINY).vae.settings.seed
        == 1
    )
    launcher = types.SimpleNamespace(__spec__=types.SimpleNamespace(name="__main__"))
    monkeypatch.setitem(sys.modules, "__main__", launcher)
    for options, message in [
        ({"epoch": 1}, "no option 'epoch'. Did you mean 'epochs'"),
        ({"epochs": 2.5}, "epochs must be of type int"),
        ({"accelerator": "tpu"}, "no hardware for accelerator='tpu'"),
        ({"devices": 2}, "python -m cb_models.cli"),
    ]:
        with pytest.raises(ValueError, match=message):
            train("digits", tmp_path / "refused", **options)


@pytest.mark.slow
def test_compiling_leaves_validation_on(tmp_path):
    train(np.full((4, 3), 0.5), tmp_path, compile=True, **TINY)
    assert torch.distributions.Distribution._validate_args
