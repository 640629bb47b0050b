"""The laws of a mixture's components. Each is a file here, and a line of `MIXTURE_FAMILIES`."""

from ...support.choices import MIXTURE_FAMILIES
from .base import Family
from .cb import Bernoulli

FAMILIES: dict[str, Family] = {name: make() for name, make in MIXTURE_FAMILIES.items()}
BERNOULLI = Bernoulli()
"""The paper's comparison: an objective for EM, and no density."""
