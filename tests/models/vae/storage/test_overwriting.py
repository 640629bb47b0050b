"""A new run replaces the folder's only once it has a checkpoint."""

import os
import shutil

import numpy as np
import pytest
from torch.testing import assert_close

from cb_models.vae import load_run, train
from cb_models.vae.training.trainer import Trainer

from ..tiny import TINY, X

pytestmark = pytest.mark.usefixtures("no_pictures")
OLD = TINY | {"likelihood": "cb", "prior": "normal"}
NEW = OLD | {"hidden_dim": 5, "epochs": 2}


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(out): path.read_bytes() for path in files}


@pytest.mark.parametrize("writes_that_fit", [0, 1])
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


def test_a_first_loss_that_is_not_finite_leaves_the_earlier_run(tmp_path, monkeypatch):
    train(X, tmp_path, **OLD)
    before = contents(tmp_path)
    monkeypatch.setattr(Trainer, "epoch", lambda *_: np.nan)
    with pytest.raises(FloatingPointError, match="earlier run is kept"):
        train(X, tmp_path, overwrite=True, **NEW)
    assert contents(tmp_path) == before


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
