"""The laws that a mixture's components can have: each a file, and a line of `MIXTURE_TABLE`."""

from importlib import import_module

from ...choices import MIXTURE_TABLE
from .base import Family
from .cb import Bernoulli

FAMILIES: dict[str, Family] = {
    name: getattr(import_module(f".{entry.module}", __name__), entry.class_name)()
    for name, entry in MIXTURE_TABLE.items()
}
BERNOULLI = Bernoulli()
"""The paper's comparison: an objective for EM, and no density."""
