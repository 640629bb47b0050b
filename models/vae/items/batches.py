"""From stored items to what the model sees: dequantised, warped, and as a tensor of their shape."""

import math

import numpy as np
import torch
from torch import Tensor

from cb_ppl.core import dequantize
from cb_ppl.core.arrays import into_open_interval, narrowed

from ...data import Dataset, Items, warp
from ..pyro import VAE
from ..settings import DataSettings, Settings

_MOST_ITEMS = 256
_MOST_OUTPUTS = 2**22
"""That is 16 MiB in float32, of which a likelihood makes several copies."""


def batch_size(vae: VAE) -> int:
    """Count the items to take at once outside training: fewer where the output is large."""
    outputs = math.prod(vae.shape) * vae.likelihood.outputs
    return max(1, min(_MOST_ITEMS, _MOST_OUTPUTS // outputs))


def a_weight(vae: VAE) -> Tensor:
    """Give a tensor that has the model's type and device."""
    return next(vae.parameters())


def prepare(vae: VAE, items: Items, rng: np.random.Generator | None = None) -> Tensor:
    """Give the items as the networks and the likelihood get them."""
    x = prepared_rows(items, vae.settings, vae.likelihood.discrete, rng)
    return torch.from_numpy(x).to(a_weight(vae)).reshape(-1, *vae.shape)


def prepared_rows(
    items: Items, settings: DataSettings, discrete: bool, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Unless levels are scored, level k of K becomes (k + uniform noise) / K.

    Without `rng` it becomes the middle of that cell.
    """
    x = narrowed(items.read(), np.float32).astype(np.float32, copy=False)
    levels = items.levels[:, None].astype(np.float32)
    if levels.any() and not discrete:
        noise = np.float32(0.5) if rng is None else rng.random(x.shape, dtype=np.float32)
        spread = dequantize(x, np.maximum(levels, 1), noise)
        x = spread if levels.all() else np.where(levels > 0, spread, x)
    x = warp(x, settings.warp)
    if margin := settings.clip_data:
        x = x.clip(margin, 1 - margin)
    if margin or settings.warp > 0:  # a slight move inwards is lost in rounding
        x = into_open_interval(x)
    return x


def conditions(vae: VAE, items: Items) -> Tensor | None:
    """Give the items' coded conditions as the networks get them."""
    coded = items.conditions
    return None if coded is None else torch.tensor(coded).to(a_weight(vae))


def hold_out(data: Dataset, settings: Settings) -> tuple[Items, Items]:
    """Split into items to train on and items to watch. Early stopping never sees a test set."""
    if data.test is not None and settings.patience is None:
        return data.train, data.test
    total = len(data.train)
    if total < 2:
        raise ValueError("Training needs at least two items, since some are held out.")
    order = np.random.default_rng(settings.seed).permutation(total)
    count = int(np.clip(round(settings.holdout * total), 1, total - 1))
    watched, trained = np.split(order, [count])
    return data.train[np.sort(trained)], data.train[np.sort(watched)]
