"""A run over two nodes, each a torchrun agent on loopback."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

from cb_models.cli import main

from ...support import LOOPBACK
from . import node

pytestmark = pytest.mark.slow
pytest.importorskip("lightning_fabric")
TRAIN = ["vae", "train", "--epochs=6", "--batch-size=64", "--learning-rate=0.02", "--prior=normal"]
TRAIN += ["--hidden-dim=32", "--latent-dim=4", "--accelerator=cpu"]


def two_nodes(out, *options, fatal_step=0):
    """Return each agent's exit code and output. The second node dies at its `fatal_step`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        f"--master-port={port}",
    ]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    train = [*TRAIN, "--nodes=2", f"--out={out}", *options]
    logs = [out.parent / f"node_{rank}.txt" for rank in (0, 1)]
    with ExitStack() as stack:
        agents = []
        for rank, log in enumerate(logs):
            command = [
                *torchrun,
                f"--node-rank={rank}",
                node.__file__,
                f"{rank * fatal_step}",
                *train,
            ]
            file = stack.enter_context(log.open("w"))
            agent = subprocess.Popen(command, stdout=file, stderr=file, env=LOOPBACK)
            agents.append(stack.enter_context(agent))
            stack.callback(agent.terminate)  # if it is still running, it then ends its worker
        codes = [agent.wait(timeout=300) for agent in agents]
    return codes, [log.read_text() for log in logs]


def log_of(out):
    return pd.read_csv(out / "logs/csv/metrics.csv")


def elbo_of(out):
    return json.loads((out / "metrics.json").read_text())["elbo"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "run"
    codes, printed = two_nodes(out)
    assert codes == [0, 0], printed
    return out, printed


@pytest.mark.usefixtures("no_pictures")
def test_two_nodes_learn_as_one_process_does(unbroken, tmp_path, monkeypatch):
    out, _ = unbroken
    monkeypatch.setattr(node.Trainer, "step", node.step_with_shared_noise)
    assert main([*TRAIN, f"--out={tmp_path}"]) == 0
    alone, together = list(log_of(tmp_path).elbo), list(log_of(out).elbo)
    assert together[-1] > together[0] + 2
    assert together == pytest.approx(alone, abs=0.01)
    assert elbo_of(out) == pytest.approx(elbo_of(tmp_path), abs=0.01)


def test_only_the_first_node_writes_and_reports(unbroken):
    _, (first, second) = unbroken
    assert "Writing checkpoint.safetensors" in first
    assert first.count("Held-out ELBO") == 1
    assert "Writing" not in second
    assert "ELBO" not in second


def test_a_run_resumes_after_a_node_is_killed(unbroken, tmp_path):
    out = tmp_path / "run"
    codes, _ = two_nodes(out, fatal_step=60)  # an epoch has 24
    assert codes == [1, -signal.SIGKILL]
    assert list(log_of(out).epoch) == [1, 2]
    assert not (out / "metrics.json").exists()

    codes, printed = two_nodes(out, "--resume")
    assert codes == [0, 0], printed
    assert "epoch 2/6" not in printed[0]
    assert list(log_of(out).epoch) == [1, 2, 3, 4, 5, 6]
    ours, theirs = (folder / "weights.safetensors" for folder in (out, unbroken[0]))
    assert ours.read_bytes() == theirs.read_bytes()
