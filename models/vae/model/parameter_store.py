"""Entering a VAE's weights in Pyro's parameter store, beside those of other VAEs."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

import pyro
import torch
from torch import nn
from torch.utils.weak import WeakTensorKeyDictionary

_VAES: WeakSet[nn.Module] = WeakSet()
_WEIGHTS = WeakTensorKeyDictionary()
"""Its keys are the weights that any VAE has entered. All others were put there by the user."""
_IS_WANTED = ContextVar("is_wanted", default=True)


@contextmanager
def unregistered() -> Iterator[None]:
    """Skip the store in this thread, for a loop whose optimiser holds the weights itself."""
    token = _IS_WANTED.set(False)
    try:
        yield
    finally:
        _IS_WANTED.reset(token)


def register(vae: nn.Module) -> None:
    """Enter the trainable weights, under keys that no other VAE is using."""
    if not _IS_WANTED.get():
        return
    _VAES.add(vae)
    store = pyro.get_param_store()
    for name, weight in vae.named_parameters():
        if weight.requires_grad:
            key = store.param_name(weight) or _free_key(name)
            if key in store and store[key] is not weight:
                _take_over(key, weight)
            _WEIGHTS[weight] = True
            pyro.param(key, weight)


@torch.no_grad()
def _take_over(key: str, weight: nn.Parameter) -> None:
    """Keep a value that the user has loaded. One that an earlier VAE has left is dropped."""
    store = pyro.get_param_store()
    stored = store[key]
    if stored not in _WEIGHTS:
        if stored.shape != weight.shape:
            raise ValueError(
                f"Pyro's store has {key!r} of shape {tuple(stored.shape)}, and this VAE needs "
                f"{tuple(weight.shape)}. Make the VAE as before, or call pyro.clear_param_store()."
            )
        weight.copy_(stored)
    del store[key]


def _free_key(name: str) -> str:
    """Return `vae.NAME`, or `vae_2.NAME` and so on while another VAE is using that."""
    store = pyro.get_param_store()

    def in_use(key: str) -> bool:
        others = (weight for vae in _VAES for weight in vae.parameters())
        return key in store and any(store[key] is weight for weight in others)

    numbered = (f"vae_{number}.{name}" for number in itertools.count(2))
    keys = itertools.chain([f"vae.{name}"], numbered)
    return next(key for key in keys if not in_use(key))
