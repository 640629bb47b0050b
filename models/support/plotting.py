"""What all pictures share. Figures are made without pyplot, so no global state changes."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MOST_NAMES = 25
"""More would overlap along a panel's edge."""


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.8, 3.0)
) -> tuple[Figure, np.ndarray]:
    """Return a figure, and its axes in reading order."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object) -> str:
    """Keep a user's label from being read as TeX."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int = 30) -> str:
    """Escape a label as `literal` does, and wrap it at `width` characters."""
    return literal(textwrap.fill(str(text), width))


def draw_items(
    panel: Axes, items: np.ndarray, columns: int = 10, names: Sequence[str] | None = None
) -> None:
    """Draw images as a grid of tiles, and vectors as the rows of a heat map."""
    if items.ndim == 2:
        _draw_rows(panel, items, names)
    else:
        _draw_tiles(panel, items, min(columns, len(items)))


def _draw_rows(panel: Axes, rows: np.ndarray, names: Sequence[str] | None) -> None:
    image = panel.imshow(rows, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    panel.figure.colorbar(image, label="value")
    panel.set(xlabel="column", ylabel="item")
    if names is not None and len(names):
        shown = range(0, len(names), math.ceil(len(names) / _MOST_NAMES))
        panel.set_xticks(shown, [literal(names[i]) for i in shown], rotation=90, fontsize=7)


def _draw_tiles(panel: Axes, images: np.ndarray, columns: int) -> None:
    """Draw images with a white edge below and to the right. A missing pixel is grey."""
    count, height, width = images.shape[:3]
    rows = math.ceil(count / columns)
    tiles = np.ones((rows * columns, height + 1, width + 1, 3))
    pixels = images.reshape(count, height, width, -1)
    tiles[:count, :height, :width] = np.nan_to_num(pixels, nan=0.5).clip(0, 1)
    grid = tiles.reshape(rows, columns, height + 1, width + 1, 3).swapaxes(1, 2)
    panel.imshow(grid.reshape(rows * (height + 1), -1, 3), interpolation="nearest")
    panel.set_axis_off()
