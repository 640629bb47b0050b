"""Regression for proportions. The models are in `.pyro` and `.numpyro`."""

from .fit import regress
from .result import Regression, compare

__all__ = ["Regression", "compare", "regress"]
