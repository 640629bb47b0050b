"""Each process of a torchrun job stores what it sees and computes."""

import sys

import torch
from lightning_fabric import Fabric

from cb_models.data import load_data
from cb_models.vae import VAE, Settings
from cb_models.vae.batches import prepare
from cb_models.vae.trainer import Batch, Trainer


def observe(fabric, **options):
    torch.manual_seed(0)
    settings = Settings(hidden_dim=8, latent_dim=2, batch_size=7, **options)
    trainer = Trainer(VAE((8, 8), settings=settings), fabric)
    # With no noise in z, the gradient does not depend on who draws which random numbers.
    torch.distributions.Normal.rsample = lambda self, shape=(): self.loc.expand(
        *shape, *self.loc.shape
    )
    digits, names, gradients = load_data("digits"), [], []
    for shard, weight in trainer.shards(digits.train[:15], epoch=0):
        names += shard.names.tolist() if weight else []
        trainer.backward(Batch(prepare(trainer.vae, shard)), weight)
        gradients.append([p.grad.clone() for p in trainer.vae.parameters()])
    return {"names": names, "gradients": gradients, "elbo": trainer.held_out(digits.test)["elbo"]}


processes = int(sys.argv[2])
fabric = Fabric(accelerator="cpu", devices=processes, strategy="ddp" if processes > 1 else "auto")
fabric.launch()
seen = observe(fabric)
seen["gradients"] += observe(fabric, importance_samples=2)["gradients"]
torch.save(seen, f"{sys.argv[1]}/{fabric.global_rank}_of_{processes}.pt")
