"""The parts of a predictor. Every module here that defines a `Term` that claims a node adds one."""

import pkgutil
from importlib import import_module

from .base import KINDS as KINDS

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
