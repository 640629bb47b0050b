"""How often the host waits for a device, and what it uploads. `test_devices.py` runs these."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.accelerators import CPUAccelerator
from lightning_fabric.strategies import SingleDeviceStrategy
from torch.testing import assert_close

from cb_models.data import load_data
from cb_models.vae import VAE, Settings
from cb_models.vae.trainer import Trainer
from cb_ppl.torch import Head, cb_loss_with_logits, cc_loss_with_logits

DEVICE = "simulated:0"
LEVELS = 17


@pytest.fixture
def traffic(request):
    if request.config.getoption("--device") != "simulated":
        pytest.skip("counts on the simulated device: pass --device simulated")
    from ...simulated import traffic

    return traffic


@pytest.mark.parametrize(
    ("act", "waits", "uploads"),
    [
        (lambda x: x[0].item(), 1, 0),
        (lambda x: bool(x.all()), 1, 0),
        (lambda x: x.tolist(), 1, 0),
        (lambda x: x.cpu(), 1, 0),
        (lambda x: x.numpy(force=True), 1, 0),
        (lambda x: torch.empty(3).copy_(x), 1, 0),
        (lambda x: x[x > 0], 1, 0),
        (lambda x: x.nonzero(), 1, 0),
        (lambda x: x.unique(), 1, 0),
        (lambda x: x.equal(x), 1, 0),
        (lambda x: torch.ones(3).to(x), 0, 1),
        (lambda x: torch.tensor(2.0, device=x.device), 0, 1),
        (lambda x: x[torch.tensor([0, 1])], 0, 1),
        (lambda x: x[x.long()].where(x > 0, 2.0) * torch.tensor(2.0) + x.new_ones(()), 0, 0),
    ],
)
def test_the_counters(traffic, act, waits, uploads):
    x = torch.ones(3, device=DEVICE)
    with traffic() as seen:
        act(x)
    assert (len(seen.waits), len(seen.uploads)) == (waits, uploads), seen


def validation(enabled):
    return patch.object(torch.distributions.Distribution, "_validate_args", enabled)


def check_traffic(traffic, score, output, *data):
    """`score` has the CPU's value and gradient, and waits only once, for its checks."""

    def value_and_gradient(output, *data):
        output = output.detach().requires_grad_()
        value = score(output, *data)
        return value, torch.autograd.grad(value, output)[0]

    expected = value_and_gradient(output, *data)
    moved = [x.to(DEVICE) for x in (output, *data)]
    value_and_gradient(*moved)  # the first call uploads any tables
    for validates in (False, True):
        with validation(validates), traffic() as seen:
            found = value_and_gradient(*moved)
        assert len(seen.waits) == validates, seen.waits
        assert not seen.uploads
    assert_close([x.cpu() for x in found], expected, rtol=1e-3, atol=1e-3)
    with validation(False), traffic() as seen, torch.no_grad():
        score(*moved)
    assert seen.waits == seen.uploads == []


@pytest.mark.parametrize("levels", [None, LEVELS])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("top", [1.0, 1 + 2**-23], ids=["exact", "rounded"])
def test_the_cb_loss(traffic, levels, masked, top):
    def loss(logits, x, weight):
        return cb_loss_with_logits(logits, x, weight, levels=levels, mask=x > 0 if masked else None)

    x = torch.linspace(0, top, LEVELS)
    check_traffic(traffic, loss, 5 * torch.randn(LEVELS), x, torch.rand(LEVELS))


@pytest.mark.parametrize("parts", [3, 20])
def test_the_cc_loss(traffic, parts):
    logits, scores = torch.randn(2, 4, parts)
    check_traffic(traffic, cc_loss_with_logits, logits, scores.softmax(-1))


@pytest.mark.parametrize("family", ["cb", "cobin", "beta", "logistic"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"components": 2, "ends": True},
        {"levels": LEVELS},
        {"components": 2, "levels": LEVELS, "cells": "learned", "ends": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_head(traffic, family, options):
    x = torch.randint(1, LEVELS - 1, (3, 2)) / (LEVELS - 1)
    make = partial(Head, family, **options)
    here, there = make().start_from(x), make().start_from(x).to(DEVICE)

    def score(output, x, mask=None):
        head = here if output.is_cpu else there
        return head(output).log_prob(x, mask).sum()

    output = torch.randn(3, 2 * here.outputs)
    check_traffic(traffic, score, output, x)
    if "ends" in options:
        check_traffic(traffic, score, output, x, x < 0.7)


@pytest.mark.parametrize(
    ("score", "bad", "message"),
    [
        (cb_loss_with_logits, 1.5, r"lie in \[0, 1\], or be masked, but found 1.5 \(1 such"),
        (partial(cb_loss_with_logits, levels=3), np.nan, r"be masked, but found nan \(1 such"),
        (partial(cb_loss_with_logits, levels=3), 0.25, "3 even levels from 0 to 1, but found 0.25"),
        (cc_loss_with_logits, -0.5, r"lie in \[0, 1\], but found -0.5"),
        (cc_loss_with_logits, 0.25, "add up to 1 along the last axis, but found 0.75"),
        (lambda out, x: Head("beta")(out.repeat(1, 2)).log_prob(x), 0.0, "strictly between"),
        (lambda out, x: Head("beta")(out.repeat(1, 2)).log_prob(x), 2.0, "Divide 8-bit"),
    ],
)
def test_the_one_check_names_the_fault(traffic, score, bad, message):
    x = torch.tensor([[0.5, bad]], device=DEVICE)
    with pytest.raises(ValueError, match=message):
        score(torch.zeros_like(x), x)


@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "cb"},
        {"likelihood": "cb-mixture", "cells": "learned", "centre": True, "prior": "mixture"},
        {"likelihood": "cb-inflated", "flows": 1, "missing": "masked", "standardise": True},
        {"likelihood": "cobin", "importance_samples": 2},
        {"likelihood": "beta", "analytic_kl": True, "free_bits": 0.1, "clip_gradient": "value"},
        {"likelihood": "logistic-mixture", "network": "conv"},
    ],
    ids=lambda options: options["likelihood"],
)
def test_a_training_step(traffic, monkeypatch, options):
    monkeypatch.setattr(CPUAccelerator, "setup_device", lambda *_: None)
    fabric = Fabric(strategy=SingleDeviceStrategy(torch.device(DEVICE)))
    vae = VAE((8, 8), levels=LEVELS, settings=Settings(hidden_dim=4, **options))
    trainer = Trainer(vae, fabric)
    batch = load_data("digits").train[:4]
    trainer.epoch(batch, 0, progress=False)  # it uploads any tables
    with traffic() as seen:
        loss = trainer.epoch(batch, 1, progress=False)
    assert np.isfinite(loss)
    assert len(seen.waits) <= 2, seen.waits
    assert len(seen.uploads) == 1, seen.uploads
