"""Training on MNIST with the paper's networks (dropout 0.1) in batches of 128, on one thread."""

import pyro
import torch
from lightning_fabric import Fabric
from pyro.infer import SVI, Trace_ELBO
from torchvision import datasets, transforms

from cb_models.isolation import validation
from cb_models.vae import VAE
from cb_models.vae.trainer import Trainer

from .timing import data_dir, mnist, race, show

STEPS = 20


def paper_vae(**options: object) -> VAE:
    return VAE(activation="relu", dropout=0.1, **options)  # type: ignore[arg-type]


def usual_script() -> None:
    for x, _ in loader:
        svi.step((255 * x + torch.rand_like(x)) / 256)


def as_train_does(trainer: Trainer) -> None:
    with validation(False):
        trainer.epoch(items, 0, progress=False)


def bare_networks() -> None:
    for _ in range(STEPS):
        adam.zero_grad()
        loc, scale = bare.encoder(batch)
        bare.decoder(loc + scale).sum().backward()
        adam.step()


torch.set_num_threads(1)
items = mnist().train[: 128 * STEPS]

usual = paper_vae(likelihood="torch-cb", link="identity")
svi = SVI(usual.model, usual.guide, pyro.optim.Adam({"lr": 1e-3}), Trace_ELBO())
images = datasets.MNIST(data_dir(), transform=transforms.ToTensor())
subset = torch.utils.data.Subset(images, range(len(items)))
loader = torch.utils.data.DataLoader(subset, batch_size=128, shuffle=True)

bare, batch = paper_vae(), torch.tensor(items[:128].read())
adam = torch.optim.Adam(bare.parameters(), 1e-6, fused=True)
ours, compiled = (Trainer(paper_vae(), Fabric(accelerator="cpu"), flag) for flag in (False, True))

seconds = race(
    {
        "ours": lambda: as_train_does(ours),
        "the usual script": usual_script,
        "bare networks, fused Adam": bare_networks,
        "ours with --compile": lambda: as_train_does(compiled),
    },
    rounds=7,
)
show("One step", {name: value / STEPS for name, value in seconds.items()})
print("Images per second:", {name: round(len(items) / value) for name, value in seconds.items()})
