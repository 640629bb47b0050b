"""The one kind of registry: a plain table of names, whose entries are imported when asked for."""

from collections import UserDict
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

Registered = TypeVar("Registered")


class Entry(NamedTuple):
    """Where a registered object is defined, and what `--help` says of it."""

    module: str
    """It is relative to the registry's package."""
    name: str
    summary: str = ""


class Registry(UserDict[str, Registered]):
    """A dict that lists its names without importing anything, so `--help` loads no framework.

    An object that is assigned to a name is kept as it is.

    >>> from cb_models.support.choices import REGRESSION_ENDS
    >>> list(REGRESSION_ENDS), REGRESSION_ENDS["ordered"].__name__
    (['ordered', 'inflated', 'regressed'], 'Ordered')
    """

    data: dict[str, Any]

    def __init__(self, package: str, entries: dict[str, Entry]) -> None:
        super().__init__()
        self.package = package
        self.data.update(entries)

    def __getitem__(self, name: str) -> Registered:
        entry = self.data[name]
        if not isinstance(entry, Entry):
            return entry
        module = import_module(f".{entry.module}", self.package)
        return getattr(module, entry.name)

    def summary(self, name: str) -> str:
        """Give the words that describe an entry in `--help`."""
        return self.data[name].summary
