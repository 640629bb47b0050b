"""Variational autoencoders for data in [0, 1].

Names load on first use, so that `cb_models.vae.numpyro` and the command's help need no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cb_ppl._extras import require

from ..support.imports import keeping_seeds
from .settings import Settings

if TYPE_CHECKING:
    from .model.pyro import VAE
    from .results.run import Imputation, Run, load_run
    from .training.session import train

__all__ = ["VAE", "Imputation", "Run", "Settings", "load_run", "train"]
_HOMES = {
    "VAE": ".model.pyro",
    "Run": ".results.run",
    "Imputation": ".results.run",
    "load_run": ".results.run",
    "train": ".training.session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("pyro", *(() if name == "VAE" else ("lightning_fabric", "safetensors")))
    with keeping_seeds():
        return getattr(import_module(_HOMES[name], __name__), name)
