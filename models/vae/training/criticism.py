"""Whether a run has learned anything."""

import math

import numpy as np

from ...data import Items
from ...support.messages import warn_of_fit
from ..items.batches import prepare
from ..model.pyro import VAE
from ..results.generation import encode, reconstruct

_ACTIVE = 0.01
"""A latent is active where its mean varies by more than this over items (Burda et al., 2016)."""
_FEW_STEPS, _ENOUGH_STEPS = 300, 3000


def active_latents(vae: VAE, items: Items) -> int:
    return int((encode(vae, items.at_most(500)).var(axis=0) > _ACTIVE).sum())


def warn_if_unlearned(
    vae: VAE, held_out: Items, history: list[dict[str, float]], items: int
) -> None:
    """`items` were trained on, in a run that began from new weights."""
    some, settings = held_out.at_most(500), vae.settings
    if len(some) < 5:
        return
    x = prepare(vae, some).cpu().numpy()
    errors = np.nanmean((reconstruct(vae, some).reshape(x.shape) - x) ** 2)
    spread = np.ma.masked_invalid(x).var(axis=0).mean()
    explained = max(0.0, 1 - errors / spread) if spread > 0 else 1.0
    each = math.ceil(items / settings.batch_size)
    steps = each * len(history)
    more = f"--epochs {math.ceil(_ENOUGH_STEPS / each)}, or a smaller --batch-size"
    if steps < _FEW_STEPS and explained < 0.75:
        warn_of_fit(
            f"The run took only {steps} steps, and its reconstructions explain {explained:.0%} of "
            f"the held-out variance. Try {more}."
        )
    elif not active_latents(vae, some) or (explained < 0.05 and not vae.conditions):
        warn_of_fit(
            "The posterior has collapsed: the latents carry next to nothing, so all items look "
            "alike. Try --kl-warmup 10 or --free-bits 0.5"
            + (f", and {more}." if steps < _ENOUGH_STEPS else ".")
        )
