"""The response's laws. Each is a file here, and a line of `choices.REGRESSION_FAMILIES`."""

from ....support.choices import REGRESSION_FAMILIES
from ....support.registry import Registry
from .base import Family

FAMILIES: Registry[type[Family]] = REGRESSION_FAMILIES
