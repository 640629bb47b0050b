"""Filling missing cells from the decoder, at latents drawn given the observed cells."""

import math

import numpy as np
import torch

from ...data import Items
from ...support.choices import MOST_DRAWS_FOR_AN_ITEM, check_count, check_held
from ...support.isolation import seeded
from ...support.messages import progress_bar
from ..items.batches import a_weight, batch_size, conditions, prepare
from ..pyro import VAE
from .generation import shown

_MEAN_DRAWS = 16
"""The decoder's mean varies far less than its draws, so fewer latents serve for it."""
_BATCHES_AT_ONCE = 4
"""Only the gaps of the decoder's output get a likelihood, so more than a batch fits in memory."""


def seemingly_empty(vae: VAE, parts: list[Items]) -> list[int]:
    """Find the places with no value here or in training, for a run that has not stored them."""
    if vae.centre is None:
        return []
    # The survey puts the centre of a column without values at exactly 1/2.
    empty = (vae.centre == 0.5).cpu().numpy()
    for batch in (batch for items in parts for batch in items.batches()):
        if not empty.any():
            break
        empty &= np.isnan(batch.read()).all(axis=0)
    return np.flatnonzero(empty).tolist()


@torch.no_grad()
def impute(
    vae: VAE, items: Items, prob: float, draws: int, seed: int, empty: list[int]
) -> np.ndarray:
    """Give the filled values and the two ends of their intervals, of shape (3, items, values).

    Gaps stay at the `empty` places, of which the model has learned nothing.
    """
    if not 0 < prob < 1 or draws < 2:
        raise ValueError(
            f"prob must lie between 0 and 1 and draws be at least 2, not {prob}, {draws}."
        )
    check_count("draws", draws, 2, MOST_DRAWS_FOR_AN_ITEM)
    outputs = math.prod(vae.shape) * vae.likelihood.outputs
    check_held("An item's draws", draws * outputs, "Ask for fewer.")
    if vae.settings.warp:
        raise ValueError("This run models warped data, so it cannot fill in the original.")
    parts = []
    size = max(1, _BATCHES_AT_ONCE * batch_size(vae) // draws)
    with seeded(seed, device=a_weight(vae).device):
        for batch in progress_bar(list(items.batches(size)), "imputing"):
            x = batch.read()
            filled = np.stack([x, x, x])
            gaps = np.isnan(x)
            gaps[:, empty] = False
            rows, columns = np.nonzero(gaps)
            if len(rows):
                filled[:, rows, columns] = _predicted(vae, batch, rows, columns, prob, draws)
            parts.append(filled)
    return np.concatenate(parts, axis=1)


def _predicted(
    vae: VAE, items: Items, rows: np.ndarray, columns: np.ndarray, prob: float, draws: int
) -> np.ndarray:
    """Give the mean and the interval's ends for some cells, of shape (3, cells)."""
    condition = conditions(vae, items)
    z = vae.posterior(prepare(vae, items), condition).sample((draws,))
    output = vae.outputs(z, condition)
    means = shown(vae, output[:_MEAN_DRAWS], "mean")
    mean = means.mean(dim=0).cpu().numpy()[rows, columns]
    values = vae.likelihood.draw_cells(output, rows, columns).cpu().numpy()
    # These ranks hold a further draw with the probability asked for.
    ends = np.quantile(values, [0.5 - prob / 2, 0.5 + prob / 2], axis=0, method="weibull")
    levels = items.levels[rows]
    if items.levels.all() and not vae.likelihood.discrete:  # from the cells back to their levels
        mean = (mean * levels - 0.5) / (levels - 1)
        ends = np.floor(ends * levels) / (levels - 1)
    return np.stack([mean, *ends]).clip(0, 1).astype(np.float32)
