"""The devices and processes that train: Lightning Fabric's, or one device with torch alone."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from cb_ppl._extras import installed, require

from ..support.messages import one_of
from .settings import PRECISIONS

if TYPE_CHECKING:
    from lightning_fabric import Fabric


def connect(accelerator: str, devices: int, nodes: int, precision: str) -> "Fabric | OneDevice":
    """Return the Fabric for these options. It starts no process yet."""
    one_of("precision", precision, PRECISIONS)
    if (devices, nodes, precision) == (1, 1, "32-true") and not installed("lightning"):
        return OneDevice(accelerator)
    require("lightning")
    from lightning_fabric import Fabric
    from lightning_fabric.accelerators import MPSAccelerator
    from lightning_fabric.plugins.environments import LightningEnvironment

    several = devices * nodes > 1
    if several and "LOCAL_RANK" not in os.environ and not _can_start_again():
        raise ValueError(
            "Several processes each start this program again, which its launcher does not allow. "
            "Run `python -m cb_models.cli vae train …`, or from Python a script in a file."
        )
    if accelerator == "auto" and MPSAccelerator.is_available():
        accelerator = "cpu"  # Fabric would take Apple's GPU, which is untested
    try:
        return Fabric(
            accelerator=accelerator,
            strategy="ddp" if several else "auto",
            devices=devices,
            num_nodes=nodes,
            precision=precision,  # type: ignore[arg-type]
            plugins=LightningEnvironment() if _ignores_cluster(devices, nodes) else None,
        )
    except Exception as error:  # Fabric's own class of error has no public home
        raise ValueError(
            f"There is no hardware for accelerator={accelerator!r} with devices={devices}: "
            f"{' '.join(str(error).split())}"
        ) from error


def _ignores_cluster(devices: int, nodes: int) -> bool:
    """True if the tasks of any surrounding SLURM job are not this training's processes."""
    from lightning_fabric.plugins.environments import TorchElasticEnvironment

    if nodes > 1:
        return False
    if devices == 1:
        return True
    tasks = int(os.environ.get("SLURM_NTASKS", devices))
    return tasks != devices and not TorchElasticEnvironment.detect()


def is_first_process() -> bool:
    """True in the process of rank 0, also after the training has ended."""
    from lightning_fabric.utilities import rank_zero_only

    gate: Any = rank_zero_only
    return gate.rank == 0


def _can_start_again() -> bool:
    """Lightning runs `python -m NAME`, or else `python SCRIPT`. A Windows launcher is neither."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return Path(sys.argv[0]).is_file() if spec is None else spec.name != "__main__"


class OneDevice:
    """The part of Fabric's interface that the trainer calls, for one device in float32.

    Fabric depends on torch, which the extra `models` must not install for NumPyro's users.
    """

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
