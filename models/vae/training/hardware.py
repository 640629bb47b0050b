"""Lightning Fabric, with errors in one line."""

import os
import sys
from pathlib import Path
from typing import Any

from lightning_fabric import Fabric
from lightning_fabric.accelerators import MPSAccelerator
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.utilities import rank_zero_only


def connect(accelerator: str, devices: int, nodes: int, precision: str) -> Fabric:
    """Make the Fabric for these options. It starts no process yet."""
    several = devices * nodes > 1
    if several and "LOCAL_RANK" not in os.environ and not _can_start_again():
        raise ValueError(
            "Several processes each start this program again, which its launcher does not allow. "
            "Run `python -m cb_models.cli vae train …`, or from Python a script in a file."
        )
    try:
        return Fabric(
            accelerator=_chosen(accelerator),
            strategy="ddp" if several else "auto",
            devices=devices,
            num_nodes=nodes,
            precision=precision,  # type: ignore[arg-type]
            plugins=LightningEnvironment() if _is_apart_from_any_job(devices, nodes) else None,
        )
    except Exception as error:  # Fabric's own class of error has no public home
        raise ValueError(
            f"There is no hardware for accelerator={accelerator!r} with devices={devices}: "
            f"{' '.join(str(error).split())}"
        ) from error


def _chosen(accelerator: str) -> str:
    """Fabric's `auto` would take Apple's GPU, on which nothing here has been run."""
    return "cpu" if accelerator == "auto" and MPSAccelerator.is_available() else accelerator


def _is_apart_from_any_job(devices: int, nodes: int) -> bool:
    """Say whether the tasks of a job around this process are not those of this training."""
    if nodes > 1:
        return False
    if devices == 1:
        return True
    tasks = int(os.environ.get("SLURM_NTASKS", devices))
    return tasks != devices and not TorchElasticEnvironment.detect()


def is_first_process() -> bool:
    """Return whether this process speaks for a training of several, once that has ended."""
    gate: Any = rank_zero_only
    return gate.rank == 0


def _can_start_again() -> bool:
    """Lightning runs `python -m NAME`, or else `python SCRIPT`. A Windows launcher is neither."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return Path(sys.argv[0]).is_file() if spec is None else spec.name != "__main__"
