"""Distributions on [0, 1]: import them from `cb_ppl.pyro` or `cb_ppl.numpyro`."""

__version__ = "0.1.0"
__all__ = ["__version__"]
