"""Pictures of a trained VAE."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import Items
from ..support.files import write_figure
from ..support.plotting import draw_items, literal, panels
from . import folder
from .batches import prepare
from .generation import encode, generate_like, reconstruct
from .pyro import VAE

_MAX_LABELS = 20
"""Ten colours times two markers."""
_RECONSTRUCTED = 30
_MAX_SAMPLES = 400
MAX_POINTS = 2500
"""More latent means would only cover each other."""
_MAX_PLANES = 4
"""The most channels or slices of an item that are shown side by side."""


def _as_images(items: np.ndarray) -> tuple[np.ndarray, str]:
    """Turn items of any shape into rows or images, with a note on what those show."""
    shape = items.shape[1:]
    if len(shape) > 2 and shape[2:] != (3,):
        shape = tuple(size for size in shape if size > 1) or (1,)
        items = items.reshape(-1, *shape)
    if len(shape) <= 2 or shape[2:] == (3,):
        return items, ""
    if len(shape) == 3 and shape[0] == 3:
        return np.moveaxis(items, 1, -1), ""
    if shape[-1] < min(shape[-3:-1]):  # a short last axis holds channels
        items = np.moveaxis(items, -1, 1)
    planes = items.reshape(len(items), -1, *items.shape[-2:])
    total = planes.shape[1]
    count = min(total, _MAX_PLANES)
    # The middles of equal parts, since a volume's outer slices are often empty.
    shown = ((np.arange(count) + 0.5) * total / count).astype(int)
    images = np.concatenate([planes[:, place] for place in shown], axis=-1)
    return images, f"\n{count} of each item's {total} planes, side by side"


def _draw(
    panel: Axes, title: str, items: np.ndarray, columns: int, names: Sequence[str] | None
) -> None:
    images, note = _as_images(items)
    if note:  # such tiles are wide
        columns = math.ceil(columns / 2)
    draw_items(panel, images, columns, names)
    panel.set_title(title + note)


def samples_figure(samples: np.ndarray, names: Sequence[str] | None = None) -> Figure:
    figure, (panel,) = panels(size=(6, 6))
    samples = samples[:_MAX_SAMPLES]
    _draw(panel, "Samples", samples, math.ceil(math.sqrt(len(samples))), names)
    return figure


def _of_every_label(items: Items, count: int) -> Items:
    """Take a fixed random subset that is balanced over the labels, so a rare one is shown too."""
    if items.labels is None:
        return items.at_most(count)
    shuffled = pd.Series(items.labels).sample(frac=1, random_state=0)
    turns = shuffled.groupby(shuffled, sort=False, dropna=False).cumcount()
    return items[np.sort(turns.nsmallest(count).index)]


def reconstructions_figure(vae: VAE, items: Items) -> Figure:
    items = _of_every_label(items, _RECONSTRUCTED)
    figure, (left, right) = panels(1, 2, size=(4.4, 3.8))
    _draw(left, "Data", prepare(vae, items).cpu().numpy(), 6, items.columns)
    _draw(right, "Reconstructions", reconstruct(vae, items), 6, items.columns)
    return figure


def learning_figure(history: list[dict[str, float]]) -> Figure:
    figure, (total, fit, cost, active) = panels(2, 2, size=(4.2, 2.8))
    # The epochs of a run that an older release began lack the last three.
    columns = ["loss", "elbo", "reconstruction", "kl", "active"]
    table = pd.DataFrame(history).set_index("epoch").reindex(columns=columns)
    total.plot(-table.loss, ".-", color="C1", label="training objective")
    total.plot(table.elbo, ".-", label="held-out ELBO")
    total.legend(frameon=False)
    total.set(title="ELBO", ylabel="nats per item")
    fit.set(title="Its reconstruction part", ylabel="nats per item")
    cost.set(title="Its KL part", ylabel="nats per item")
    active.set(title="Active latents", ylim=(0, 1 + table.active.fillna(0).max()))
    for panel, name in ((fit, "reconstruction"), (cost, "kl"), (active, "active")):
        panel.plot(table[name], ".-")
    for panel in (total, fit, cost, active):
        panel.set_xlabel("epoch")
        panel.locator_params(axis="both" if panel is active else "x", integer=True)
    return figure


def _on_main_axes(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Project onto the two principal axes, and return their proportions of the variance too."""
    centred = z - z.mean(axis=0)
    if z.shape[1] == 1:
        centred = np.hstack([centred, np.zeros_like(centred)])
    variances, axes = np.linalg.eigh(centred.T @ centred)
    largest = [-1, -2]
    return centred @ axes[:, largest], variances[largest] / (variances.sum() or 1.0)


def latents_figure(z: np.ndarray, labels: np.ndarray | None) -> Figure:
    figure, (panel,) = panels(size=(6, 5))
    projected, explained = _on_main_axes(z)
    x, y = projected.T
    panel.set(title="Latent means")
    panel.set(xlabel=f"first axis ({explained[0]:.0%})", ylabel=f"second axis ({explained[1]:.0%})")
    codes, names = pd.factorize(np.zeros(len(z)) if labels is None else labels, sort=True)
    size = 8 if len(z) > 500 else 20
    if labels is None or len(names) > _MAX_LABELS:
        amounts = labels if labels is not None and labels.dtype.kind in "iuf" else None
        points = panel.scatter(x, y, size, amounts, linewidths=0)
        if amounts is not None:
            figure.colorbar(points, label="label")
        return figure
    for code, name in enumerate(names):
        style = {"color": f"C{code % 10}", "marker": "o^"[code // 10], "linewidths": 0}
        panel.scatter(x[codes == code], y[codes == code], size, label=literal(name), **style)
    figure.legend(frameon=False, loc="outside right center", markerscale=2)
    return figure


def draw_run(vae: VAE, held_out: Items, history: list[dict[str, float]], out: Path) -> None:
    some = held_out.at_most(MAX_POINTS)
    figures = (
        samples_figure(generate_like(vae, some, 64, seed=vae.settings.seed), some.columns),
        reconstructions_figure(vae, held_out),
        learning_figure(history),
        latents_figure(encode(vae, some), some.labels),
    )
    for name, figure in zip(folder.PICTURES, figures, strict=True):
        with folder.unless_held_open(out / name):
            write_figure(out / name, figure)
