"""A file is replaced whole, and stays the file that its owner set up."""

import os
import stat
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

from cb_models.data import load_data, read_table
from cb_models.mixture import CBMixture
from cb_models.regression import load_regression
from cb_models.support.files import all_or_none, check_writable, write_atomically, write_together

from ...support import FIXTURES

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes, links and pipes")


def test_two_writers_of_one_file_both_end(tmp_path, monkeypatch):
    def meanwhile(_):
        monkeypatch.undo()
        write_atomically(tmp_path / "file", b"the second")

    monkeypatch.setattr(os, "fsync", meanwhile)
    write_atomically(tmp_path / "file", b"the first")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the first"]


@posix
def test_the_mode_and_a_link_stay(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to("real")
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o600)


@posix
def test_a_new_file_has_the_usual_mode_and_any_length_of_name(tmp_path):
    (tmp_path / "usual").touch()
    write_atomically(path := tmp_path / ("n" * 250), b"new")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix
def test_a_link_to_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(OSError, match="a device has that name"):
        write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "pipe").is_fifo()


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.chdir(tmp_path)
    fit = load_regression(FIXTURES / "regression_v1")
    fit.save("~/fit")
    assert load_regression("~/fit").summary().equals(fit.summary())
    mixture = CBMixture.load(FIXTURES / "mixture_v2.json")
    mixture.save("~/mixture.json")
    np.testing.assert_array_equal(CBMixture.load("~/mixture.json").logits_, mixture.logits_)
    (home / "x.csv").write_text("a\n0.5\n")
    assert list(read_table("~/x.csv").a) == [0.5]
    assert list(tmp_path.iterdir()) == [home]

    (tmp_path / "~draft.csv").write_text("a\n0.25\n")
    assert load_data("~draft.csv").train.read() == 0.25


def test_a_file_is_replaced_where_no_mode_can_be_set(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    (path := tmp_path / "a.txt").write_text("old")
    monkeypatch.setattr(os, "chmod", refuse)
    write_atomically(path, b"new")
    assert path.read_text() == "new"


def test_an_unwritable_folder_is_probed_once_on_windows(tmp_path, monkeypatch):
    """There `os.access` calls every folder writable, as it does this one."""
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="cannot be written: Access"):
        patch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt", "open": refuse}))
        patch.setattr(os, "open", refuse)
        check_writable(tmp_path / "new/file")
    check_writable(tmp_path / "new/file")
    assert not list(tmp_path.iterdir())


def test_a_block_that_fails_replaces_none_of_its_files(tmp_path):
    def write(content):
        write_together(tmp_path / "index.json", {}, {"member": memoryview(content)})
        write_atomically(tmp_path / "other", content)

    with all_or_none():
        write(b"old")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert before.keys() == {"index.json", "member", "other"}
    with pytest.raises(KeyboardInterrupt), all_or_none():
        write(b"new")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
