"""Pictures that check a regression, and its map."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import betaincinv, ndtri

from ...support.plotting import literal, panels


def _replicates(panel: Any, y: pd.Series, drawn: np.ndarray, source: str) -> None:
    for replicate in drawn[:: max(1, len(drawn) // 40)]:
        line = panel.ecdf(replicate, color="C0", alpha=0.2, linewidth=0.8)
    line.set_label(f"drawn from the {source}")
    panel.ecdf(y, color="black", label="data")
    panel.set(xlabel=literal(y.name), ylabel="share at or below", title="Predictive check")
    panel.legend(frameon=False)


def check(y: pd.Series, drawn: np.ndarray) -> Figure:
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
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    ranks, count = np.arange(1, len(values) + 1), len(values)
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


def surface(
    draws_at: Callable[[np.ndarray], np.ndarray], places: np.ndarray, names: list[str]
) -> Figure:
    """Only near the data: further off, the process knows nothing but its prior."""
    sides = [np.linspace(column.min(), column.max(), 90) for column in places.T]
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    tree = KDTree(places)
    nearest = np.asarray(tree.query(places, 2)[0])[:, 1]
    reach = max(0.04 * np.ptp(places, axis=0).max(), 2 * np.median(nearest))
    far = tree.query(grid)[0] > reach
    draws = draws_at(grid.reshape(-1, 2)).reshape(-1, *grid.shape[:2])
    limit = np.abs(draws.mean(axis=0)[~far]).max()
    figure, axes = panels(1, 2, size=(5.6, 3.6))
    layers = [
        (
            "Spatial effect on the predictor",
            draws.mean(axis=0),
            {"cmap": "RdBu", "vmin": -limit, "vmax": limit},
        ),
        ("Its sd", draws.std(axis=0), {"cmap": "Greys", "vmin": 0}),
    ]
    for panel, (title, values, style) in zip(axes, layers, strict=True):
        figure.colorbar(
            panel.pcolormesh(*sides, np.ma.masked_array(values, far), **style), shrink=0.8
        )
        panel.plot(*places[:5000].T, ".", color="black", markersize=1)
        panel.set(xlabel=literal(names[0]), ylabel=literal(names[1]), title=title, aspect="equal")
    return figure
