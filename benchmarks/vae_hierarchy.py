"""The hierarchical VAE beside the flat one: bits, samples and latents.

python -m benchmarks.vae_hierarchy OUT [RUN …] [--data-dir DIR] [--cifar DIR]

Each run is kept in OUT, and one that is there already is not made again. The picture has the
samples and the interpolations of those that were named.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from cb_models.data import load_data
from cb_models.vae import load_run, train

HIERARCHY = {"network": "hierarchical"}
SHORT = HIERARCHY | {"epochs": 1}
RUNS: dict[str, dict[str, Any]] = {
    "mnist-dense": {"network": "dense"},
    "mnist-hierarchical": {},
    "cifar-conv": {"network": "conv"},
    "cifar-hierarchical": HIERARCHY | {"epochs": 12},
    "mnist-cb": SHORT | {"likelihood": "cb"},
    "mnist-bernoulli": SHORT | {"likelihood": "bernoulli"},
}
FIGURES = "elbo", "bits_per_dim", "inception_parameters", "inception_samples", "knn_accuracy"
IN_A_ROW = 10


def data_of(name: str) -> Any:
    source = arguments.cifar if name.startswith("cifar") else "mnist"
    return load_data(source, data_dir=arguments.data_dir)


def measure(name: str) -> dict[str, Any]:
    record = arguments.out / f"{name}.json"
    if not record.exists():
        data, start = data_of(name), time.process_time()
        run = train(data, arguments.out / name, overwrite=True, **RUNS[name])
        minutes = (time.process_time() - start) / 60
        found = run.evaluate(data, draws=2, weighted_items=100)
        record.write_text(json.dumps({"minutes": minutes} | {key: found[key] for key in FIGURES}))
    return json.loads(record.read_text())


def picture(name: str) -> np.ndarray:
    """Stack three rows of samples on two that go from one test image's latents to another's."""
    run = load_run(arguments.out / name)
    ends = run.encode(data_of(name).test[:4].read(), levels=256).to_numpy()
    paths = np.linspace(ends[:2], ends[2:], IN_A_ROW, axis=1)
    images = np.concatenate([run.sample(3 * IN_A_ROW), *run.decode(paths)])
    return np.vstack([np.hstack(row) for row in np.split(images, 5)])


parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("names", nargs="*", default=list(RUNS)[:4], help=", ".join(RUNS))
parser.add_argument("--data-dir", default="~/.cache/cb-ppl", help="where the data is kept")
parser.add_argument("--cifar", default="cifar10", help="or a folder of train*.npz and test*.npz")
arguments = parser.parse_args()
torch.set_num_threads(1)
rows = -(-len(arguments.names) // 2)
figure = Figure(figsize=(9, 2.6 * rows), layout="constrained")
for place, name in enumerate(arguments.names, 1):
    figures = measure(name)
    print(name, figures, flush=True)
    axes = figure.add_subplot(rows, 2, place, title=f"{name}: {figures['bits_per_dim']:.2f} bits")
    axes.imshow(picture(name), cmap="gray")
    axes.set_axis_off()
figure.savefig(arguments.out / "hierarchy.png", dpi=90)
