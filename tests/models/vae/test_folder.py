"""The run folder: the user's own files, files held open, a job's variables, and overwriting."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightning_fabric.utilities import rank_zero_only
from torch.testing import assert_close

from cb_models import DataWarning
from cb_models.vae import folder, hardware, load_run, train
from cb_models.vae.trainer import Trainer

from .tiny import TINY, X

SLURM = {
    "SLURM_NTASKS": "4",
    "SLURM_JOB_NAME": "fit",
    "SLURM_PROCID": "3",
    "SLURM_LOCALID": "3",
    "SLURM_NODEID": "0",
}

OLD = TINY | {"likelihood": "cb", "prior": "normal"}
NEW = OLD | {"hidden_dim": 5, "epochs": 2}


@pytest.mark.parametrize("name", ["samples.png", "metrics.json", "settings.json", folder.LOG])
@pytest.mark.parametrize("options", [{}, {"overwrite": True}])
def test_a_first_run_leaves_the_users_files(tmp_path, name, options):
    (mine := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match=f"holds '{name}', which a run would replace"):
        train(X, tmp_path, **options, **TINY)
    assert mine.read_text() == '{"mine": 1}'
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize("out", ["logs", "logs/run", "."])
def test_a_folder_that_cannot_be_written_is_found_before_the_data(tmp_path, out):
    (tmp_path / "logs").write_text("a file")
    with pytest.raises(OSError, match=r"logs.* cannot be written"):
        train(tmp_path / "absent.csv", tmp_path / out)


@pytest.mark.usefixtures("no_pictures")
def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    train(X, "~/run", **TINY)
    assert load_run("~/run").path == tmp_path / "run"
    with pytest.raises(FileExistsError, match="is an input"):
        train(X, "~/run", init_from="~/run", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.slow
def test_files_that_are_held_open_do_not_stop_a_run(tmp_path, monkeypatch):
    held = {tmp_path / folder.LOG, tmp_path / "samples.png"}

    def as_on_windows(operation):
        def refusing(*paths, **options):
            if Path(paths[-1]) in held:
                raise PermissionError(13, "Access is denied")
            return operation(*paths, **options)

        return refusing

    train(X, tmp_path, **TINY)
    with monkeypatch.context() as patch, pytest.warns(DataWarning) as caught:
        patch.setattr(os, "replace", as_on_windows(os.replace))
        patch.setattr(os, "unlink", as_on_windows(os.unlink))
        run = train(X, tmp_path, overwrite=True, **TINY | {"epochs": 2})
    assert run.metrics["epochs"] == 2
    named = {str(warning.message).partition(" is out of date")[0] for warning in caught}
    assert named >= set(map(str, held))
    assert list(pd.read_csv(tmp_path / folder.LOG).epoch) == [1]
    train(X, tmp_path, resume=True)
    assert list(pd.read_csv(tmp_path / folder.LOG).epoch) == [1, 2]


@pytest.fixture
def fourth_task(monkeypatch):
    """The last of a SLURM job's four tasks. Lightning reads the rank when it is imported."""
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(rank_zero_only, "rank", 3)


@pytest.mark.usefixtures("fourth_task", "no_pictures")
def test_a_task_of_a_job_trains_alone_and_keeps_the_lock(tmp_path):
    with folder.sole_writer(tmp_path), pytest.raises(FileExistsError, match="Another training"):
        train(X, tmp_path, **TINY)
    assert np.isfinite(train(X, tmp_path, tensorboard=True, **TINY).metrics["elbo"])
    assert list((tmp_path / folder.EVENTS).glob("events.*"))
    assert rank_zero_only.rank == 3


@pytest.mark.usefixtures("fourth_task")
@pytest.mark.parametrize(("devices", "rank"), [(2, 0), (4, 3)])
def test_a_jobs_tasks_are_the_processes_only_if_they_are_as_many(monkeypatch, devices, rank):
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", "4")
    monkeypatch.setattr(hardware, "_can_start_again", lambda: True)  # a test's worker cannot
    fabric = hardware.connect("cpu", devices, 1, "32-true")
    assert (fabric.world_size, fabric.global_rank) == (devices, rank)


def test_auto_names_its_device_and_passes_apples_by(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "lightning_fabric.accelerators.MPSAccelerator.is_available", staticmethod(lambda: True)
    )
    train(np.full((8, 3), 0.25), tmp_path, epochs=1, hidden_dim=4)
    assert "Training on cpu" in capsys.readouterr().err


def test_a_training_removes_the_partial_checkpoints_of_killed_ones(tmp_path):
    left, other = (
        tmp_path / f".{name}.{'a' * 16}.partial" for name in (folder.CHECKPOINT, "x.csv")
    )
    left.touch(), other.touch()
    with folder.sole_writer(tmp_path):
        assert (left.exists(), other.exists()) == (False, True)


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(out): path.read_bytes() for path in files}


@pytest.mark.parametrize("writes_that_fit", [0, 1])
@pytest.mark.usefixtures("no_pictures")
def test_a_full_disk_leaves_the_earlier_run(tmp_path, monkeypatch, writes_that_fit):
    room = [None] * writes_that_fit

    def fill(_):
        if not room:
            raise OSError(28, "No space left on device")
        room.pop()

    train(X, tmp_path, tensorboard=True, **OLD)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(OSError, match="No space left"):
        train(X, tmp_path, overwrite=True, tensorboard=True, **NEW)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("no_pictures")
def test_a_first_loss_that_is_not_finite_leaves_the_earlier_run(tmp_path, monkeypatch):
    train(X, tmp_path, **OLD)
    before = contents(tmp_path)
    monkeypatch.setattr(Trainer, "epoch", lambda *_: np.nan)
    with pytest.raises(FloatingPointError, match="earlier run is kept"):
        train(X, tmp_path, overwrite=True, **NEW)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("no_pictures")
def test_a_kill_at_any_moment_leaves_one_of_the_two_runs(tmp_path, monkeypatch):
    """A copy of the folder before each change is what a kill there would leave."""
    out, copies = tmp_path / "run", []

    def copying(change):
        def changed(*paths, **options):
            if os.path.exists(paths[0]) and "probe" not in str(paths[0]):  # noqa: PTH110
                copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return change(*paths, **options)

        return changed

    old = train(X, out, **OLD)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying(os.replace))
        patch.setattr(os, "unlink", copying(os.unlink))
        new = train(X, out, overwrite=True, **NEW)

    moving = [copy for copy in copies if (copy / ".next.settings.json").exists()]
    assert len(moving) >= 4
    for copy in copies[: copies.index(moving[0])]:
        assert_close(load_run(copy).vae.state_dict(), old.vae.state_dict())
    for copy in moving:
        with pytest.raises(FileNotFoundError, match="Finish it with --resume"):
            load_run(copy)
        resumed = train(X, copy, resume=True, progress=False)
        assert_close(resumed.vae.state_dict(), new.vae.state_dict())
