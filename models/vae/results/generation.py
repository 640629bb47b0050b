"""Running the networks over many items: latent means, and what the decoder makes of latents."""

import numpy as np
import torch
from torch import Tensor

from ...data import Items
from ...support.isolation import seeded
from ...support.messages import one_of, progress_bar
from ..items.batches import a_weight, batch_size, conditions, prepare
from ..pyro import VAE

KINDS = ("mean", "parameter", "sample")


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
    weight = a_weight(vae)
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
    """Decode so many draws from the prior."""
    one_of("kind", kind, KINDS)
    weight = a_weight(vae)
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
    """Decode the means of all of each item's latents, under other coded conditions if given."""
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
    descent, details = vae.decoder.descend(posterior.mean, condition), []
    for feature in features:
        details.append(descent.posterior(feature)[0])
        descent.step(details[-1])
    return posterior.mean, details
