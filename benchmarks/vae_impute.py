"""Filling hidden cells, against scikit-learn's KNNImputer given the same rows.

The data is the Wisconsin breast cancer table that comes with scikit-learn, and 10,000 MNIST images.
The table is also filled under `auto`, as it is and with 2% of its cells set to exactly 0.
Up to 600 rows are filled. Errors are root mean squares over the hidden cells.
"""

import tempfile
from typing import Any

import numpy as np
import torch
from pyro.infer import Predictive
from sklearn.datasets import load_breast_cancer
from sklearn.impute import KNNImputer
from sklearn.preprocessing import minmax_scale

from cb_models.vae import train

from .timing import mnist

PLAIN = {"prior": "normal", "centre": False, "learning_rate": 0.002}
TABLE = PLAIN | {"likelihood": "cobin", "epochs": 200, "hidden_dim": 128}
AUTO = TABLE | {"likelihood": "auto"}
IMAGES = PLAIN | {
    "likelihood": "cb-inflated",
    "levels": 256,
    "epochs": 40,
    "learning_rate": 4e-3,
    "dropout": 0.2,
}


def compare(whole: np.ndarray, share: float, recipe: dict[str, Any]) -> None:
    x = np.where(np.random.default_rng(0).random(whole.shape) < share, np.nan, whole)
    with tempfile.TemporaryDirectory() as out:
        run = train(x, out, holdout=0.02, progress=False, **recipe)
    x, whole = x.reshape(len(x), -1), whole.reshape(len(x), -1)
    rows, truth, vae = x[:600], whole[:600], run.vae
    gaps, (filled, lower, upper) = np.isnan(rows), map(np.array, run.impute(rows))
    for name, found in {"VAE": filled, "KNNImputer": KNNImputer().fit(x).transform(rows)}.items():
        print(f"  {name}: error {np.mean((found - truth)[gaps] ** 2) ** 0.5:.4f}")

    # Masses at 0 and 1 change the cover even of a perfect model. Its own draws show by how much.
    drawn = Predictive(vae.model, guide=vae.guide, num_samples=1)(torch.from_numpy(rows))["x"]
    drawn = drawn.reshape(rows.shape).numpy()
    for name, values in {"the truth": truth, "the model's own draws": drawn}.items():
        covered = (lower <= values + 1e-6) & (values - 1e-6 <= upper)
        for which, cells in {"all": gaps, "inside": gaps & (values > 0) & (values < 1)}.items():
            cover, width = covered[cells].mean(), (upper - lower)[cells].mean()
            print(f"  {name}, {which}: cover {cover:.3f}, width {width:.3f}", flush=True)


torch.set_num_threads(1)
torch.manual_seed(0)
images = mnist().train[:10_000].read().reshape(-1, 28, 28)  # flat rows would count as a table
table = minmax_scale(load_breast_cancer().data, (0.01, 0.99)).astype(np.float32)
zeroed = np.where(np.random.default_rng(1).random(table.shape) < 0.02, 0, table)
cases = {
    "table, no options": (table, {}),
    "table, cobin": (table, TABLE),
    "table, auto": (table, AUTO),
    "table with zeros, auto": (zeroed, AUTO),
    "MNIST": (images, IMAGES),
}
for name, (whole, recipe) in cases.items():
    for share in (0.1, 0.5):
        print(f"{name}, {share:.0%} hidden")
        compare(whole, share, recipe)
