"""Lightning Fabric, with errors in one line."""

import os
import sys
from pathlib import Path

from lightning_fabric import Fabric

from ..messages import one_of
from .settings import PRECISIONS


def connect(accelerator: str, devices: int, nodes: int, precision: str) -> Fabric:
    one_of("precision", precision, PRECISIONS)
    several = devices * nodes > 1
    if several and "LOCAL_RANK" not in os.environ and not _can_start_again():
        raise ValueError(
            "Several processes each start this program again, which its launcher does not allow. "
            "Run `python -m cb_models.cli vae train …`, or from Python a script in a file."
        )
    try:
        return Fabric(
            accelerator=accelerator,
            strategy="ddp" if several else "auto",
            devices=devices,
            num_nodes=nodes,
            precision=precision,  # type: ignore[arg-type]
        )
    except Exception as error:  # Fabric's own class of error has no public home
        raise ValueError(
            f"There is no hardware for accelerator={accelerator!r} with devices={devices}: "
            f"{' '.join(str(error).split())}"
        ) from error


def _can_start_again() -> bool:
    """Lightning runs `python -m NAME`, or else `python SCRIPT`. A Windows launcher is neither."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return Path(sys.argv[0]).is_file() if spec is None else spec.name != "__main__"
