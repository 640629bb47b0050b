"""Bounds on each item's log likelihood, always under the normalised distribution."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cb_ppl import core

from ...data import Items
from ...support.isolation import seeded
from ...support.messages import progress_bar
from ..items.batches import batch_size, conditions, prepare
from ..model.pyro import VAE

_MOST_OUTPUTS = 2**19
"""Of the decoder, for several draws at once. So memory does not grow with the draws."""


def _draw_terms(vae: VAE, x: Tensor, condition: Tensor | None, draws: int) -> tuple[Tensor, Tensor]:
    """log p(x | z) and log q(z | x) − log p(z), of shape (draws, items)."""
    posterior = vae.posterior(x, condition)
    values, present = vae.observed(x)
    at_once = max(1, _MOST_OUTPUTS // (x.numel() * vae.likelihood.outputs))
    fits, costs = [], []
    for start in range(0, draws, at_once):
        z = posterior.rsample((min(at_once, draws - start),))  # `sample` would raise at NaN
        costs.append(posterior.log_prob(z) - vae.prior(z).log_prob(z))
        likelihood = vae.likelihood.distribution(vae.decode(z, condition))
        fits.append(likelihood.mask(present).log_prob(values).sum(dim=-1))
    return torch.cat(fits), torch.cat(costs)


@torch.no_grad()
def bounds(
    vae: VAE,
    items: Items,
    draws: int = 1,
    seed: int = 0,
    share: tuple[int, int] = (0, 1),
    progress: bool = False,
) -> pd.DataFrame:
    """For each item: the ELBO, its two parts, and the importance-weighted log likelihood.

    `values` counts those present, and `log_levels` is what dequantising added to the item's
    bound. `share` = (i, n) takes every n-th batch; the noise depends on the batch alone.
    """
    if draws < 1:
        raise ValueError(f"draws must be at least 1, not {draws}.")
    batches = list(enumerate(items.batches(batch_size(vae))))[share[0] :: share[1]]
    parts = [np.empty((0, 5))]
    for number, batch in progress_bar(batches, "scoring", progress):
        with seeded(seed, number, device=next(vae.parameters()).device) as rng:
            x = prepare(vae, batch, rng)
            terms = _draw_terms(vae, x, conditions(vae, batch), draws)
        fits, costs = (term.cpu().double() for term in terms)
        values = (~x.isnan()).flatten(1).sum(dim=-1).cpu().numpy()
        levels = np.where(batch.levels > 0, batch.levels, np.nan)
        log_levels = values * (0.0 if vae.likelihood.discrete else np.log(levels))
        weighted = (fits - costs).logsumexp(dim=0) - math.log(draws)
        columns: list[Any] = [fits.mean(dim=0), costs.mean(dim=0), weighted, values, log_levels]
        parts.append(np.column_stack(columns))
    names = ["reconstruction", "kl", "log_likelihood", "values", "log_levels"]
    table = pd.DataFrame(np.concatenate(parts), columns=names)
    return table.assign(elbo=table.reconstruction - table.kl)


def bits_per_dim(vae: VAE, table: pd.DataFrame, bound: str = "elbo") -> float | None:
    """The bound as a code length of the discrete data. Float, warped or clipped data has none."""
    if table.log_levels.isna().any() or vae.settings.warp or vae.settings.clip_data:
        return None
    return float(core.bits_per_dim((table[bound] - table.log_levels).sum(), table["values"].sum()))
