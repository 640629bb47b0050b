"""Each law's density, cells, moments and draws, once, for NumPy, torch and JAX arrays.

A law checks nothing. The distributions, the heads and the models map their parameters to one.
"""

from .base import Law as Law
from .beta import Beta as Beta
from .binned import Binned as Binned
from .cb import CB as CB
from .cobin import Cobin as Cobin
from .ends import Shares as Shares
from .ends import Ways as Ways
from .ends import WithEnds as WithEnds
from .logistic import Logistic as Logistic
from .micobin import Micobin as Micobin
from .mixture import Mixture as Mixture
from .noise import Noise as Noise
