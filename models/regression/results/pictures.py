"""Pictures that check a regression, and its map."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import betaincinv, ndtri

from ...support.plotting import literal, panels

_CURVES = 40
"""About so many drawn data sets are shown. More would merge into a solid band."""
_PIXELS = 90
"""The points along each side of a map. The cost grows with their square."""
_LEAST_REACH = 0.04
"""A map shows at least this share of its longer side around each place."""
_MOST_PLACES = 5000


def _replicates(panel: Axes, y: pd.Series, drawn: np.ndarray, source: str) -> None:
    """Draw the data's cdf over those of some drawn data sets."""
    for replicate in drawn[:: max(1, len(drawn) // _CURVES)]:
        line = panel.ecdf(replicate, color="C0", alpha=0.2, linewidth=0.8)
    line.set_label(f"drawn from the {source}")
    panel.ecdf(y, color="black", label="data")
    panel.set(xlabel=literal(y.name), ylabel="share at or below", title="Predictive check")
    panel.legend(frameon=False)


def check(y: pd.Series, drawn: np.ndarray) -> Figure:
    """Draw the predictive check, and each row against its predicted mean."""
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    _replicates(left, y, drawn, "fit")
    right.plot(drawn.mean(axis=0), y, ".", markersize=4)
    right.axline((y.mean(), y.mean()), slope=1, color="0.5", linewidth=0.8)
    right.set(xlabel="predicted mean", ylabel=literal(y.name), title="Each row")
    return figure


def prior_check(y: pd.Series, drawn: np.ndarray) -> Figure:
    figure, (panel,) = panels(size=(5, 3.6))
    _replicates(panel, y, drawn, "priors")
    return figure


def residuals(values: np.ndarray, fitted: np.ndarray) -> Figure:
    """Draw the residuals against the normal's quantiles, and against the fitted means."""
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    count = len(values)
    ranks = np.arange(1, count + 1)
    expected = ndtri((ranks - 0.5) / count)
    # The k-th of n uniform numbers is Beta(k, n + 1 − k).
    envelope = (ndtri(betaincinv(ranks, count + 1 - ranks, end)) for end in (0.025, 0.975))
    left.fill_between(expected, *envelope, color="0.88", label="pointwise 95% envelope")
    left.plot(expected, np.sort(values), ".", markersize=4)
    left.legend(frameon=False, loc="upper left", fontsize=9)
    left.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
    left.set(xlabel="normal quantile", ylabel="quantile residual", title="Their distribution")
    right.plot(fitted, values, ".", markersize=4)
    right.axhline(0, color="0.5", linewidth=0.8)
    right.set(xlabel="fitted mean", ylabel="quantile residual", title="Against the fit")
    return figure


def _far_from(places: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Mark the points of a grid that lie well beyond the places' own spacing from them all."""
    tree = KDTree(places)
    two_nearest, _ = tree.query(places, 2)
    spacing = np.median(np.asarray(two_nearest)[:, 1])  # the very nearest is the place itself
    reach = max(_LEAST_REACH * np.ptp(places, axis=0).max(), 2 * spacing)
    distances, _ = tree.query(grid)
    return np.asarray(distances > reach)


def surface(
    draws_at: Callable[[np.ndarray], np.ndarray], places: np.ndarray, names: list[str]
) -> Figure:
    """Map a process's mean and sd near the data. Further off, it knows nothing but its prior."""
    sides = [np.linspace(column.min(), column.max(), _PIXELS) for column in places.T]
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    far = _far_from(places, grid)
    draws = draws_at(grid.reshape(-1, 2)).reshape(-1, _PIXELS, _PIXELS)
    mean = draws.mean(axis=0)
    limit = np.abs(mean[~far]).max()
    about_zero = {"cmap": "RdBu", "vmin": -limit, "vmax": limit}
    layers = [
        ("Spatial effect on the predictor", mean, about_zero),
        ("Its sd", draws.std(axis=0), {"cmap": "Greys", "vmin": 0}),
    ]
    xlabel, ylabel = map(literal, names)
    figure, axes = panels(1, 2, size=(5.6, 3.6))
    for panel, (title, values, style) in zip(axes, layers, strict=True):
        mesh = panel.pcolormesh(*sides, np.ma.masked_array(values, far), **style)
        figure.colorbar(mesh, shrink=0.8)
        panel.plot(*places[:_MOST_PLACES].T, ".", color="black", markersize=1)
        panel.set(xlabel=xlabel, ylabel=ylabel, title=title, aspect="equal")
    return figure
