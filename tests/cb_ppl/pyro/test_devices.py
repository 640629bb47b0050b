"""What `make test-gpu` adds to the distributions' tests, and both on the simulated device."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.accelerators import CPUAccelerator
from lightning_fabric.strategies import SingleDeviceStrategy
from torch.testing import assert_close

from cb_models.support import isolation
from cb_models.vae import train
from cb_ppl.pyro import Binned, ContinuousBernoulli, ZeroOneInflated
from cb_ppl.torch import cb_loss_with_logits, cc_loss_with_logits

from ...backends import Pyro
from ...cases import CASES
from ...support import ROOT, python


@pytest.fixture
def device(request):
    if (device := request.config.getoption("--device")) == "cpu":
        pytest.skip("needs an accelerator: run `make test-gpu`, or pass --device simulated")
    return device


@pytest.mark.parametrize(
    "tests",
    [
        pytest.param(
            ["tests/cb_ppl/pyro/test_devices.py", "-k", "loss or beside or mixed"], id="some"
        ),
        pytest.param(["tests/cb_ppl/pyro/test_waits.py"], marks=pytest.mark.slow, id="waits"),
        pytest.param(["tests/cb_ppl/pyro/test_devices.py"], marks=pytest.mark.slow, id="devices"),
        pytest.param(
            [
                *(f"tests/cb_ppl/{part}" for part in ("core", "heads")),
                "-k",
                "not numpyro and not float64",
            ],
            marks=pytest.mark.slow,
            id="distributions",
        ),
    ],
)
def test_on_the_simulated_device(request, tests):
    if request.config.getoption("--device") != "cpu":
        pytest.skip("this process has a device")
    if not hasattr(torch._C, "_acc"):
        pytest.skip("this torch cannot have a device that is written in Python")
    options = "--device", "simulated", "-m", "not slow", "-p", "no:cacheprovider", "-qq"
    assert " passed" in python("-m", "pytest", *tests, *options, "-v", cwd=ROOT)


def test_devices_cannot_be_mixed(device):
    x = torch.ones(2, device=device)
    assert (x * torch.tensor(2.0)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        x * torch.ones(2)


@pytest.mark.parametrize("name", [n for n in CASES if n != "categorical" and "head" not in n])
def test_a_distribution_of_plain_numbers_follows_the_data(device, name):
    """The categorical and the heads have vectors, which stay where they are, as in torch."""
    case, b = CASES[name], Pyro("float32", "cpu")
    d, x = case.make(b, b.array(case.parameters[2])), b.array(case.values).to(device)
    for perhaps_expanded in (d, d.expand((4,))):
        log_prob = perhaps_expanded.log_prob(x)
        assert log_prob.device == x.device
        np.testing.assert_allclose(
            b.numpy(log_prob), case.exact(case.parameters[2], case.values), 1e-5, 1e-5
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda p: ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), zero_logits=p),
        lambda p: ZeroOneInflated(ContinuousBernoulli(logits=1.0), 0.5, one_logits=p),
        lambda p: Binned(ContinuousBernoulli(logits=1.0), torch.cat([0 * p[:1], p])),
        lambda p: Binned(ContinuousBernoulli(logits=p), torch.tensor([0, 0.5, 1])),
        lambda p: ContinuousBernoulli(logits=1.0).rescaled(-1.0, p),
    ],
)
def test_constants_follow_the_arguments_beside_them(device, make):
    p, x = torch.tensor([0.3, 1.0]), torch.zeros(2)
    here, there = make(p), make(p.to(device))
    assert_close(there.log_prob(x.to(device)).cpu(), here.log_prob(x))
    assert_close(there.mean.cpu(), here.mean)
    assert there.sample((3,)).device.type == torch.device(device).type


def test_the_device_in_use_is_the_one_seeded(monkeypatch):
    seeded, current = [], [0]

    @contextmanager
    def on(device):
        current.append(device.index)
        yield
        current.pop()

    module = SimpleNamespace(device=on, manual_seed=lambda _: seeded.append(current[-1]))
    module.get_rng_state = module.set_rng_state = lambda *_: None
    monkeypatch.setattr(torch, "get_device_module", lambda _: module)
    monkeypatch.setattr(torch, "cuda", module)
    with isolation.seeded(0, device=torch.device("cuda:1")):
        monkeypatch.undo()
    assert seeded == [1]


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        cb_loss_with_logits,
        lambda logits, x: cb_loss_with_logits(logits, x, levels=256),
        lambda logits, x: cc_loss_with_logits(logits, x / x.sum(-1, keepdim=True)),
    ],
)
def test_a_loss_and_its_gradient_are_those_of_the_cpu(device, loss, autocast):
    logits, x = 30 * torch.randn(64, 100), torch.randint(256, (64, 100)) / 255
    results = []
    for place in ("cpu", torch.device(device)):
        moved = logits.to(place).detach().requires_grad_()
        with torch.autocast(moved.device.type, enabled=autocast):
            value = loss(moved, x.to(place))
        results.append([value.detach().cpu(), torch.autograd.grad(value, moved)[0].cpu()])
    assert_close(*results, rtol=1e-5, atol=1e-7)


@pytest.fixture
def accelerator(device, monkeypatch):
    """Fabric knows no simulated device, so it is handed one."""
    if device == "simulated":
        strategy = SingleDeviceStrategy(torch.device(device, 0))
        monkeypatch.setattr(CPUAccelerator, "setup_device", lambda *_: None)
        monkeypatch.setattr("lightning_fabric.Fabric", lambda **_: Fabric(strategy=strategy))
    return device


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "cb", "free_bits": 0.1},
        {"likelihood": "cb-mixture", "cells": "learned", "prior": "mixture", "centre": True},
        {"likelihood": "cb-inflated", "flows": 1, "patience": 1},
        {"likelihood": "cobin", "importance_samples": 2},
        {"likelihood": "logistic", "condition": "labels", "network": "conv"},
    ],
    ids=lambda options: options["likelihood"],
)
def test_a_short_training_ends_as_on_the_cpu(accelerator, tmp_path, monkeypatch, options):
    options = {"epochs": 1, "hidden_dim": 16, "batch_size": 250, "progress": False, **options}
    there = train("digits", tmp_path / "there", accelerator=accelerator, **options)
    monkeypatch.undo()
    here = train("digits", tmp_path / "here", accelerator="cpu", **options)
    assert there.metrics["bits_per_dim"] < np.log2(17)  # what knowing nothing costs
    # The random numbers differ.
    assert there.metrics["bits_per_dim"] == pytest.approx(here.metrics["bits_per_dim"], rel=0.02)
