"""Each part of the default recipe, added in turn to the plain one, on four data sets.

python -m benchmarks.vae_defaults [--data-dir DIR] [--cifar DIR]

The figure is minus the held-out ELBO in bits for each value, averaged over the seeds. A table's is
that of a density. The mixture prior is fitted after training, so one run gives the figure both
without it and with it.
"""

import argparse
import math
import tempfile
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import minmax_scale

from cb_models import FitWarning
from cb_models.data import Dataset, load_data
from cb_models.vae import train

RECIPES: dict[str, dict[str, Any]] = {
    "plain": {"likelihood": "cb", "centre": False, "learning_rate": 0.002},
    "auto": {"centre": False, "learning_rate": 0.002},
    "centred": {"learning_rate": 0.002},
    "rate 0.004": {},
}


def bits(data: Any, **options: Any) -> tuple[float, float]:
    """Return the figure under the normal prior, and under the mixture."""
    with tempfile.TemporaryDirectory() as out:
        run = train(data, out, progress=False, **options)
        log = pd.read_csv(run.path / "logs" / "csv" / "metrics.csv")
    nats_in_a_bit = math.prod(run.vae.shape) * math.log(2)
    mixture = run.metrics["bits_per_dim"] or -run.metrics["elbo"] / nats_in_a_bit
    return mixture + (run.metrics["elbo"] - log["elbo"].iloc[-1]) / nats_in_a_bit, mixture


def compare(name: str, data: Any, seeds: int, epochs: int) -> None:
    for label, recipe in RECIPES.items():
        found = [bits(data, seed=seed, epochs=epochs, **recipe) for seed in range(seeds)]
        normal, mixture = np.mean(found, axis=0)
        print(f"{name}, {label}: {normal:.3f}, with the mixture prior {mixture:.3f}", flush=True)


def subset(source: str, items: int, data_dir: str) -> Dataset:
    training, test = load_data(source, data_dir=data_dir).parts
    return Dataset(training.at_most(items), test.at_most(1000))


parser = argparse.ArgumentParser()
parser.add_argument("--data-dir", default="~/.cache/cb-ppl", help="where CIFAR-10 is kept")
parser.add_argument("--cifar", default="cifar10", help="or a folder of train*.npz and test*.npz")
arguments = parser.parse_args()
warnings.simplefilter("ignore", FitWarning)
compare("wine", minmax_scale(load_wine().data, (0.01, 0.99)), seeds=3, epochs=30)
compare("breast cancer", minmax_scale(load_breast_cancer().data, (0.01, 0.99)), seeds=3, epochs=30)
compare("digits", "digits", seeds=2, epochs=30)
compare("CIFAR-10", subset(arguments.cifar, 5000, arguments.data_dir), seeds=1, epochs=4)
