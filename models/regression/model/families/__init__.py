"""The distributions of the response, by name."""

from .base import Family
from .beta import Beta
from .cb import CB
from .cobin import Cobin
from .fractional import Fractional
from .micobin import Micobin

FAMILIES: dict[str, type[Family]] = {
    "fractional": Fractional,
    "beta": Beta,
    "cb": CB,
    "cobin": Cobin,
    "micobin": Micobin,
}
