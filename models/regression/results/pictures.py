"""Pictures of a regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import ndtri

from ...data.factors import codes
from ...data.tables import find_column
from ...plotting import literal, panels
from .effects import Averager, interval_ends

_MOST_CURVES = 10


def _curves(points: Averager, by: str | None) -> tuple[list[Any], np.ndarray]:
    """The values of `by` that get a curve, and the curve that each point belongs to."""
    if by is None:
        return [None], np.zeros(len(points.table), int)
    column = find_column(points.table, by)
    if by in points.levels:
        if len(points.levels[by]) > _MOST_CURVES:
            raise ValueError(
                f"{by!r} has over {_MOST_CURVES} levels, too many curves for a picture."
            )
        return list(points.levels[by]), codes(column, points.levels[by])
    values = np.unique(column.quantile([1 / 6, 1 / 2, 5 / 6], interpolation="nearest"))
    return list(values), np.abs(column.to_numpy()[:, None] - values).argmin(axis=1)


def effect(
    averager: Averager, points: Averager, covariate: str, by: str | None, prob: float
) -> Figure:
    figure, (panel,) = panels(size=(6, 4))
    grid = averager.grid(covariate, 30)
    x = find_column(points.table, covariate)
    factor = covariate in averager.levels
    residuals = points.y.to_numpy() - points.posterior.means(points.table).mean(axis=0)
    values, curve_of = _curves(points, by)
    for number, value in enumerate(values):
        held, mine, colour = {} if by is None else {by: value}, curve_of == number, f"C{number}"
        draws = averager.means_at([held | {covariate: at} for at in grid])
        mean, band = draws.mean(axis=1), np.quantile(draws, interval_ends(prob), axis=1)
        shown = f"{value:.4g}" if isinstance(value, float) else value
        label = f"the mean, with {prob:.0%} interval" if by is None else literal(f"{by} = {shown}")
        if factor:
            places = np.arange(len(grid)) + (number + 0.5) / len(values) * 0.7 - 0.35
            level = codes(x[mine], grid)
            at = places[level] + np.random.default_rng(0).uniform(-0.2, 0.2, mine.sum()) / len(
                values
            )
            partial = mean[level] + residuals[mine]
            panel.vlines(places, *band, colour, linewidth=3)
            panel.plot(places, mean, "o", color=colour, label=label)
        else:
            at = x[mine].to_numpy()
            partial = (
                np.interp(
                    at.astype(float),
                    grid.to_numpy(at.dtype if at.dtype.kind == "M" else float).astype(float),
                    mean,
                )
                + residuals[mine]
            )
            panel.fill_between(grid, *band, color=colour, alpha=0.3, linewidth=0)
            panel.plot(grid, mean, color=colour, label=label)
        dots = (
            {"color": "0.6", "label": "partial residuals"}
            if by is None
            else {"color": colour, "alpha": 0.3}
        )
        panel.plot(at, partial, ".", markersize=3, zorder=0, **dots)
    if factor:
        panel.set_xticks(range(len(grid)), map(literal, grid), rotation=90 if len(grid) > 12 else 0)
    panel.set(xlabel=literal(covariate), ylabel=literal(points.y.name))
    panel.set_title("Averaged over the other covariates", fontsize=9)
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    return figure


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
    left.plot(
        ndtri((np.arange(len(values)) + 0.5) / len(values)), np.sort(values), ".", markersize=4
    )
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
