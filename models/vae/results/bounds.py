"""Bounds on each item's log likelihood, always under the normalised distribution."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cb_ppl import core

from ...data import Items
from ...support.choices import MOST_DRAWS_FOR_AN_ITEM, check_count
from ...support.isolation import seeded
from ...support.messages import progress_bar
from ..items.batches import a_weight, batch_size, conditions, prepare
from ..model.ladder import Feature
from ..pyro import VAE
from ..settings import changes_values

_MOST_OUTPUTS = 2**19
"""The decoder gives at most so many for several draws at once, which bounds the memory."""
_COLUMNS = ["reconstruction", "kl", "log_likelihood", "values", "log_levels"]


def _draw_terms(vae: VAE, x: Tensor, condition: Tensor | None, draws: int) -> tuple[Tensor, Tensor]:
    """Draw log p(x | z) and log q(z | x) − log p(z), of shape (draws, items)."""
    if vae.is_hierarchical:
        posterior, features = vae.bottom_up(x, condition)
    else:
        posterior, features = vae.posterior(x, condition), []
    values, present = vae.observed(x)
    at_once = max(1, _MOST_OUTPUTS // (x.numel() * vae.likelihood.outputs))
    fits, costs = [], []
    for start in range(0, draws, at_once):
        z = posterior.rsample((min(at_once, draws - start),))  # `sample` would raise at NaN
        details, cost = _draw_details(vae, z, condition, features)
        costs.append(cost + posterior.log_prob(z) - vae.prior(z).log_prob(z))
        likelihood = vae.likelihood.distribution(vae.outputs(z, condition, details=details))
        fits.append(likelihood.mask(present).log_prob(values).flatten(2).sum(dim=-1))
    return torch.cat(fits), torch.cat(costs)


def _draw_details(
    vae: VAE, z: Tensor, condition: Tensor | None, features: list[Feature]
) -> tuple[list[Tensor], Tensor | float]:
    """Draw a hierarchy's details as its guide does, and return them with their log q − log p."""
    details: list[Tensor] = []
    cost: Tensor | float = 0.0
    if features:
        descent = vae.decoder.descend(z, condition)
        for feature in features:
            loc, scale = descent.posterior(feature)
            noise = torch.randn_like(loc)
            details.append(loc + scale * noise)
            cost += ((details[-1] ** 2 - noise**2) / 2 - scale.log()).sum(dim=(-3, -2, -1))
            descent.step(details[-1])
        vae.decoder.remember(descent)
    return details, cost


@torch.no_grad()
def bounds(
    vae: VAE,
    items: Items,
    draws: int = 1,
    seed: int = 0,
    share: tuple[int, int] = (0, 1),
    progress: bool = False,
) -> pd.DataFrame:
    """Give each item's ELBO, its two parts, and its importance-weighted log likelihood.

    `values` counts those present, and `log_levels` is what dequantising added to the item's
    bound. `share` = (i, n) takes every n-th batch; the noise depends on the batch alone.
    """
    check_count("draws", draws, 1, MOST_DRAWS_FOR_AN_ITEM)
    rank, processes = share
    batches = list(enumerate(items.batches(batch_size(vae))))[rank::processes]
    parts = [np.empty((0, len(_COLUMNS)))]
    for number, batch in progress_bar(batches, "scoring", progress):
        with seeded(seed, number, device=a_weight(vae).device) as rng:
            parts.append(_of_batch(vae, batch, draws, rng))
    table = pd.DataFrame(np.concatenate(parts), columns=_COLUMNS)
    return table.assign(elbo=table.reconstruction - table.kl)


def _of_batch(vae: VAE, items: Items, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Compute a row of `_COLUMNS` for each item."""
    x = prepare(vae, items, rng)
    terms = _draw_terms(vae, x, conditions(vae, items), draws)
    fits, costs = (term.cpu().double() for term in terms)
    weighted = (fits - costs).logsumexp(dim=0) - math.log(draws)
    values = (~x.isnan()).flatten(1).sum(dim=-1).cpu().numpy()
    levels = np.where(items.levels > 0, items.levels, np.nan)
    log_levels = values * (0.0 if vae.likelihood.discrete else np.log(levels))
    return np.column_stack([fits.mean(dim=0), costs.mean(dim=0), weighted, values, log_levels])


def bits_per_dim(vae: VAE, table: pd.DataFrame, bound: str = "elbo") -> float | None:
    """Turn a bound into the discrete data's code length. Float or changed data has none."""
    if table.log_levels.isna().any() or changes_values(vae.settings):
        return None
    log_probability = (table[bound] - table.log_levels).sum()
    return float(core.bits_per_dim(log_probability, table["values"].sum()))
