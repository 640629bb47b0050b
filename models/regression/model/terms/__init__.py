"""The parts of a predictor."""

from ...formula.tree import Node
from .base import Term
from .gaussian_process import GaussianProcess
from .group import Group
from .offset import Offset

TERMS: dict[str, type[Term]] = {"gp": GaussianProcess, "group": Group, "offset": Offset}


def kind_of(node: Node) -> type[Term] | None:
    """Find the kind of term that claims a node of a formula."""
    return next((kind for kind in TERMS.values() if kind.claims(node)), None)
