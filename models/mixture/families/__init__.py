"""The laws of a mixture's components. Each is a file here, and a line of `MIXTURE_FAMILIES`."""

from .base import Family
from .beta import Beta
from .cb import CB, Bernoulli
from .cobin import Cobin
from .inflated import inflated_beta, inflated_cb

FAMILIES: dict[str, Family] = {
    "cb": CB(),
    "cb-inflated": inflated_cb(),
    "cobin": Cobin(),
    "beta": Beta(),
    "beta-inflated": inflated_beta(),
}
BERNOULLI = Bernoulli()
"""The paper's comparison: an objective for EM, and no density."""
