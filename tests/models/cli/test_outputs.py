"""No command loses a file: it replaces only the named output, or our own files inside it."""

import io
import json
import os
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cb_models.support.messages import progress_bar

from ...support import FIXTURES
from .test_cli import run


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).random((20, 64))).add_prefix("c")
    table.rename(columns={"c0": "Δ"}).to_csv("x.csv", index=False)
    np.save("x.npy", table)


@pytest.fixture
def trained(tmp_path):
    pytest.importorskip("pyro")
    return shutil.copytree(FIXTURES / "run_v2", tmp_path / "r")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("out", ["x.csv", "./link.csv", "r/logs/csv/metrics.csv"])
def test_an_input_is_never_the_output(tmp_path, trained, capsys, out):
    os.link("x.csv", "link.csv")
    (trained / "logs/csv").mkdir(parents=True)
    (trained / "logs/csv/metrics.csv").write_text("epoch")
    before = contents(tmp_path)
    assert run("vae", "encode", trained, "x.csv", "--out", out) == 1
    assert "is an input" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_an_input_with_one_of_our_names_is_kept(tmp_path):
    shutil.copy("x.csv", "assignments.csv")
    before = contents(tmp_path)
    assert run("mixture", "assignments.csv", "--components=1", "--out=.") == 1
    assert contents(tmp_path) == before


def test_samples_replace_only_what_is_named_or_ours(tmp_path, trained):
    data = (tmp_path / "x.npy").read_bytes()
    assert run("vae", "sample", trained, "--out=x.png") == 0
    assert (tmp_path / "x.npy").read_bytes() == data
    assert (tmp_path / "x.png").exists()
    for count in (3, 4):
        assert run("vae", "sample", trained, "--out=new.png", f"--count={count}") == 0
        assert len(np.load("new.npy")) == count
    (tmp_path / "lr0.01").mkdir()
    assert run("vae", "sample", trained, "--out=lr0.01") == 0
    assert (tmp_path / "lr0.01/samples_seed1.png").exists()


def test_training_deletes_only_its_own_files(tmp_path):
    pytest.importorskip("pyro")
    mine = [tmp_path / "r/logs" / name for name in ("csv/lab.csv", "tensorboard/events.out.mine")]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    options = "--out=r", "--epochs=1", "--hidden-dim=4", "--tensorboard", "--overwrite"
    assert run("vae", "train", "x.npy", *options) == run("vae", "train", "x.npy", *options) == 0
    assert [path.read_text() for path in mine] == ["mine"] * 2
    assert len(list((tmp_path / "r/logs/tensorboard").iterdir())) == 2


@pytest.mark.slow
def test_samples_of_a_table_have_its_column_names(tmp_path, capsys):
    pytest.importorskip("pyro")
    table = pd.DataFrame({"clay": [10, 20, 30, 90] * 3, "=sand": [5, 0, 100, 50] * 3})
    table.assign(donor=["1.1", "1.10"] * 6).to_csv("soil.csv", index=False)
    options = "--percent", "--label-column=donor", "--epochs=1", "--hidden-dim=4", "--overwrite"
    assert run("vae", "train", "soil.csv", "--out=r", *options) == 0
    assert run("vae", "sample", "r", "--count=3") == run("vae", "encode", "r", "soil.csv") == 0
    samples = pd.read_csv("r/samples_seed1.csv")
    assert list(samples) == ["clay", "'=sand"]
    np.testing.assert_allclose(samples, np.load("r/samples_seed1.npy"), rtol=1e-6)

    assert run("vae", "sample", "r", "--count=4") == 0
    assert len(pd.read_csv("r/samples_seed1.csv")) == 4
    (tmp_path / "r/samples_seed1.csv").write_text("mine")
    assert run("vae", "sample", "r") == 0
    assert (tmp_path / "r/samples_seed1.csv").read_text() == "mine"

    assert run("vae", "train", "soil.csv", "--out=r", *options) == 0
    assert "still holds 'latents.csv'" in capsys.readouterr().err


def test_a_run_that_knows_its_columns_names_them_in_its_samples(trained):
    settings = json.loads((trained / "settings.json").read_text())
    columns = [f"gene {i}" for i in range(64)]
    (trained / "settings.json").write_text(json.dumps(settings | {"columns": columns}))
    assert run("vae", "sample", trained, "--count=2") == 0
    assert list(pd.read_csv(trained / "samples_seed1.csv")) == columns


def test_samples_are_what_their_suffix_says(trained, capsys):
    assert run("vae", "sample", trained, "--count=3", "--out=new/s.csv") == 0
    assert pd.read_csv("new/s.csv").shape == (3, 64)
    assert run("vae", "sample", trained, "--out=s.jpg") == 1
    assert ".png or .npy or .csv file" in capsys.readouterr().err


def test_a_full_disk_takes_one_line_and_keeps_the_old_posterior(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    assert run("estimate", "x.csv", "--column=c1", "--draws=10", "--out=out") == 0
    before, _ = contents(tmp_path), capsys.readouterr()
    monkeypatch.setattr(os, "fsync", full)
    assert run("estimate", "x.csv", "--column=c2", "--draws=10", "--out=out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "posterior.nc: No space left" in line
    assert contents(tmp_path) == before


def test_a_disk_that_fills_at_the_last_file_keeps_the_whole_old_result(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    assert run("estimate", "x.csv", "--column=c1", "--draws=10", "--out=out") == 0
    before = contents(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full)
    assert run("estimate", "x.csv", "--column=c2", "--draws=10", "--out=out") == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"vae train x.npy --out=new --{flag}"
            for flag in ("latent-dim", "hidden-dim", "flows", "importance-samples", "devices")
        ),
        "vae train x.npy --out=new --prior-components",
        "vae sample r --count",
        "vae evaluate r --draws",
        *(f"vae {action} r digits --draws" for action in ("score", "impute")),
        *(
            f"estimate x.csv --column=c1 --{flag}"
            for flag in ("draws", "chains", "warmup", "steps")
        ),
        "mixture x.csv --out=new --components",
        "mixture x.csv --out=new --components=2 --method=nuts --warmup",
        "regress x.csv c1~c2 --out=new --draws",
        "paper figure1 --out=new --jobs",
    ],
)
def test_a_billion_is_refused(trained, capsys, command):
    assert run(*command.split(), "1000000000") == 1
    assert re.search("must lie in|at most|over the limit|more components", capsys.readouterr().err)


def test_a_console_in_cp1252(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        run("estimate", "--help")
    assert run("estimate", "x.csv", "--column=Δ", "--draws=10", "--out=out") == 0
    console.seek(0)
    assert "\\u0394: 20 values" in console.read()
    with xr.open_dataset("out/posterior.nc") as stored:
        assert stored.attrs["cb_ppl_format"] == 1


@pytest.mark.parametrize("terminal", [False, True])
def test_bars_show_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    list(progress_bar(range(3), "work", delay=0))
    assert bool(stream.getvalue()) == terminal
