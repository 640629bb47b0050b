"""One pass over the training items: their moments, and which likelihood suits them."""

import numpy as np
import torch

from cb_ppl import core

from ..data import Items
from ..messages import listing, progress_bar, warn_of_data
from .batches import prepare
from .likelihood import Moments
from .model import VAE

_NARROW = 1.25
"""A CB's variance over the data's, past which even a decoder that ignores z is too wide."""


def survey(vae: VAE, items: Items) -> Moments:
    """Also warns where the data cannot be fitted as it is."""
    sums, scored_ends = np.zeros((5, int(np.prod(items.shape)))), 0
    for batch in progress_bar(list(items.batches()), "surveying"):
        x, stored = prepare(vae, batch).flatten(1).cpu().numpy(), batch.read()
        present = ~np.isnan(x)
        parts = present, x, x * x, stored == 0, stored == 1
        sums += [part.sum(axis=0, where=present, dtype=float) for part in parts]
        scored_ends += int(np.count_nonzero((x == 0) | (x == 1)))
    count, total, squares, zeros, ones = torch.as_tensor(sums)
    _warn_if_unbounded(vae, scored_ends, float(count.sum()))
    if (empty := count.numpy() == 0).any():
        warn_of_data(
            f"{places_in_words(items, empty)} have no value in any training item, so the model "
            "learns nothing of them, and gives about 0.5. Remove them."
        )
    # One imagined item, uniform on [0, 1], keeps a constant or an empty column inside.
    mean = (total + 1 / 2) / (count + 1)
    variance = (squares + 1 / 3) / (count + 1) - mean**2
    return Moments(mean, variance, (zeros + 0.1) / (count + 1), (ones + 0.1) / (count + 1))


def places_in_words(items: Items, which: np.ndarray) -> str:
    """Name the columns of a table, or else count through an item's values."""
    if items.columns:
        return f"The columns {listing(np.array(items.columns)[which])}"
    return f"The positions {listing(np.flatnonzero(which))}"


def check_ends(vae: VAE, parts: list[Items]) -> None:
    """Raise if the likelihood cannot score an item, be it for training or held out."""
    if vae.likelihood.scores_ends:
        return
    count, first = 0, ""
    for batch in (batch for items in parts for batch in items.batches()):
        x = prepare(vae, batch).flatten(1).cpu().numpy()
        at_ends = (x == 0) | (x == 1)
        if at_ends.any() and not count:
            first = batch.names[at_ends.any(axis=1)][0]
        count += int(at_ends.sum())
    if count:
        raise ValueError(
            f"The data has {count:,} values of exactly 0 or 1, the first in item {first}, where a "
            f"{vae.settings.likelihood} density is 0 or infinite. Use the cb-inflated likelihood, "
            "or --levels or --clip-data."
        )


def _warn_if_unbounded(vae: VAE, ends: int, values: float) -> None:
    likelihood = vae.likelihood
    bounded = likelihood.discrete or likelihood.has_masses or vae.settings.max_logit is not None
    if ends > 0.01 * values and not bounded:
        warn_of_data(
            f"{ends / values:.0%} of the values are exactly 0 or 1, so the likelihood is unbounded "
            "and the ELBO can grow for ever. If the data lies on even levels, give their number "
            "(--levels) so that it is dequantised; or cap the logits (--max-logit); or give the "
            "ends masses (--likelihood cb-inflated)."
        )


def advice(vae: VAE, moments: Moments) -> str | None:
    """One line for a run that has the default likelihood, on data that another suits better."""
    if vae.settings.likelihood != type(vae.settings).likelihood:
        return None
    ends, levels = float((moments.zeros + moments.ones).mean()), vae.likelihood.levels
    narrowness = core.variance(core.inverse_mean(moments.mean)) / moments.variance
    if levels or ends > 0.05:
        fact = f"lies on {levels} levels and " * bool(levels)
        fact += f"has {ends:.0%} of its values at 0 or 1"
        best = "cobin" if ends < 0.15 and levels else "cb-mixture" if levels else "cb-inflated"
    elif narrowness.median() > _NARROW:
        fact, best = "varies less than a CB with its mean does", "cobin"
    else:
        return None
    return f"This data {fact}: --likelihood {best} suits it better than cb."
