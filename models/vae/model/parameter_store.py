"""Entering a VAE's weights in Pyro's parameter store, beside those of other VAEs."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

import pyro
from torch import nn

_REGISTERED: WeakSet[nn.Module] = WeakSet()
_IS_WANTED = ContextVar("is_wanted", default=True)


@contextmanager
def unregistered() -> Iterator[None]:
    """Skip the store in this thread, for a loop whose optimiser holds the weights itself."""
    token = _IS_WANTED.set(False)
    try:
        yield
    finally:
        _IS_WANTED.reset(token)


def register(vae: nn.Module, part: str, module: nn.Module) -> None:
    """Enter one part's trainable weights, under keys that no other VAE is using."""
    if not _IS_WANTED.get():
        return
    _REGISTERED.add(vae)
    store = pyro.get_param_store()
    for name, weight in module.named_parameters(prefix=part):
        if weight.requires_grad:
            key = store.param_name(weight) or _free_key(name)
            # An earlier VAE's weight under this key would silently be trained in our place.
            if pyro.param(key, weight) is not weight:
                del store[key]
                pyro.param(key, weight)


def _free_key(name: str) -> str:
    """Give `vae.NAME`, or `vae_2.NAME` and so on while another VAE is using that."""
    store = pyro.get_param_store()

    def in_use(key: str) -> bool:
        others = (weight for vae in _REGISTERED for weight in vae.parameters())
        return key in store and any(store.param_name(weight) == key for weight in others)

    numbered = (f"vae_{number}.{name}" for number in itertools.count(2))
    keys = itertools.chain([f"vae.{name}"], numbered)
    return next(key for key in keys if not in_use(key))
