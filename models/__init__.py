"""Models on the continuous Bernoulli: see `bayes`, `mixture`, `regression` and `vae`."""

from .support.messages import DataWarning, FitWarning

__all__ = ["DataWarning", "FitWarning"]
