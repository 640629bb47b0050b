"""The continuous categorical's loss and gradient for 1,024 rows, beside `log_softmax`'s.

Given a commit, it times torch's beside that commit's.
"""

from functools import partial
from typing import Any

import jax
import torch

import cb_ppl.jax
import cb_ppl.torch

from .commits import compare, pop_commit
from .timing import each_alone, peak_bytes, show


def backward(loss: Any, logits: torch.Tensor, x: torch.Tensor) -> None:
    torch.autograd.grad(loss(logits, x), logits)


def finished(function: Any, *arrays: Any) -> None:
    jax.block_until_ready(function(*arrays))


IN_TORCH = {
    "log_softmax": lambda logits, x: -(x * logits.log_softmax(-1)).sum(),
    "ours": cb_ppl.torch.cc_loss_with_logits,
}
IN_JAX = {
    "log_softmax": lambda logits, x: -(x * jax.nn.log_softmax(logits)).sum(),
    "ours": lambda logits, x: cb_ppl.jax.cc_loss_with_logits(logits, x).sum(),
}
PARTS = 10, 100, 1000


def data(parts: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    return (3 * torch.randn(1024, parts)).requires_grad_(), torch.randn(1024, parts).softmax(-1)


def show_torch(parts: int) -> None:
    logits, x = data(parts)
    runners = {name: partial(backward, loss, logits, x) for name, loss in IN_TORCH.items()}
    show(f"torch, {parts} parts", each_alone(runners))
    print(f"  peak memory: {peak_bytes(runners['ours']) / logits.nbytes:.1f} × the logits")


def show_jax(parts: int) -> None:
    logits, x = (jax.device_put(one.numpy(force=True)) for one in data(parts))
    compiled = {
        name: jax.jit(jax.value_and_grad(loss)).lower(logits, x).compile()
        for name, loss in IN_JAX.items()
    }
    runners = {name: partial(finished, step, logits, x) for name, step in compiled.items()}
    show(f"JAX, {parts} parts", each_alone(runners))
    memory = compiled["ours"].memory_analysis()
    peak = memory.temp_size_in_bytes + memory.output_size_in_bytes
    print(f"  peak memory: {peak / logits.nbytes:.1f} × the logits")


def measure_torch() -> dict[str, float]:
    runners = {f"{k} parts": partial(backward, IN_TORCH["ours"], *data(k)) for k in PARTS}
    return {f"{name}, ms": 1e3 * seconds for name, seconds in each_alone(runners).items()}


torch.set_num_threads(1)
if __name__ == "__main__":
    if commit := pop_commit():
        compare(measure_torch, commit)
    else:
        for parts in PARTS:
            show_torch(parts)
            show_jax(parts)
