"""The plain torch loss. Nothing here uses Pyro."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cb_ppl import core
from cb_ppl.torch import CBWithLogitsLoss, ContinuousBernoulli, cb_loss_with_logits

from ... import oracle
from ...support import LOOPBACK, python

LOGITS = torch.tensor([[-5000, -500, -2.0, 0], [0.3, 3, 90, 1e4]])
TARGET = torch.tensor([[0, 0, 200, 17], [255, 1, 254, 255]]) / 255
both = pytest.mark.parametrize("levels", [None, 256])


def exact(levels):
    """Each element's loss and its slope."""
    rows = []
    for eta, x in zip(LOGITS.ravel().tolist(), TARGET.ravel().tolist(), strict=True):
        k = round(255 * x)
        density = [oracle.quantity(name, eta, x)[0] for name in ("log_prob", "d_log_prob")]
        rows.append(oracle.cell(eta, k / 256, (k + 1) / 256)[::2] if levels else density)
    return -torch.tensor(rows).T.reshape(2, *LOGITS.shape)


def with_gradient(loss, logits=LOGITS):
    logits = logits.clone().requires_grad_()
    value = loss(logits)
    return value.detach(), torch.autograd.grad(value.sum(), logits)[0]


@both
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 0, 2, 3])])
def test_values_and_gradients(levels, reduction, weight):
    value, slope = (
        exact(levels) * (1 if weight is None else weight) / (8 if reduction == "mean" else 1)
    )
    loss = CBWithLogitsLoss(weight, reduction, levels=levels)
    expected = value if reduction == "none" else value.sum(), slope
    assert_close(with_gradient(lambda logits: loss(logits, TARGET)), expected, rtol=1e-5, atol=1e-6)


@both
def test_a_large_batch_in_blocks_equals_the_plain_form(levels):
    logits, x = (
        torch.randn(400, 1001) * torch.logspace(-3, 4, 1001),
        torch.randint(256, (400, 1001)) / 255,
    )
    for reduction in ("none", "mean"):
        single, double = (
            with_gradient(
                lambda eta, r=reduction: cb_loss_with_logits(
                    eta, x.to(eta), None, r, levels=levels
                ),
                eta,
            )
            for eta in (logits, logits.double())
        )
        assert_close(single, double, check_dtype=False, rtol=1e-5, atol=2e-6)
    assert not levels or cb_loss_with_logits(logits, x, reduction="none", levels=levels).min() >= 0


@both
def test_masked_targets_may_be_nan(levels):
    mask = torch.tensor([True, False, True, True])
    target = TARGET.where(mask, torch.nan)
    value, slope = exact(levels) * mask / 6
    found = with_gradient(lambda eta: cb_loss_with_logits(eta, target, levels=levels, mask=mask))
    assert_close(found, (value.sum(), slope), rtol=1e-5, atol=1e-6)
    assert cb_loss_with_logits(LOGITS, target, levels=levels, mask=torch.tensor(False)) == 0


@both
def test_second_derivatives(levels):
    logits = torch.tensor([-30.0, 0, 2])
    found = torch.autograd.functional.hessian(
        lambda eta: cb_loss_with_logits(eta, TARGET[0, :3], reduction="sum", levels=levels), logits
    )
    within = core.variance(logits / 256) / 256**2 if levels else 0
    assert_close(found, (core.variance(logits) - within).diag())


class Model(nn.Linear):
    def __init__(self, levels):
        super().__init__(4, 4)
        self.loss = CBWithLogitsLoss(levels=levels)

    def forward(self, x):
        return self.loss(core.sinh_link(super().forward(x)), x, mask=x < 0.9)


@both
@pytest.mark.slow
def test_under_autocast_compile_and_export(levels):
    model = Model(levels)
    expected = model(TARGET)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(TARGET)
    assert_close(mixed, expected, rtol=0.02, atol=0.02)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")(TARGET)
    assert_close(*(torch.autograd.grad(loss, model.weight) for loss in (compiled, expected)))
    assert_close(torch.export.export(model, (TARGET.flip(0),)).module()(TARGET), expected)


@pytest.mark.slow
def test_under_distributed_data_parallel(tmp_path):
    (tmp_path / "job.py").write_text(
        """
import sys, torch, torch.distributed as distributed
from cb_ppl.torch import cb_loss_with_logits

def gradient(model, x):
    cb_loss_with_logits(model(x), x, levels=5).backward()
    return next(model.parameters()).grad

def work(rank):
    distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    torch.manual_seed(0)
    x, shared, alone = torch.randint(5, (8, 3)) / 4, torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    alone.load_state_dict(shared.state_dict())
    shared = torch.nn.parallel.DistributedDataParallel(shared)
    torch.testing.assert_close(gradient(shared, x[rank::2]), gradient(alone, x))
    print("equal", flush=True)
    distributed.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
"""
    )
    assert python(tmp_path / "job.py", tmp_path / "store", env=LOOPBACK).count("equal") == 2


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (255 * TARGET, {}, r"lie in \[0, 1\]"),
        (TARGET * np.nan, {}, "or be masked"),
        (TARGET, {"levels": 17}, "17 even levels"),
        (TARGET, {"levels": 1}, "at least 2"),
        (TARGET[0], {}, "shape"),
        (TARGET, {"reduction": "max"}, "none, mean or sum"),
    ],
)
def test_bad_input(target, options, message, monkeypatch):
    # torch.compile, in an earlier test, turns validation off for good.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    with pytest.raises(ValueError, match=message):
        cb_loss_with_logits(LOGITS, target, **options)


def test_pyros_class_is_the_plain_one():
    pytest.importorskip("pyro")
    import cb_ppl.pyro

    ours = cb_ppl.pyro.ContinuousBernoulli(logits=1.0)
    assert isinstance(ours, ContinuousBernoulli)
    assert torch.distributions.kl_divergence(ContinuousBernoulli(logits=1.0), ours) == 0
