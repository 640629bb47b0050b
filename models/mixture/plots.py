"""The plot of a mixture's components."""

import math

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from ..support.plotting import draw_items, literal, panels
from .estimator import CBMixture

_MAX_NAMES = 40
"""More would overlap along the plot's edge."""


def plot_components(mixture: CBMixture, shape: tuple[int, ...] | None = None) -> Figure:
    """Plot each component's mean: as images of this `shape`, or else as a heat map's rows.

    Returns:
        A matplotlib figure, which is not shown or saved.
    """
    means = mixture.means_
    titles = [f"{k}: {weight:.0%}" for k, weight in enumerate(mixture.weights_)]
    if shape is not None and len(shape) > 1:
        columns = min(len(means), 5)
        figure, axes = panels(math.ceil(len(means) / columns), columns, size=(1.5, 1.7))
        for panel in axes:
            panel.set_axis_off()
        for panel, mean, title in zip(axes, means, titles, strict=False):
            draw_items(panel, mean.reshape(1, *shape))
            panel.set_title(title)
        return figure

    figure, (panel,) = panels(size=(7, min(2 + 0.3 * len(means), 12)))
    image = panel.imshow(means, norm=_colour_scale(means), aspect="auto", interpolation="nearest")
    figure.colorbar(image, label="mean")
    panel.set_yticks(np.arange(len(means)), titles)
    panel.set(xlabel="column", ylabel="component: weight")
    names = getattr(mixture, "feature_names_in_", [])
    if 0 < len(names) <= _MAX_NAMES:
        panel.set_xticks(np.arange(len(names)), map(literal, names), rotation=90)
    return figure


def _colour_scale(means: np.ndarray) -> Normalize:
    """Run from 0 to the largest mean; on a log scale if most would get the darkest colour."""
    largest = means.max()
    typical = np.median(means)
    if 0 < typical < largest / 20:
        return LogNorm(max(means.min(), typical / 100), largest, clip=True)
    return Normalize(0, largest or 1)
