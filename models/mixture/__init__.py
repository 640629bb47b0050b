"""Mixtures of continuous Bernoullis. The model/guide pairs are in `.pyro` and `.numpyro`."""

from ..support.imports import keeping_seeds

with keeping_seeds():
    from .estimator import CBMixture
    from .pictures import plot_components

__all__ = ["CBMixture", "plot_components"]
