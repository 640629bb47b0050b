"""What `make test-gpu` adds to the distributions' tests: the losses and a short VAE."""

import numpy as np
import pytest
import torch

from cb_models.vae import train
from cb_ppl.torch import cb_loss_with_logits, cc_loss_with_logits


@pytest.fixture
def device(request):
    if (device := request.config.getoption("--device")) == "cpu":
        pytest.skip("needs an accelerator: run `make test-gpu`")
    return device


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
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("likelihood", ["cb", "cb-mixture"])
def test_a_short_training_learns(device, tmp_path, likelihood):
    run = train("digits", tmp_path, epochs=10, likelihood=likelihood, accelerator=device)
    assert run.metrics["bits_per_dim"] < np.log2(17)  # what knowing nothing costs
