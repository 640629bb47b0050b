"""In a scenario that is drawn at random, the kernels behave as the plain operations do.

For a long run with Numba's bounds checks, and a cache of its own:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked CB_PPL_SCENARIOS=20000 pytest THIS_FILE
"""

import os
import random
from contextlib import nullcontext
from typing import NamedTuple

import pytest
import torch
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from cb_ppl.torch import cc_loss_with_logits

from .test_inputs import LEARNED, LOG_PROBS

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "reversed": lambda x: x.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0),
    "every other": lambda x: x.repeat_interleave(2, -1)[..., ::2],
}
MODES = {
    "none": nullcontext,
    "autocast": lambda: torch.autocast("cpu"),
    "counting": lambda: FlopCounterMode(display=False),
    "hooks that copy": lambda: saved_tensors_hooks(torch.clone, lambda x: x),
    "hooks that alias": lambda: saved_tensors_hooks(torch.detach, lambda x: x),
}


class Scenario(NamedTuple):
    log_prob: str
    shape: tuple[int, ...]
    layouts: list[str]
    dtype: torch.dtype
    mode: str
    data: str
    checkpointed: bool
    passes: list[str]

    @classmethod
    def draw(cls, seed):
        rng = random.Random(seed)
        data = rng.choice(["kept", "refilled", "copied into", "inference"])
        return cls(
            log_prob=rng.choice(list(LOG_PROBS)),
            shape=(rng.randint(4, 9), 18, rng.randint(12, 30), 13),
            layouts=rng.choices(list(LAYOUTS), k=2),
            dtype=rng.choices([torch.float32, torch.float64, torch.float16], [8, 1, 1])[0],
            mode=rng.choice(list(MODES)),
            data=data,
            checkpointed=data == "kept" and rng.random() < 0.5,  # which reads the data again
            passes=rng.choices(["grad", "backward", "second derivative"], [3, 3, 1], k=2),
        )


def play(scenario, seed):
    generator = torch.Generator().manual_seed(seed)
    p = LAYOUTS[scenario.layouts[0]](torch.randn(scenario.shape, generator=generator))
    p.requires_grad_()
    with torch.inference_mode(scenario.data == "inference"):
        x = torch.randint(5, scenario.shape, generator=generator) / 4
        x = LAYOUTS[scenario.layouts[1]](x.to(scenario.dtype))
    log_prob = LOG_PROBS[scenario.log_prob]
    with MODES[scenario.mode]():
        value = (
            checkpoint(log_prob, p, x, use_reentrant=False)
            if scenario.checkpointed
            else log_prob(p, x)
        )
    if scenario.data == "refilled":
        x.numpy()[:] = 255
    elif scenario.data == "copied into":
        x.copy_(1 - x)

    found = [value.detach().clone()]
    weights = 0.5 + torch.rand(value.shape, generator=generator)
    for kind in scenario.passes:
        if kind == "backward":
            value.backward(weights, retain_graph=True, inputs=[p])
            found.append(p.grad.clone())
            continue
        is_second = kind == "second derivative"
        gradients, of_bins = torch.autograd.grad(
            value, [p, LEARNED.widths], weights, True, is_second, materialize_grads=True
        )
        found += [gradients.detach().clone(), of_bins.detach() / x.numel()]
        if is_second:
            found.append(torch.autograd.grad(gradients.sum(), p, retain_graph=True)[0].asinh())
        else:
            gradients.zero_()  # a gradient is the caller's to change
    # A mean's gradients are too small for an absolute tolerance to see.
    return found[:1] + [
        one * (x.numel() if scenario.log_prob == "mean" else 1) for one in found[1:]
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CB_PPL_SCENARIOS", "60"))))
def test_a_scenario(seed, without_numba):
    scenario = Scenario.draw(seed)
    if scenario.mode == "counting" and torch.__version__ < "2.5":
        pytest.skip("this torch's counter of operations fails under autograd.grad")
    found, expected = play(scenario, seed), without_numba(play, scenario, seed)
    torch.testing.assert_close(
        found, expected, rtol=1e-4, atol=1e-4, msg=lambda text: f"{scenario}\n{text}"
    )


def test_the_bins_gradient_survives_hooks_that_spoil_the_data():
    output, x = torch.randn(8, 18, 12, 13, requires_grad=True), torch.zeros(8, 3, 12, 13)
    with saved_tensors_hooks(lambda saved: saved + 1e6, lambda saved: saved):
        log_prob = LEARNED(output).log_prob(x).sum()
    assert torch.autograd.grad(log_prob, LEARNED.widths)[0].shape == (5,)  # and nothing crashed


@pytest.mark.parametrize("parts", [4, 16])
def test_refilled_proportions_change_no_gradient(parts):
    logits, x = torch.randn(2000, parts, requires_grad=True), torch.randn(2000, parts).softmax(1)
    (expected,) = torch.autograd.grad(cc_loss_with_logits(logits, x), logits)
    loss = cc_loss_with_logits(logits, x)
    x.numpy()[:] = 255
    assert torch.equal(torch.autograd.grad(loss, logits)[0], expected)


def test_the_log_prob_of_a_channels_last_output_can_be_viewed(served):
    output = LAYOUTS["channels last"](torch.randn(8, 18, 12, 13))
    assert LEARNED(output).log_prob(torch.zeros(8, 3, 12, 13)).view(8, -1).shape == (8, 468)
    assert served == [True]
