"""Likelihoods under one recipe, on MNIST's test set, or with --cifar-dir on CIFAR-10's.

The runs are kept in runs/likelihoods, so the script goes on where it was stopped.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch

from cb_models.data import load_data
from cb_models.vae import train

GREY = {"centre": True, "learning_rate": 4e-3, "prior": "mixture"}
COLOUR = {"centre": True, "network": "dense", "latent_dim": 50, "epochs": 10, "prior": "mixture"}
ROWS: dict[str, dict[str, Any]] = {
    "learned": {"likelihood": "cb-mixture", "cells": "learned"},
    **{name: {"likelihood": name} for name in ("cb", "beta", "logistic", "cb-mixture")},
    **{name: {"likelihood": name} for name in ("cobin", "cobin-local")},
}

parser = argparse.ArgumentParser()
parser.add_argument("rows", nargs="+", choices=list(ROWS))
parser.add_argument("--data-dir", help="where MNIST is kept")
parser.add_argument("--cifar-dir", help="a folder of train*.npz and test*.npz")
options = parser.parse_args()
torch.set_num_threads(1)
data = load_data(options.cifar_dir or "mnist", data_dir=options.data_dir)
for row in options.rows:
    out = Path("runs/likelihoods", "cifar" if options.cifar_dir else "mnist", row)
    start, recipe = time.process_time(), COLOUR if options.cifar_dir else GREY
    run = train(data, out, resume=True, progress=False, **recipe, **ROWS[row])
    minutes = (time.process_time() - start) / 60
    found = run.evaluate(data, draws=100, weighted_items=200)
    print(
        f"{row}: ELBO {found['elbo']:.1f}, {found['bits_per_dim']:.3f} bits per dimension, "
        f"15-NN {found['knn_accuracy']:.3f}, {minutes:.1f} minutes of one core",
        flush=True,
    )
