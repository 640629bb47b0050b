"""The options' values, in a module that the command can load without any framework."""

from pathlib import Path

BACKENDS = ("numpyro", "pyro")
LAMBDA_METHODS = ("exact", "svi", "nuts")
MIXTURE_METHODS = ("em", "svi", "nuts")
MIXTURE_FAMILIES = ("cb", "cb-inflated", "cobin")
REGRESSION_METHODS = ("nuts", "svi", "laplace")
REGRESSION_LINKS = ("logit", "cobit")
ENDS = ("ordered", "inflated")
MISSING_ROWS = ("refuse", "drop")

_FAMILY_FILES = (Path(__file__).parent / "regression" / "families").glob("[!_]*.py")
REGRESSION_FAMILIES = tuple(sorted({path.stem for path in _FAMILY_FILES} - {"base"}))
"""A family's file has its name."""
