"""Pictures of a trained VAE."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..data import Items
from ..files import write_figure
from ..plotting import draw_items, panels
from . import folder
from .batches import prepare
from .generation import generate, reconstruct
from .model import VAE


def samples_figure(samples: np.ndarray) -> Figure:
    figure, (panel,) = panels(size=(6, 6))
    draw_items(panel, samples[:400], columns=int(np.ceil(np.sqrt(len(samples[:400])))))
    panel.set_title("Samples")
    return figure


def reconstructions_figure(vae: VAE, items: Items) -> Figure:
    items = items[:: max(1, len(items) // 30)][:30]
    figure, (left, right) = panels(1, 2, size=(4, 3.6))
    draw_items(left, prepare(vae, items).cpu().numpy().reshape(-1, *vae.shape), columns=6)
    draw_items(right, reconstruct(vae, items), columns=6)
    left.set_title("Data")
    right.set_title("Reconstructions")
    return figure


def learning_figure(history: list[dict[str, float]]) -> Figure:
    figure, (panel,) = panels(size=(5.5, 3.6))
    epochs = [record["epoch"] for record in history]
    panel.plot(epochs, [-record["loss"] for record in history], ".-", label="training objective")
    panel.plot(epochs, [record["elbo"] for record in history], ".-", label="held-out ELBO")
    panel.set(xlabel="epoch", ylabel="nats per item")
    panel.locator_params(axis="x", integer=True)
    panel.legend(frameon=False)
    return figure


def draw_run(vae: VAE, held_out: Items, history: list[dict[str, float]], out: Path) -> None:
    figures = (
        samples_figure(generate(vae, 64, seed=vae.settings.seed)),
        reconstructions_figure(vae, held_out),
        learning_figure(history),
    )
    for name, figure in zip(folder.PICTURES, figures, strict=True):
        write_figure(out / name, figure)
