"""Each family as the head of one small VAE, with as many outputs, steps and seeds as the others.

Results are kept in runs/heads.json, so the script goes on where it was stopped.
"""

import argparse
import copy
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import minmax_scale
from torch import Tensor, nn

from cb_models.data import load_data
from cb_ppl.core import bits_per_dim, dequantize
from cb_ppl.torch import Head

LEVELS, SEEDS = 256, (0, 1)
HEADS: dict[str, dict[str, Any]] = {
    "3 cb": {"family": "cb", "components": 3},
    "3 cb, learned": {"family": "cb", "components": 3, "cells": "learned"},
    "2 logistic": {"family": "logistic", "components": 2},
    "2 logistic, learned": {"family": "logistic", "components": 2, "cells": "learned"},
    "2 beta": {"family": "beta", "components": 2},
    "2 cobin": {"family": "cobin", "components": 2},
}
RESULTS = Path("runs/heads.json")


class Recipe(NamedTuple):
    width: int
    latents: int
    epochs: int
    batch: int
    rate: float


RECIPES = {
    "mnist": Recipe(256, 20, 3, 128, 4e-3),
    "cifar10": Recipe(256, 50, 3, 64, 1e-3),
    "cancer": Recipe(64, 8, 100, 32, 4e-3),
    "wine": Recipe(64, 4, 100, 32, 4e-3),
}
TABLES = {"cancer": load_breast_cancer, "wine": load_wine}


class VAE(nn.Module):
    def __init__(self, head: Head, train: Tensor, recipe: Recipe, dequantised: bool) -> None:
        super().__init__()
        size, width, latents = train.shape[1], recipe.width, recipe.latents
        self.encoder = dense(size, width, 2 * latents)
        self.decoder = dense(latents, width, head.outputs * size)
        self.head, self.dequantised = head, dequantised
        self.centre, self.spread = train.mean(dim=0), train.std(dim=0).square().mean().sqrt()

    def forward(self, x: Tensor) -> Tensor:
        """The ELBO in bits for each value."""
        scores = (x - self.centre) / self.spread / (1 if x.shape[1] < 100 else 4)
        loc, raw_scale = self.encoder(scores).chunk(2, dim=-1)
        scale = nn.functional.softplus(raw_scale) + 1e-6
        d = self.head(self.decoder(loc + scale * torch.randn_like(loc)))
        fit = d.log_prob(dequantize(x, LEVELS) if self.dequantised else x).sum()
        kl = ((loc**2 + scale**2 - 1) / 2 - scale.log()).sum()
        return bits_per_dim(fit - kl, x.numel(), LEVELS if self.dequantised else None)


def dense(inputs: int, width: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


def parts(name: str, seed: int, folder: str | None) -> tuple[Tensor, Tensor | None, Tensor]:
    """For training, for choosing the epoch, and for the score. A table's split follows the seed."""
    if name not in TABLES:
        data = load_data(folder if name == "cifar10" else name, data_dir=options.data_dir)
        train, test = (torch.tensor(part.read(), dtype=torch.float32) for part in data.parts)
        return train, None, test
    top = LEVELS - 1
    table = torch.tensor(minmax_scale(TABLES[name]().data) * top).round().float() / top
    rows = table[np.random.default_rng(seed).permutation(len(table))]
    test, validation, train = rows.tensor_split([len(rows) // 4, len(rows) * 2 // 5])
    return train, validation, test


@torch.no_grad()
def score(vae: VAE, x: Tensor) -> float:
    return sum(vae(part).item() * len(part) for part in x.split(100)) / len(x)


def trained(vae: VAE, train: Tensor, validation: Tensor | None, recipe: Recipe) -> VAE:
    batches = len(train) // recipe.batch
    adam = torch.optim.AdamW(vae.parameters(), recipe.rate, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        adam, recipe.rate, recipe.epochs * batches, pct_start=0.05, cycle_momentum=False
    )
    best, kept = np.inf, vae
    for epoch in range(1, recipe.epochs + 1):
        for rows in torch.randperm(len(train)).tensor_split(batches):
            adam.zero_grad()
            (vae(train[rows]) * train.shape[1]).backward()
            nn.utils.clip_grad_norm_(vae.parameters(), 1.0)
            adam.step()
            schedule.step()
        # The tables are small enough to be learned by heart.
        if validation is not None and epoch % 10 == 0:
            bits = score(vae, validation.repeat(4, 1))
            best, kept = (bits, copy.deepcopy(vae)) if bits < best else (best, kept)
    return kept


def head_for(name: str, row: str, train: Tensor) -> tuple[Head, bool]:
    """It is started. On the images, cobin and beta score dequantised values, for speed."""
    if row == "for_data":
        return Head.for_data(train), False
    if name not in TABLES and HEADS[row]["family"] in ("beta", "cobin"):
        return Head(**HEADS[row]).start_from(dequantize(train, LEVELS)), True
    return Head(**HEADS[row], levels=LEVELS).start_from(train), False


def run(name: str, row: str, seed: int, results: dict[str, Any]) -> dict[str, Any]:
    train, validation, test = parts(name, seed, options.cifar_dir)
    torch.manual_seed(seed)
    head, dequantised = head_for(name, row, train)
    key = f"{name}, seed {seed}: {head}"
    if key not in results:
        start, recipe = time.process_time(), RECIPES[name]
        vae = trained(VAE(head, train, recipe, dequantised), train, validation, recipe)
        seconds = time.process_time() - start
        draws = 1 if validation is None else 30
        results[key] = {"bits": score(vae, test.repeat(draws, 1)), "seconds": seconds}
    return results[key] | {"head": head}


parser = argparse.ArgumentParser()
parser.add_argument("data", nargs="+", choices=list(RECIPES))
parser.add_argument("--rows", nargs="+", choices=[*HEADS, "for_data"], default=[*HEADS, "for_data"])
parser.add_argument("--data-dir", help="where MNIST and CIFAR-10 are kept")
parser.add_argument("--cifar-dir", default="cifar10", help="a folder of train*.npz and test*.npz")
options = parser.parse_args()
torch.set_num_threads(1)
RESULTS.parent.mkdir(exist_ok=True)
results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
for name in options.data:
    for row in options.rows:
        runs = [run(name, row, seed, results) for seed in SEEDS]
        RESULTS.write_text(json.dumps(results, indent=1))
        bits = " and ".join(f"{one['bits']:.3f}" for one in runs)
        mean, seconds = (np.mean([one[key] for one in runs]) for key in ("bits", "seconds"))
        chosen = f", as {runs[0]['head']}" if row == "for_data" else ""
        print(f"{name}, {row}: {mean:.3f} bits ({bits}) in {seconds:.0f} s{chosen}", flush=True)
