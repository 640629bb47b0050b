"""Running the networks over many items: new images, latent means and reconstructions."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..data import Items
from ..isolation import seeded
from ..messages import one_of, progress_bar
from .batches import batch_size, prepare
from .model import VAE

KINDS = ("mean", "parameter", "sample")


def _decoded(vae: VAE, z: Tensor, kind: str) -> np.ndarray:
    likelihood, output = vae.likelihood, vae.decode(z)
    if kind == "sample":
        x = likelihood.in_data_units(likelihood.distribution(output).sample())
    else:
        x = getattr(likelihood, kind)(output)
    return x.reshape(-1, *vae.shape).cpu().numpy()


@torch.no_grad()
def generate(vae: VAE, count: int, kind: str = "mean", seed: int = 0) -> np.ndarray:
    one_of("kind", kind, KINDS)
    if count < 1:
        raise ValueError(f"The count must be at least 1, not {count}.")
    weight = next(vae.parameters())
    with seeded(seed, device=weight.device):
        latents = vae.prior(weight).sample((count,))
        return np.concatenate([_decoded(vae, z, kind) for z in latents.split(batch_size(vae))])


def _latents(vae: VAE, items: Items, progress: bool) -> Iterator[Tensor]:
    for batch in progress_bar(list(items.batches(batch_size(vae))), "encoding", progress):
        yield vae.encode(prepare(vae, batch))


@torch.no_grad()
def encode(vae: VAE, items: Items, progress: bool = False) -> np.ndarray:
    return np.concatenate([z.cpu().numpy() for z in _latents(vae, items, progress)])


@torch.no_grad()
def reconstruct(vae: VAE, items: Items, progress: bool = False) -> np.ndarray:
    return np.concatenate([_decoded(vae, z, "mean") for z in _latents(vae, items, progress)])
