"""From stored items to what the model sees: dequantised, warped, and as a tensor of their shape."""

import math

import numpy as np
import torch
from torch import Tensor

from cb_ppl.core import dequantize

from ...data import Dataset, Items, warp
from ...support.precision import narrowed, off_the_ends
from ..model.pyro import VAE
from ..settings import Settings


def batch_size(vae: VAE) -> int:
    """Items at once outside training: fewer where the decoder's output is large."""
    return max(1, min(256, 2**22 // (math.prod(vae.shape) * vae.likelihood.outputs)))


def prepare(vae: VAE, items: Items, rng: np.random.Generator | None = None) -> Tensor:
    """The items as the networks and the likelihood get them."""
    x = prepared_rows(items, vae.settings, vae.likelihood.discrete, rng)
    return torch.from_numpy(x).to(next(vae.parameters())).reshape(-1, *vae.shape)


def prepared_rows(
    items: Items, settings: Settings, discrete: bool, rng: np.random.Generator | None = None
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
        x = off_the_ends(x)
    return x


def conditions(vae: VAE, items: Items) -> Tensor | None:
    coded = items.conditions
    return None if coded is None else torch.tensor(coded).to(next(vae.parameters()))


def hold_out(data: Dataset, settings: Settings) -> tuple[Items, Items]:
    """Items to train on and items to watch. Early stopping never looks at a given test set."""
    if data.test is not None and settings.patience is None:
        return data.train, data.test
    if len(data.train) < 2:
        raise ValueError("Training needs at least two items, since some are held out.")
    order = np.random.default_rng(settings.seed).permutation(len(data.train))
    count = min(max(1, round(settings.holdout * len(order))), len(order) - 1)
    return data.train[np.sort(order[count:])], data.train[np.sort(order[:count])]
