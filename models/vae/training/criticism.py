"""Whether a run has learned anything."""

import math

import numpy as np

from ...data import Items
from ...support.messages import warn_of_fit
from ..items.batches import prepare
from ..pyro import VAE
from ..results.generation import encode, reconstruct

_ACTIVE = 0.01
"""A latent is active where its mean varies by more than this over items (Burda et al., 2016)."""
_FEWEST_JUDGED = 5
_MOST_JUDGED = 500
"""So many items give a variance to 6%, at a cost that no epoch notices."""

# These are rules of thumb, and only decide whether advice is given.
_FEW_STEPS = 300
_ENOUGH_STEPS = 3000
_GOOD_SHARE = 0.75
_NO_SHARE = 0.05


def active_latents(vae: VAE, items: Items) -> int:
    """Count the latents whose means differ between items."""
    means = encode(vae, items.at_most(_MOST_JUDGED))
    return int((means.var(axis=0) > _ACTIVE).sum())


def _explained(vae: VAE, items: Items) -> float:
    """Measure the share of the items' variance that their reconstructions explain."""
    x = prepare(vae, items).cpu().numpy()
    errors = reconstruct(vae, items).reshape(x.shape) - x
    variance = np.ma.masked_invalid(x).var(axis=0).mean()
    return max(0.0, 1 - np.nanmean(errors**2) / variance) if variance > 0 else 1.0


def warn_if_unlearned(vae: VAE, held_out: Items, epochs: int, items: int) -> None:
    """Warn of a poor run, which began from new weights and trained on so many items."""
    some = held_out.at_most(_MOST_JUDGED)
    if len(some) < _FEWEST_JUDGED:
        return
    explained = _explained(vae, some)
    steps_in_epoch = math.ceil(items / vae.settings.batch_size)
    steps = steps_in_epoch * epochs
    more = f"--epochs {math.ceil(_ENOUGH_STEPS / steps_in_epoch)}, or a smaller --batch-size"
    if steps < _FEW_STEPS and explained < _GOOD_SHARE:
        warn_of_fit(
            f"The run took only {steps} steps, and its reconstructions explain {explained:.0%} of "
            f"the held-out variance. Try {more}."
        )
    elif not active_latents(vae, some) or (explained < _NO_SHARE and not vae.conditions):
        warn_of_fit(
            "The posterior has collapsed: the latents carry next to nothing, so all items look "
            "alike. Try --kl-warmup 10 or --free-bits 0.5"
            + (f", and {more}." if steps < _ENOUGH_STEPS else ".")
        )
