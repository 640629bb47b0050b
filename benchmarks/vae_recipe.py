"""One change at a time to the plain CB's recipe, scored on a validation split of MNIST."""

import tempfile
from typing import Any

from cb_models.data import Dataset
from cb_models.vae import train

from .timing import mnist

PLAIN = {"likelihood": "cb", "prior": "normal", "centre": False, "learning_rate": 0.002}
CHANGES: dict[int, list[dict[str, Any]]] = {
    4: [
        {"link": "identity"},
        {"mean_bias": False},
        {"activation": "relu"},
        {"latent_dim": 40},
        {"flows": 2},
        {"schedule": "constant"},
        {"learning_rate": 4e-3},
    ],
    30: [{"activation": "relu", "weight_decay": 0}, {"dropout": 0.02}, {"flows": 2}],
}

items = mnist().train
data = Dataset(items[:50_000], items[50_000:])
for epochs, changes in CHANGES.items():
    for change in ({}, *changes):
        with tempfile.TemporaryDirectory() as out:
            run = train(data, out, epochs=epochs, progress=False, **PLAIN | change)
        print(f"{epochs} epochs, {change}: {run.metrics['elbo']:.1f}", flush=True)
