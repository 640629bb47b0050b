"""Mixtures of continuous Bernoullis. The model/guide pairs are in `.pyro` and `.numpyro`."""

from typing import TYPE_CHECKING

from ..support.state import on_first_use

if TYPE_CHECKING:
    from .estimator import CBMixture
    from .plots import plot_components
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        {"CBMixture": (".estimator", "models"), "plot_components": (".plots", "models")},
    )

__all__ = ["CBMixture", "plot_components"]
