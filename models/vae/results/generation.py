"""Running the networks over many items: latent means, and what the decoder makes of latents."""

import numpy as np
import torch
from torch import Tensor

from ...data import Items
from ...support.isolation import seeded
from ...support.messages import one_of, progress_bar
from ..items.batches import batch_size, conditions, prepare
from ..model.pyro import VAE

KINDS = ("mean", "parameter", "sample")


def shown(vae: VAE, output: Tensor, kind: str) -> Tensor:
    """The decoder's output in the data's units."""
    if kind == "sample":
        return vae.likelihood.in_data_units(vae.likelihood.distribution(output).sample())
    return getattr(vae.likelihood, kind)(output)


@torch.no_grad()
def decode(vae: VAE, z: np.ndarray | Tensor, kind: str, coded: np.ndarray | None) -> np.ndarray:
    parts, weight = [], next(vae.parameters())
    for rows in np.array_split(np.arange(len(z)), range(batch_size(vae), len(z), batch_size(vae))):
        given = (x if x is None else torch.as_tensor(x[rows]).to(weight) for x in (z, coded))
        parts.append(shown(vae, vae.decode(*given), kind).reshape(-1, *vae.shape).cpu().numpy())  # type: ignore[arg-type]
    return np.concatenate(parts)


@torch.no_grad()
def generate(
    vae: VAE, count: int, kind: str = "mean", seed: int = 0, coded: np.ndarray | None = None
) -> np.ndarray:
    one_of("kind", kind, KINDS)
    if count < 1:
        raise ValueError(f"The count must be at least 1, not {count}.")
    weight = next(vae.parameters())
    with seeded(seed, device=weight.device):
        return decode(vae, vae.prior(weight).sample((count,)), kind, coded)


def generate_like(
    vae: VAE, items: Items, count: int, kind: str = "mean", seed: int = 0
) -> np.ndarray:
    """Under the conditions of some of these items, if they have any."""
    coded = items.conditions
    coded = None if coded is None else np.random.default_rng(seed).choice(coded, count)
    return generate(vae, count, kind, seed, coded)


@torch.no_grad()
def encode(vae: VAE, items: Items, progress: bool = False) -> np.ndarray:
    batches = progress_bar(list(items.batches(batch_size(vae))), "encoding", progress)
    return np.concatenate([vae.encode(prepare(vae, b), conditions(vae, b)).cpu() for b in batches])


def reconstruct(vae: VAE, items: Items) -> np.ndarray:
    return decode(vae, encode(vae, items), "mean", items.conditions)
