"""CPU time of imputing with cobin, against the beta, on scikit-learn's breast cancer table.

A cobin draw costs in proportion to its order, so the run's orders are also set to a high one.
"""

import math
import tempfile
from functools import partial

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import minmax_scale

from cb_models.vae import load_run, train
from cb_ppl.heads import PACE

from .timing import race, show

HIGH_ORDER = 200
RECIPE = {"epochs": 200, "hidden_dim": 128, "holdout": 0.02, "progress": False}
RECIPE |= {"prior": "normal", "centre": False, "learning_rate": 0.002}


def with_gaps(share: float) -> np.ndarray:
    table = minmax_scale(load_breast_cancer().data, (0.01, 0.99)).astype(np.float32)
    return np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as folder:
    runs = {
        name: train(with_gaps(0.1), f"{folder}/{name}", likelihood=name, **RECIPE)
        for name in ("beta", "cobin")
    }
    sharp = runs[f"cobin, every order {HIGH_ORDER}"] = load_run(f"{folder}/cobin")
    sharp.vae.likelihood_weights["log_order"].data.fill_(math.log(HIGH_ORDER) / PACE)
    for share in (0.1, 0.5):
        runners = {name: partial(run.impute, with_gaps(share)) for name, run in runs.items()}
        show(f"{share:.0%} hidden", race(runners, rounds=3))
