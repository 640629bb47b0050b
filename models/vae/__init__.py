"""Variational autoencoders for data in [0, 1].

Names load on first use, so that `cb_models.vae.numpyro` and the command's help need no torch.
"""

from typing import TYPE_CHECKING

from ..support.state import on_first_use
from .settings import Settings

if TYPE_CHECKING:
    from .pyro import VAE, HierarchicalVAE
    from .run import Imputation, Run, load_run
    from .training import train
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        {
            "VAE": (".pyro", "pyro"),
            "HierarchicalVAE": (".pyro", "pyro"),
            "Imputation": (".run", "pyro", "models"),
            "Run": (".run", "pyro", "models"),
            "load_run": (".run", "pyro", "models"),
            "train": (".training", "pyro", "models"),
        },
    )

__all__ = ["VAE", "HierarchicalVAE", "Imputation", "Run", "Settings", "load_run", "train"]
