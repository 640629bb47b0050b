"""Filling missing cells from the decoder, at latents drawn given the observed cells."""

import numpy as np
import torch

from ...data import Items
from ...support.isolation import seeded
from ...support.messages import progress_bar, warn_of_data
from ..items.batches import a_weight, batch_size, conditions, prepare
from ..items.survey import places_in_words
from ..model.pyro import VAE
from .generation import shown

_MEAN_DRAWS = 16
"""The decoder's mean varies far less than its draws, so fewer latents serve for it."""
_BATCHES_AT_ONCE = 4
"""Only the gaps of the decoder's output get a likelihood, so more than a batch fits in memory."""


def warn_of_unlearned_columns(vae: VAE, parts: list[Items]) -> None:
    """Name the columns that have no value here, and had none in training either."""
    if vae.centre is None:
        return
    # The survey puts the centre of a column without values at exactly 1/2.
    unlearned = (vae.centre == 0.5).cpu().numpy()
    for batch in (batch for items in parts for batch in items.batches()):
        if not unlearned.any():
            return
        unlearned &= np.isnan(batch.read()).all(axis=0)
    if unlearned.any():
        warn_of_data(
            f"{places_in_words(parts[0], unlearned)} have no value here, and seem to have had none "
            "in training. What is filled in there says nothing of the data: leave it out."
        )


@torch.no_grad()
def impute(vae: VAE, items: Items, prob: float, draws: int, seed: int) -> np.ndarray:
    """Give the filled values and the two ends of their intervals, of shape (3, items, values)."""
    if not 0 < prob < 1 or draws < 2:
        raise ValueError(
            f"prob must lie between 0 and 1 and draws be at least 2, not {prob}, {draws}."
        )
    if vae.settings.warp:
        raise ValueError("This run models warped data, so it cannot fill in the original.")
    parts = []
    size = max(1, _BATCHES_AT_ONCE * batch_size(vae) // draws)
    with seeded(seed, device=a_weight(vae).device):
        for batch in progress_bar(list(items.batches(size)), "imputing"):
            x = batch.read()
            filled = np.stack([x, x, x])
            rows, columns = np.nonzero(np.isnan(x))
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
    output = vae.decode(z, condition)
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
