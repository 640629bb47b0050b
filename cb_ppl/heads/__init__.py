"""From a network's output to a law, for any array library. Each back end's `Head` adds its own."""

from .choice import choose as choose
from .design import Design as Design
from .families import FAMILIES as FAMILIES
from .moments import Moments as Moments
from .moments import Tally as Tally
