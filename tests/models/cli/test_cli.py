import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cb_models.cli import main
from cb_models.mixture import CBMixture

from ...support import FIXTURES
from ..mixture.samples import cb_mixture
from ..regression.test_fit import simulate


def run(*arguments):
    return main(list(map(str, arguments)))


def test_estimate(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("Plants\n\nsite;Cover\na;0,1\nb;0,3\n")
    assert run("estimate", tmp_path / "in.csv", "--column=cover", "--out", tmp_path / "out") == 0
    assert "cover: 2 values, with no sampler" in capsys.readouterr().out
    with xr.open_dataset(tmp_path / "out/posterior.nc", group="observed_data") as observed:
        assert observed["x"].to_series().to_dict() == {4: 0.1, 5: 0.3}
    assert (tmp_path / "out/fit.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["estimate", "absent.csv", "--column=x"], "No such file or directory: absent.csv"),
        (["estimate", "in.csv", "--column=z"], "no column 'z'"),
        (["estimate", "in.csv", "--column=n"], "'n', row 2"),
        (["mixture", "in.csv", "--components=1", "--out=out"], "--name-column"),
        (["regress", "in.csv", "x ~ n", "--family", "beta", "cb", "--out=out"], "family out"),
        (["paper", "figure9", "--out=out"], "must be one of"),
    ],
)
def test_errors_take_one_line_and_write_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("n,x\n20,0\n30,0.5\n")
    assert run(*arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_mixture_chooses_by_bic(tmp_path, capsys):
    x, _ = cb_mixture(0)
    table = pd.DataFrame(x, [f"=item{i}" for i in range(500)]).add_prefix("c")
    table.to_csv(tmp_path / "in.tsv", sep="\t")
    assert run("mixture", tmp_path / "in.tsv", "--components=2-4", "--out", tmp_path) == 0
    mixture, rows = (
        CBMixture.load(tmp_path / "mixture.json"),
        pd.read_csv(tmp_path / "assignments.csv"),
    )
    assert (mixture.n_components, rows.name[0]) == (3, "'=item0")
    np.testing.assert_array_equal(rows.component, mixture.predict(table))
    printed = capsys.readouterr().out
    assert f"Fitted {x.shape[1]} columns: 'c0', 'c1'" in printed
    assert "end of the range" not in printed
    assert (
        run("mixture", tmp_path / "in.tsv", "--components=1-2", "--n-init=1", "--out", tmp_path)
        == 0
    )
    assert "end of the range" in capsys.readouterr().out


@pytest.mark.slow
def test_regress_compares_families(tmp_path, capsys):
    simulate().to_csv(tmp_path / "in.csv", index=False)
    options = (
        "--family",
        "cb",
        "beta",
        "--method=svi",
        "--steps=500",
        "--draws=100",
        "--out",
        tmp_path,
    )
    assert run("regress", tmp_path / "in.csv", "Y ~ x + site", *options) == 0
    assert "Leave-one-out" in capsys.readouterr().out
    assert list(pd.read_csv(tmp_path / "comparison.csv").family) == ["beta", "cb"]
    assert len(list((tmp_path / "beta").glob("*.png"))) == 4


def test_the_commands_on_a_run(tmp_path):
    pytest.importorskip("pyro")
    folder = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")
    np.save(data := tmp_path / "new.npy", np.zeros((3, 8, 8), np.uint8))
    for action in ("encode", "reconstruct", "score"):
        assert run("vae", action, folder, data, "--levels=17") == 0
    assert (
        run("vae", "sample", folder, "--count=5")
        == run("vae", "evaluate", folder, "--draws=2")
        == 0
    )
    assert list(pd.read_csv(folder / "latents.csv").columns) == ["name", "z0", "z1"]
    assert len(pd.read_csv(folder / "scores.csv")) == 3
    assert np.load(folder / "reconstructions.npz")["data"].shape == (3, 8, 8)
    assert np.load(folder / "samples_seed1.npy").shape == (5, 8, 8)
    assert json.loads((folder / "evaluation.json").read_text())["scored_data"] == "dequantised"
