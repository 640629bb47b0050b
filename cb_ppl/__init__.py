"""Distributions on [0, 1]: import them from `cb_ppl.pyro`, `.numpyro`, `.torch` or `.jax`."""

__version__ = "0.4.0"
__all__ = ["__version__"]
