"""An MNIST epoch with the best likelihood on one thread, beside that of another commit.

python -m benchmarks.vae_epoch COMMIT

It uses public names only, so it runs on any release. The epoch includes its held-out score.
"""

import tempfile

import pandas as pd
import torch

from cb_models.vae import train

from .commits import compare, pop_commit
from .timing import mnist


def measure() -> dict[str, float]:
    torch.set_num_threads(1)
    best = {"likelihood": "cb-mixture", "cells": "learned", "centre": True}
    best |= {"prior": "mixture", "learning_rate": 0.004}
    with tempfile.TemporaryDirectory() as out:
        run = train(mnist(), out, epochs=2, accelerator="cpu", progress=False, **best)
        log = pd.read_csv(run.path / "logs" / "csv" / "metrics.csv")
    # The first epoch may compile the kernels.
    return {"seconds": log["seconds"].iloc[-1], "bits per dim": run.metrics["bits_per_dim"]}


if __name__ == "__main__":
    compare(measure, pop_commit() or "HEAD")
