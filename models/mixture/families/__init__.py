"""The laws that a mixture's components can have. Each is one file, and one line here."""

from .base import Family
from .cb import CB, Bernoulli
from .cobin import Cobin
from .inflated import Inflated

FAMILIES: dict[str, Family] = {"cb": CB(), "cb-inflated": Inflated(), "cobin": Cobin()}
BERNOULLI = Bernoulli()
"""The paper's comparison: an objective for EM, and no density."""
