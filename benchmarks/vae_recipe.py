"""One change at a time to the default recipe: short runs, scored on a validation split."""

import tempfile
from typing import Any

from cb_models.data import Dataset
from cb_models.vae import train

from .timing import mnist

FIRST = [{}, {"link": "identity"}, {"mean_bias": False}, {"dropout": 0.1}, {"schedule": "constant"}]
SECOND = [{}, {"schedule": "constant"}, {"flows": 2}, {"latent_dim": 40}, {"max_logit": 512}]
RUNS: list[dict[str, Any]] = [
    *({"epochs": 3, "learning_rate": 1e-3, **change} for change in FIRST),
    *({"epochs": 3, "learning_rate": rate} for rate in (2e-3, 4e-3)),
    *({"epochs": 8, **change} for change in SECOND),
]

items = mnist().train
for options in RUNS:
    with tempfile.TemporaryDirectory() as out:
        run = train(Dataset(items[:50_000], items[50_000:]), out, progress=False, **options)
    print(f"{options}: {run.metrics['elbo']:.1f}", flush=True)
