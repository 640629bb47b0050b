"""From stored items to batches: splitting, dequantising, warping, and the data's moments."""

import functools
import math
import operator

import numpy as np
import torch
from torch import Tensor

from cb_ppl.core import dequantize
from cb_ppl.core.arrays import into_open_interval, narrowed
from cb_ppl.survey import Tally

from ..data import Dataset, Items, warp
from ..support.isolation import seeded
from ..support.messages import progress_bar
from .pyro import VAE
from .settings import DataSettings, Settings

_MAX_ITEMS = 256
_MAX_OUTPUTS = 2**22
"""That is 16 MiB in float32, of which a likelihood makes several copies."""


def batch_size(vae: VAE) -> int:
    """Return the batch size outside training, which is smaller where the output is large."""
    outputs = math.prod(vae.shape) * vae.likelihood.outputs
    return max(1, min(_MAX_ITEMS, _MAX_OUTPUTS // outputs))


def any_weight(vae: VAE) -> Tensor:
    """Return a tensor with the model's dtype and device."""
    return next(vae.parameters())


def prepare(vae: VAE, items: Items, rng: np.random.Generator | None = None) -> Tensor:
    """Return the items as the networks and the likelihood get them."""
    x = prepared_rows(items, vae.settings, vae.likelihood.discrete, rng)
    return torch.from_numpy(x).to(any_weight(vae)).reshape(-1, *vae.shape)


def prepared_rows(
    items: Items, settings: DataSettings, discrete: bool, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Unless the likelihood is `discrete`, level k of K becomes (k + uniform noise) / K.

    Without `rng` it becomes the middle of its bin.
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
    """Return the items' coded conditions as the networks get them."""
    coded = items.conditions
    return None if coded is None else torch.tensor(coded).to(any_weight(vae))


def hold_out(data: Dataset, settings: Settings) -> tuple[Items, Items]:
    """Split into training and validation items. Early stopping never sees a test set."""
    if data.test is not None and settings.patience is None:
        return data.train, data.test
    total = len(data.train)
    if total < 2:
        raise ValueError("Training needs at least two items, since some are held out.")
    order = np.random.default_rng(settings.seed).permutation(total)
    count = int(np.clip(round(settings.holdout * total), 1, total - 1))
    validation, trained = np.split(order, [count])
    return data.train[np.sort(trained)], data.train[np.sort(validation)]


def survey(items: Items, settings: DataSettings, discrete: bool) -> Tally:
    """Accumulate the statistics of the values as the likelihood sees them, in one pass."""
    batches = progress_bar(list(items.batches()), "surveying")
    with seeded(0):  # for a dataset's random transforms
        rows = (prepared_rows(batch, settings, discrete) for batch in batches)
        return functools.reduce(operator.add, map(Tally.of, rows))


def check_levels(vae: VAE, parts: list[Items]) -> None:
    """Raise if the data lies between the levels of the run's discretised likelihood."""
    likelihood = vae.likelihood
    others = (items for items in parts if (items.levels != likelihood.levels).any())
    batches = (batch for items in others for batch in items.batches())
    if likelihood.discrete and any(likelihood.fault_in(batch.read()) for batch in batches):
        raise ValueError(
            f"The run scores {likelihood.levels} even levels from 0 to 1, and these values lie "
            "between them. Round the data to those levels, or train a run on data like it."
        )
