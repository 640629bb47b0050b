"""Real processes: killed, interrupted, and training together on loopback."""

import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from cb_models.cli import main

from ...support import LOOPBACK, python

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
TRAIN = ["vae", "train", "--epochs=3", "--hidden-dim=16", "--dropout=0.1", "--accelerator=cpu"]


def interrupt(*arguments):
    command = [sys.executable, HERE / "interrupted.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=LOOPBACK)


def weights(out):
    return (out / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert main([*TRAIN, f"--out={out}"]) == 0
    return weights(out)


@pytest.mark.parametrize(
    "moment",
    [("step", 3), ("step", 30), ("fsync", 3), ("draw_run", 1)],
    ids=["before any checkpoint", "within an epoch", "within a save", "after the last epoch"],
)
def test_resuming_after_sigkill_gives_the_same_weights(tmp_path, unbroken, moment):
    assert interrupt(*moment, "SIGKILL", *TRAIN, f"--out={tmp_path}").returncode == -signal.SIGKILL
    assert not (tmp_path / "metrics.json").exists()
    assert main(["vae", "train", "--resume", "--accelerator=cpu", f"--out={tmp_path}"]) == 0
    assert weights(tmp_path) == unbroken
    assert list(pd.read_csv(tmp_path / "logs/csv/metrics.csv").epoch) == [1, 2, 3]


def test_ctrl_c_says_how_to_go_on(tmp_path):
    result = interrupt("step", 20, "SIGINT", *TRAIN, f"--out={tmp_path}")
    assert result.returncode == 130
    assert "--resume" in result.stderr
    assert "Traceback" not in result.stderr


def test_two_processes_equal_one(tmp_path):
    script = HERE / "two_processes.py"
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    python(*torchrun, "--master-port=29641", script, tmp_path, 2, env=LOOPBACK)
    python(script, tmp_path, 1)
    alone, *pair = (torch.load(tmp_path / f"{name}.pt") for name in ("0_of_1", "0_of_2", "1_of_2"))
    assert sorted(pair[0]["names"] + pair[1]["names"]) == sorted(alone["names"])
    assert [len(one["names"]) for one in pair] == [9, 6]
    for one in pair:
        assert_close(one["gradients"], alone["gradients"])
        assert one["elbo"] == pytest.approx(alone["elbo"], rel=1e-6)


def test_two_processes_write_once_and_resume(tmp_path):
    both, whole, broken = [*TRAIN, "--devices=2"], tmp_path / "whole", tmp_path / "broken"
    printed = python("-m", "cb_models.cli", *both, f"--out={whole}", env=LOOPBACK)
    assert printed.count("Held-out ELBO") == 1
    assert interrupt("step", 20, "SIGKILL", *both, f"--out={broken}").returncode != 0
    python("-m", "cb_models.cli", *both, "--resume", f"--out={broken}", env=LOOPBACK)
    assert weights(broken) == weights(whole)
    assert list(pd.read_csv(broken / "logs/csv/metrics.csv").epoch) == [1, 2, 3]
