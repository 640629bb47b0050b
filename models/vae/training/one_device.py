"""Training on one device in float32, with torch alone.

Lightning Fabric depends on torch, so the extra `models` cannot have it without giving torch to
NumPyro's users too. This is the part of its interface that the trainer calls.
"""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


class OneDevice:
    world_size = 1
    global_rank = 0
    is_global_zero = True

    def __init__(self, accelerator: str) -> None:
        found = {
            "cpu": True,
            "cuda": torch.cuda.is_available(),
            "mps": torch.backends.mps.is_available(),
        }
        if accelerator == "auto":
            accelerator = "cuda" if found["cuda"] else "cpu"
        if accelerator == "gpu":  # as in Fabric
            accelerator = "mps" if found["mps"] else "cuda"
        if not found.get(accelerator):
            choices = ", ".join(name for name in found if found[name])
            raise ValueError(
                f"There is no hardware for accelerator={accelerator!r}. This machine has {choices}."
            )
        self.device = torch.device("cpu" if accelerator == "cpu" else f"{accelerator}:0")

    def launch(self) -> None:
        """There is no other process to start."""

    def barrier(self) -> None:
        """There is no other process to wait for."""

    def setup_module(self, module: nn.Module) -> nn.Module:
        return module.to(self.device)

    def setup_optimizers(self, optimizer: Optimizer) -> Optimizer:
        return optimizer

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def clip_gradients(
        self,
        module: nn.Module,
        optimizer: Optimizer,
        clip_val: float | None = None,
        max_norm: float = 1.0,
        error_if_nonfinite: bool = True,
    ) -> None:
        weights = module.parameters()
        if clip_val is None:
            nn.utils.clip_grad_norm_(weights, max_norm, error_if_nonfinite=error_if_nonfinite)
        else:
            nn.utils.clip_grad_value_(weights, clip_val)
