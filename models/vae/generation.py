"""Running a trained VAE over many items: sampling, encoding, reconstructing and imputing."""

import math

import numpy as np
import torch
from torch import Tensor

from ..data import Items
from ..support.choices import MOST_DRAWS_FOR_AN_ITEM, check_count, check_held
from ..support.isolation import seeded
from ..support.messages import one_of, progress_bar
from .batches import any_weight, batch_size, conditions, prepare
from .pyro import VAE

KINDS = ("mean", "parameter", "sample")

_MEAN_DRAWS = 16
"""The decoder's mean varies far less than its draws, so it needs fewer latents."""
_BATCHES_AT_ONCE = 4
"""Only missing values need a likelihood, so several batches fit in memory."""


def shown(vae: VAE, output: Tensor, kind: str) -> Tensor:
    """Turn the decoder's output into one of the `KINDS`, in the data's units."""
    if kind == "sample":
        return vae.likelihood.distribution(output).sample()
    return getattr(vae.likelihood, kind)(output)


@torch.no_grad()
def decode(
    vae: VAE, z: np.ndarray | Tensor, kind: str, coded: np.ndarray | None, drawn: bool = False
) -> np.ndarray:
    """Decode latents a batch at a time, with their coded conditions if there are any.

    A hierarchy's details are at their prior's mean, unless they are to be `drawn` from it.
    """
    weight = any_weight(vae)
    size = batch_size(vae)
    parts = []
    for rows in np.array_split(np.arange(len(z)), range(size, len(z), size)):
        latents = torch.as_tensor(z[rows]).to(weight)
        condition = None if coded is None else torch.as_tensor(coded[rows]).to(weight)
        priors = map(vae.standard_normal, vae.detail_shapes)
        details = [prior.sample((len(rows),)) for prior in priors] if drawn else None
        x = shown(vae, vae.outputs(latents, condition, details=details), kind)
        parts.append(x.reshape(-1, *vae.shape).cpu().numpy())
    return np.concatenate(parts)


@torch.no_grad()
def generate(
    vae: VAE, count: int, kind: str = "mean", seed: int = 0, coded: np.ndarray | None = None
) -> np.ndarray:
    """Decode `count` draws from the prior."""
    one_of("kind", kind, KINDS)
    weight = any_weight(vae)
    with seeded(seed, device=weight.device):
        return decode(vae, vae.prior().sample((count,)), kind, coded, drawn=True)


def generate_like(
    vae: VAE, items: Items, count: int, kind: str = "mean", seed: int = 0
) -> np.ndarray:
    """Generate under the conditions of some of these items, if they have any."""
    coded = items.conditions
    if coded is not None:
        coded = np.random.default_rng(seed).choice(coded, count)
    return generate(vae, count, kind, seed, coded)


@torch.no_grad()
def encode(vae: VAE, items: Items, progress: bool = False) -> np.ndarray:
    batches = progress_bar(list(items.batches(batch_size(vae))), "encoding", progress)
    means = (vae.encode(prepare(vae, batch), conditions(vae, batch)) for batch in batches)
    return np.concatenate([z.cpu() for z in means])


@torch.no_grad()
def reconstruct(
    vae: VAE, items: Items, coded: np.ndarray | None = None, progress: bool = False
) -> np.ndarray:
    """Decode each item's latent means, under the conditions `coded` if they are given."""
    size, parts = batch_size(vae), []
    for number, batch in enumerate(progress_bar(list(items.batches(size)), "decoding", progress)):
        x, condition = prepare(vae, batch), conditions(vae, batch)
        z, details = _latent_means(vae, x, condition)
        if coded is not None:
            condition = torch.as_tensor(coded[number * size :][:size]).to(z)
        mean = vae.likelihood.mean(vae.outputs(z, condition, details=details))
        parts.append(mean.reshape(-1, *vae.shape).cpu().numpy())
    return np.concatenate(parts)


def _latent_means(vae: VAE, x: Tensor, condition: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    if not vae.is_hierarchical:
        return vae.encode(x, condition), []
    posterior, features = vae.bottom_up(x, condition)
    z = posterior.mean
    return z, vae.decoder.infer_details(z, condition, features, sample=False)[0]


def guess_empty_places(vae: VAE, parts: list[Items]) -> list[int]:
    """Find the positions that were always missing, for an older run that did not store them."""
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
    """Return the filled values and their lower and upper bounds, of shape (3, items, values).

    The `empty` positions stay missing, since the model has learned nothing about them.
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
    with seeded(seed, device=any_weight(vae).device):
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
    """Return the mean and the interval's bounds for some cells, of shape (3, cells)."""
    condition = conditions(vae, items)
    z = vae.posterior(prepare(vae, items), condition).sample((draws,))
    output = vae.outputs(z, condition)
    means = shown(vae, output[:_MEAN_DRAWS], "mean")
    mean = means.mean(dim=0).cpu().numpy()[rows, columns]
    values = vae.likelihood.sample_at(output, rows, columns).cpu().numpy()
    # With Weibull's plotting positions, the interval covers a new draw with probability `prob`.
    bounds = np.quantile(values, [0.5 - prob / 2, 0.5 + prob / 2], axis=0, method="weibull")
    levels = items.levels[rows]
    if items.levels.all() and not vae.likelihood.discrete:  # from bins back to their levels
        mean = (mean * levels - 0.5) / (levels - 1)
        bounds = np.floor(bounds * levels) / (levels - 1)
    return np.stack([mean, *bounds]).clip(0, 1).astype(np.float32)
