"""How good a VAE is: bounds on the log likelihood, the paper's measures, and signs of collapse."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import rel_entr
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from torch import Tensor

from cb_ppl import core

from ..data import Items
from ..support.choices import MOST_DRAWS_FOR_AN_ITEM, check_count
from ..support.isolation import seeded
from ..support.messages import progress_bar, warn_of_fit
from ..support.state import ignoring
from .batches import any_weight, batch_size, conditions, prepare
from .generation import encode, generate_like, reconstruct
from .pyro import VAE
from .settings import changes_values

_MAX_OUTPUTS_OF_DRAWS = 2**19
"""The most decoder outputs held at once over several draws, which bounds the memory."""
_COLUMNS = ["reconstruction", "kl", "log_likelihood", "values", "log_levels"]

NEIGHBOURS = 15
"""The paper's k, for classifying the latent means by nearest neighbours."""
_MAX_VALUES = 2**25
"""The most values that the classifier holds in memory: 128 MiB in float32."""
_MIN_ITEMS = 100
_MAX_TRAINED = 20_000
_MAX_GENERATED = 5000
_ITEMS_SHOWN = 200_000
"""The classifier trains until it has seen about this many items, for 10 to 100 epochs."""

_ACTIVE = 0.01
"""A latent is active where its mean varies by more than this over items (Burda et al., 2016)."""
_MIN_JUDGED = 5
_MAX_JUDGED = 500
"""That gives a variance to within 6%, at a negligible cost."""

# These are rules of thumb, and only decide whether advice is given.
_FEW_STEPS = 300
_ENOUGH_STEPS = 3000
_WELL_EXPLAINED = 0.75
_BARELY_EXPLAINED = 0.05


def _draw_terms(vae: VAE, x: Tensor, condition: Tensor | None, draws: int) -> tuple[Tensor, Tensor]:
    """Draw log p(x | z) and log q(z | x) − log p(z), of shape (draws, items)."""
    if vae.is_hierarchical:
        posterior, features = vae.bottom_up(x, condition)
    else:
        posterior, features = vae.posterior(x, condition), []
    values, present = vae.observed(x)
    at_once = max(1, _MAX_OUTPUTS_OF_DRAWS // (x.numel() * vae.likelihood.outputs))
    fits, costs = [], []
    for start in range(0, draws, at_once):
        z = posterior.rsample((min(at_once, draws - start),))  # `sample` would raise at NaN
        details, cost = None, 0.0
        if features:
            details, cost = vae.decoder.infer_details(z, condition, features, sample=True)
        costs.append(cost + posterior.log_prob(z) - vae.prior(z).log_prob(z))
        likelihood = vae.likelihood.distribution(vae.outputs(z, condition, details=details))
        fits.append(likelihood.mask(present).log_prob(values).flatten(2).sum(dim=-1))
    return torch.cat(fits), torch.cat(costs)


@torch.no_grad()
def bounds(
    vae: VAE,
    items: Items,
    draws: int = 1,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    progress: bool = False,
) -> pd.DataFrame:
    """Return each item's ELBO, its two parts, and its importance-weighted log likelihood.

    All use the normalised likelihood, whatever was trained. `values` counts the observed values,
    and `log_levels` is what dequantising added to the bound. `shard` = (i, n) takes every n-th
    batch; the noise depends on the batch alone.
    """
    check_count("draws", draws, 1, MOST_DRAWS_FOR_AN_ITEM)
    rank, processes = shard
    batches = list(enumerate(items.batches(batch_size(vae))))[rank::processes]
    parts = [np.empty((0, len(_COLUMNS)))]
    for number, batch in progress_bar(batches, "scoring", progress):
        with seeded(seed, number, device=any_weight(vae).device) as rng:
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
    """Convert a bound to bits per dimension. Continuous, warped or clipped data gives None."""
    if table.log_levels.isna().any() or changes_values(vae.settings):
        return None
    log_probability = (table[bound] - table.log_levels).sum()
    return float(core.bits_per_dim(log_probability, table["values"].sum()))


def _affordable(items: Items, most: int) -> int:
    """Return how many items of this size fit in the memory limit."""
    return int(np.clip(_MAX_VALUES // math.prod(items.shape), _MIN_ITEMS, most))


def _features(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1) - 0.5


def fit_classifier(vae: VAE, items: Items) -> MLPClassifier:
    """Train the classifier of the inception score, on the same data."""
    items = items.at_most(_affordable(items, _MAX_TRAINED))
    x = prepare(vae, items, np.random.default_rng(0)).nan_to_num(0.0)
    x = vae.likelihood.observed(x).cpu().numpy()
    epochs = int(np.clip(_ITEMS_SHOWN // len(items), 10, 100))
    classifier = MLPClassifier((128,), max_iter=epochs, random_state=0)
    with ignoring(ConvergenceWarning):
        return classifier.fit(_features(x), items.labels)


def inception_score(probabilities: np.ndarray) -> float:
    """Compute exp E[KL(p(label | x) ‖ p(label))], which runs from 1 to the number of classes."""
    probabilities = probabilities.astype(float)
    divergences = rel_entr(probabilities, probabilities.mean(axis=0)).sum(axis=1)
    return float(np.exp(divergences.mean()))


def evaluate(
    vae: VAE,
    train: Items,
    test: Items,
    draws: int = 100,
    weighted_items: int | None = None,
    seed: int = 0,
    classifier: MLPClassifier | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Compute each measure on the test items. Those that need labels are None without them."""
    some = test.at_most(weighted_items or len(test))
    weighted = bounds(vae, some, draws, seed, progress=progress)
    single = bounds(vae, test, seed=seed)
    means = single.mean(skipna=False)
    results: dict[str, Any] = {
        **{name: float(means[name]) for name in ("elbo", "reconstruction", "kl")},
        "bits_per_dim": bits_per_dim(vae, single),
        "log_likelihood": float(weighted.log_likelihood.mean(skipna=False)),
        "log_likelihood_bits_per_dim": bits_per_dim(vae, weighted, "log_likelihood"),
        "items": len(single),
        "weighted_items": len(weighted),
        "draws": draws,
        "scored_data": _scored_data(vae, test),
        **dict.fromkeys(["inception_parameters", "inception_samples", "knn_accuracy"]),
    }
    if train.labels is None or len(set(train.labels)) < 2:
        return results
    classifier = classifier or fit_classifier(vae, train)
    for kind in ("parameter", "sample"):
        x = generate_like(vae, train, _affordable(test, _MAX_GENERATED), kind, seed)
        probabilities = classifier.predict_proba(_features(x))
        results[f"inception_{kind}s"] = inception_score(probabilities)
    if test is not train and test.labels is not None and len(train) >= NEIGHBOURS:
        neighbours = KNeighborsClassifier(NEIGHBOURS, algorithm="brute")
        neighbours.fit(encode(vae, train, progress), train.labels)
        results["knn_accuracy"] = float(neighbours.score(encode(vae, test), test.labels))
    return results


def _scored_data(vae: VAE, items: Items) -> str:
    """Describe the data as it was scored. Figures are comparable only where this is the same."""
    settings = vae.settings
    kind = vae.likelihood.scored_data or ("dequantised" if items.levels.all() else "continuous")
    changes = {"warped by": settings.warp, "clipped by": settings.clip_data}
    return ", ".join([kind, *(f"{verb} {amount:g}" for verb, amount in changes.items() if amount)])


def active_latents(vae: VAE, items: Items) -> int:
    """Count the latents whose means differ between items."""
    means = encode(vae, items.at_most(_MAX_JUDGED))
    return int((means.var(axis=0) > _ACTIVE).sum())


def _explained(vae: VAE, items: Items) -> float:
    """Return the proportion of the items' variance that their reconstructions explain."""
    x = prepare(vae, items).cpu().numpy()
    errors = reconstruct(vae, items).reshape(x.shape) - x
    variance = np.ma.masked_invalid(x).var(axis=0).mean()
    return max(0.0, 1 - np.nanmean(errors**2) / variance) if variance > 0 else 1.0


def warn_if_unlearned(vae: VAE, held_out: Items, epochs: int, items: int) -> None:
    """Warn if a run on `items` training items was too short, or its posterior has collapsed."""
    some = held_out.at_most(_MAX_JUDGED)
    if len(some) < _MIN_JUDGED:
        return
    explained = _explained(vae, some)
    steps_in_epoch = math.ceil(items / vae.settings.batch_size)
    steps = steps_in_epoch * epochs
    more = f"--epochs {math.ceil(_ENOUGH_STEPS / steps_in_epoch)}, or a smaller --batch-size"
    if steps < _FEW_STEPS and explained < _WELL_EXPLAINED:
        warn_of_fit(
            f"The run took only {steps} steps, and its reconstructions explain {explained:.0%} of "
            f"the held-out variance. Try {more}."
        )
    elif not active_latents(vae, some) or (explained < _BARELY_EXPLAINED and not vae.conditions):
        warn_of_fit(
            "The posterior has collapsed: the latents carry next to nothing, so all items look "
            "alike. Try --kl-warmup 10 or --free-bits 0.5"
            + (f", and {more}." if steps < _ENOUGH_STEPS else ".")
        )
