"""The options' values, in a module that the command can load without any framework."""

from pathlib import Path
from typing import NamedTuple

BACKENDS = ("numpyro", "pyro")
LAMBDA_METHODS = ("exact", "svi", "nuts")
MIXTURE_METHODS = ("em", "svi", "nuts")
REGRESSION_METHODS = ("nuts", "svi", "laplace")
REGRESSION_LINKS = ("logit", "cobit")
ENDS = ("ordered", "inflated")
UNSEEN_LEVELS = ("error", "draw")
MISSING_ROWS = ("refuse", "drop")

_FAMILY_FILES = (Path(__file__).parent / "regression/model/families").glob("[!_]*.py")
REGRESSION_FAMILIES = tuple(sorted({path.stem for path in _FAMILY_FILES} - {"base"}))
"""A family's file has its name."""


class MixtureFamily(NamedTuple):
    """Where a family's class is in `mixture/families`, and what `--help` says of it."""

    module: str
    class_name: str
    summary: str


MIXTURE_TABLE = {
    "cb": MixtureFamily("cb", "CB", "slopes towards 0 or 1"),
    "cb-inflated": MixtureFamily("inflated", "Inflated", "has masses at 0 and 1"),
    "cobin": MixtureFamily("cobin", "Cobin", "suits tight clusters"),
    "beta": MixtureFamily("beta", "Beta", "has a precision for each component and column"),
}
MIXTURE_FAMILIES = tuple(MIXTURE_TABLE)
