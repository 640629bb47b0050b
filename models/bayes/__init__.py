"""Bayesian inference on λ. The model/guide pairs are in `.pyro` and `.numpyro`."""

from .fit import fit_lambda
from .pictures import plot_lambda

__all__ = ["fit_lambda", "plot_lambda"]
