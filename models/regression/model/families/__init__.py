"""The response's laws. Every module here that defines a `Family` with a `name` adds one."""

import pkgutil
from importlib import import_module

from .base import FAMILIES as FAMILIES

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
