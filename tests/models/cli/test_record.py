"""A folder of results loses only what an earlier run of the same command wrote there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from cb_models.cli import outputs
from cb_models.regression import Regression

from ...support import FIXTURES
from .test_cli import run
from .test_outputs import contents

OUT = Path("out")
ESTIMATE = "estimate", "in.csv", "--column=y", "--draws=10"
MIXTURE = "mixture", "in.csv", "--components=1", "--n-init=1"
CHOOSING = "mixture", "in.csv", "--components=1-2", "--n-init=1"
REGRESS = "regress", "in.csv", "y ~ x", "--method=laplace", "--draws=20", "--family=cb"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """A table and an empty folder. Pictures are left blank, since drawing takes most of a run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: file.write(b"picture"))
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["y", "x", "z"])
    table.to_csv("in.csv", index=False)
    OUT.mkdir()


@pytest.fixture
def no_work(monkeypatch):
    """From the call of this on, any fit fails the test."""

    def forbid():
        for fit in ("bayes.fit_lambda", "regression.regress", "mixture.CBMixture.fit"):
            monkeypatch.setattr(f"cb_models.{fit}", lambda *_, **__: pytest.fail("it was fitted"))

    return forbid


def into_out(*command):
    return run(*command, "--out", OUT)


def names():
    return {path.relative_to(OUT).as_posix() for path in contents(OUT)} - {outputs.RECORD}


def test_files_of_the_users_outlive_every_run(capsys):
    mine = [OUT / name for name in ("comparison.csv", "map.png", "bic.csv", "effect_9_x.png")]
    for path in mine:
        path.write_text("mine")
    assert [into_out(*command) for command in (REGRESS, REGRESS, MIXTURE, MIXTURE)] == [0] * 4
    assert [path.read_text() for path in mine] == ["mine"] * 4
    assert "holds 'comparison.csv', 'effect_9_x.png', 'map.png'" in capsys.readouterr().err


def test_a_rerun_removes_what_it_does_not_write_again(capsys):
    assert into_out(*REGRESS, "--family=beta") == run("predict", OUT / "cb", "in.csv") == 0
    assert into_out(*REGRESS) == 0
    assert {name for name in names() if "/" in name or "comp" in name} == {"cb/predictions.csv"}
    assert not (OUT / "beta").exists()
    assert "still holds 'cb/predictions.csv'" in capsys.readouterr().err


@pytest.mark.parametrize("replaced", [False, True])
def test_a_recorded_file_is_removed_unless_it_was_replaced(replaced):
    assert into_out(*CHOOSING) == 0
    if replaced:
        (OUT / "bic.csv").write_text("mine")
    assert into_out(*MIXTURE) == 0
    assert ("bic.csv" in names()) == replaced


@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_of_the_users_is_not_written_over(no_work, capsys, earlier_run):
    if earlier_run:
        assert into_out(*REGRESS) == 0
    (OUT / "summary.csv").write_text("mine")
    before = contents(OUT)
    no_work()
    assert into_out(*REGRESS) == 1
    assert "summary.csv was not written by `regress`" in capsys.readouterr().err
    assert contents(OUT) == before


@pytest.mark.parametrize("made_by", ["the command", "a command with no record", "Python"])
def test_a_regression_keeps_its_posterior(no_work, capsys, made_by):
    if made_by == "Python":
        shutil.copytree(FIXTURES / "regression_v1", OUT, dirs_exist_ok=True)
    else:
        assert into_out(*REGRESS) == 0
    if made_by == "a command with no record":
        (OUT / outputs.RECORD).unlink()
    posterior = (OUT / "posterior.nc").read_bytes()
    assert into_out(*MIXTURE) == into_out(*MIXTURE) == 0
    assert "also holds 'posterior.nc'" in capsys.readouterr().err
    no_work()
    message, commands = "belongs to a run of `regress`", [ESTIMATE, (*MIXTURE, "--method=svi")]
    if made_by != "the command":
        message, commands = "would be lost. Move it", [*commands, REGRESS]
    for command in commands:
        assert into_out(*command) == 1
        assert message in capsys.readouterr().err
    assert (OUT / "posterior.nc").read_bytes() == posterior


@pytest.mark.parametrize("command", [ESTIMATE, CHOOSING, REGRESS])
def test_files_with_the_names_of_a_whole_run_are_the_users(command):
    assert into_out(*command) == 0
    (OUT / outputs.RECORD).unlink()
    for name in names():
        (OUT / name).write_text("mine")
    before = contents(OUT)
    assert into_out(*command) == 1
    assert contents(OUT) == before


def test_a_run_that_was_stopped_accepts_a_rerun(monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Regression, "plot_check", stop)
        assert into_out(*REGRESS) == 130
    (OUT / "check.png").write_text("mine, under a name that the run never reached")
    assert into_out(*REGRESS) == 1
    (OUT / "check.png").unlink()
    assert into_out(*REGRESS) == 0


def test_an_adopted_file_is_replaced_but_not_removed():
    assert into_out(*CHOOSING) == 0
    entries = outputs.read_record(OUT)
    outputs.write_record(OUT, {name: one._replace(adopted=True) for name, one in entries.items()})
    assert into_out(*MIXTURE) == into_out(*MIXTURE) == 0
    assert "bic.csv" in names()
    assert into_out(*CHOOSING) == 0


def test_a_record_cannot_name_other_files():
    assert into_out(*CHOOSING) == 0
    entries = outputs.read_record(OUT)
    copies = {"../copy.csv": Path("copy.csv"), "notes.csv": OUT / "notes.csv"}
    copies[str(Path("other.csv").resolve())] = Path("other.csv")
    for name, path in copies.items():
        shutil.copy(OUT / "bic.csv", path)
        entries[name] = entries["bic.csv"]
    outputs.write_record(OUT, entries)
    assert into_out(*MIXTURE) == 0
    assert all(path.exists() for path in copies.values())
    assert "bic.csv" not in names()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "cb-ppl', "damaged.*delete it"),
        (json.dumps({"format": outputs._FORMAT, "version": 1, "files": [1]}), "damaged.*delete it"),
        (json.dumps({"format": outputs._FORMAT, "version": 2}), "newer version"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(content, message):
    (OUT / outputs.RECORD).write_text(content)
    with pytest.raises(ValueError, match=message):
        outputs.read_record(OUT)
    assert into_out(*MIXTURE) == 1


def test_the_first_version_of_the_record_opens():
    shutil.copy(FIXTURES / "record_v1.json", OUT / outputs.RECORD)
    (OUT / "bic.csv").write_bytes(b"old")
    assert into_out(*MIXTURE) == 0
    assert names() == {"assignments.csv", "components.png", "mixture.json"}


@pytest.mark.parametrize(
    "command",
    [
        ESTIMATE,
        MIXTURE,
        REGRESS,
        ("predict", "absent", "in.csv"),
        ("paper", "figure1"),
        ("vae", "train", "in.csv"),
        ("vae", "sample", "absent"),
        ("vae", "score", "absent", "in.csv"),
    ],
)
def test_an_output_that_cannot_be_written_is_found_first(no_work, capsys, command):
    no_work()
    assert run(*command, "--out=in.csv/results") == 1
    assert "cannot be written" in capsys.readouterr().err


def test_a_folder_in_the_place_of_a_result_is_found_first(no_work, capsys):
    (OUT / "effect_1_x.png").mkdir()
    no_work()
    assert into_out(*REGRESS) == 1
    assert "effect_1_x.png cannot be written" in capsys.readouterr().err
