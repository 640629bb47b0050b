"""The continuous categorical's loss and gradient for 1,024 rows, beside `log_softmax`'s."""

from functools import partial
from typing import Any

import jax
import torch

import cb_ppl.jax
import cb_ppl.torch

from .timing import peak_bytes, race, show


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
torch.set_num_threads(1)
for parts in (10, 100, 1000):
    logits, x = 3 * torch.randn(1024, parts), torch.randn(1024, parts).softmax(-1)
    arrays, logits = jax.device_put((logits.numpy(), x.numpy())), logits.requires_grad_()
    runners = {name: partial(backward, loss, logits, x) for name, loss in IN_TORCH.items()}
    runners["log_softmax alone"] = lambda z=logits, x=x: torch.autograd.grad(
        z.log_softmax(-1), z, x
    )
    show(f"torch, {parts} parts", race(runners))
    print(f"  peak memory: {peak_bytes(runners['ours']) / logits.nbytes:.1f} × the logits")
    compiled = {
        k: jax.jit(jax.value_and_grad(f)).lower(*arrays).compile() for k, f in IN_JAX.items()
    }
    show(
        f"JAX, {parts} parts", race({k: partial(finished, f, *arrays) for k, f in compiled.items()})
    )
    memory = compiled["ours"].memory_analysis()
    peak = memory.temp_size_in_bytes + memory.output_size_in_bytes
    print(f"  peak memory: {peak / logits.nbytes:.1f} × the logits")
