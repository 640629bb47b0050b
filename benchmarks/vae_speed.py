"""A step on MNIST with the paper's networks (dropout 0.1), in batches of 128 on one thread."""

from collections.abc import Callable

import pyro
import torch
from lightning_fabric import Fabric
from pyro.infer import SVI, Trace_ELBO
from torchvision import datasets, transforms

from cb_models.data import Items
from cb_models.vae import VAE
from cb_models.vae.trainer import Trainer

from .timing import data_dir, mnist, race, show

STEPS = 20


def paper_vae(**options: object) -> VAE:
    return VAE(activation="relu", dropout=0.1, **options)  # type: ignore[arg-type]


def usual_script(items: Items) -> Callable[[], None]:
    vae = paper_vae(likelihood="torch-cb", link="identity")
    svi = SVI(vae.model, vae.guide, pyro.optim.Adam({"lr": 1e-3}), Trace_ELBO())
    images = datasets.MNIST(data_dir(), transform=transforms.ToTensor())
    subset = torch.utils.data.Subset(images, range(len(items)))
    loader = torch.utils.data.DataLoader(subset, batch_size=128, shuffle=True)

    def run() -> None:
        for x, _ in loader:
            svi.step((255 * x + torch.rand_like(x)) / 256)

    return run


def as_train_does(items: Items, compile: bool) -> Callable[[], None]:
    trainer = Trainer(paper_vae(), Fabric(accelerator="cpu"), compile)

    def run() -> None:
        trainer.epoch(items, 0, progress=False)

    return run


def bare_networks(items: Items) -> Callable[[], None]:
    vae, batch = paper_vae(), torch.tensor(items[:128].read())
    adam = torch.optim.Adam(vae.parameters(), 1e-6, fused=True)

    def run() -> None:
        for _ in range(STEPS):
            adam.zero_grad()
            loc, scale = vae.encoder(batch)
            vae.decoder(loc + scale).sum().backward()
            adam.step()

    return run


def show_steps() -> None:
    items = mnist().train[: 128 * STEPS]
    runners = {
        "bare networks, fused Adam": bare_networks(items),
        "ours": as_train_does(items, compile=False),
        "ours with --compile": as_train_does(items, compile=True),
        "the usual script": usual_script(items),
    }
    seconds = race(runners, rounds=7)
    show("One step", {name: value / STEPS for name, value in seconds.items()})
    rates = {name: round(len(items) / value) for name, value in seconds.items()}
    print("Images per second:", rates)


torch.set_num_threads(1)
show_steps()
