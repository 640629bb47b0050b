"""Filling hidden cells of MNIST, against scikit-learn's KNNImputer given the same 10,000 rows.

Both fill the gaps of 500 of those rows. Errors are root mean squares over the hidden cells.
"""

import tempfile

import numpy as np
import torch
from sklearn.impute import KNNImputer

from cb_models.vae import train

from .timing import mnist

RECIPE = {"likelihood": "cb-inflated", "epochs": 40, "learning_rate": 4e-3, "holdout": 0.02}

torch.set_num_threads(1)
whole = mnist().train[:10_000].read()
for share in (0.1, 0.5):
    x = np.where(np.random.default_rng(0).random(whole.shape) < share, np.nan, whole)
    with tempfile.TemporaryDirectory() as out:
        run = train(x, out, levels=256, progress=False, **RECIPE)
    gaps, truth = np.isnan(x[:500]), whole[:500]
    filled, lower, upper = map(np.array, run.impute(x[:500]))
    for name, found in {
        "VAE": filled,
        "KNNImputer": KNNImputer().fit(x).transform(x[:500]),
    }.items():
        print(f"{share:.0%} hidden, {name}: {np.mean((found - truth)[gaps] ** 2) ** 0.5:.4f}")
    covered, inside = (lower <= truth + 1e-6) & (truth - 1e-6 <= upper), (truth > 0) & (truth < 1)
    for name, cells in {"all cells": gaps, "cells inside": gaps & inside}.items():
        width = (upper - lower)[cells].mean()
        print(f"  {name}: cover {covered[cells].mean():.3f}, width {width:.3f}", flush=True)
