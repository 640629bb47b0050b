"""Draws mnist.png, from the folder that the README's MNIST command wrote."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cb_models.data import load_data
from cb_models.vae import load_run

run, digits = load_run(sys.argv[1]), load_data("mnist").test[:20]
strips = {
    "data": digits.read(),
    "reconstructed": run.reconstruct(digits).to_numpy(),
    "new samples": run.sample(40),
}
figure = Figure((10, 2.1), layout="constrained")
panels = figure.subplots(3, height_ratios=[1, 1, 2])
for panel, (name, images) in zip(panels, strips.items(), strict=True):
    panel.imshow(np.block([list(row) for row in images.reshape(-1, 20, 28, 28)]), "gray")
    panel.set(xticks=[], yticks=[])
    panel.set_ylabel(name, rotation=0, ha="right", va="center")
figure.savefig(Path(__file__).with_suffix(".png"))
