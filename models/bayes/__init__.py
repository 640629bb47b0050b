"""Bayesian inference on λ. The model/guide pairs are in `.pyro` and `.numpyro`."""

from typing import TYPE_CHECKING

from ..support.state import on_first_use

if TYPE_CHECKING:
    from .fit import fit_lambda
    from .pictures import plot_lambda
else:
    __getattr__, __dir__ = on_first_use(
        __name__, {"fit_lambda": (".fit", "models"), "plot_lambda": (".pictures", "models")}
    )

__all__ = ["fit_lambda", "plot_lambda"]
