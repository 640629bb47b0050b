"""The picture of the mean response along one covariate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data.factors import codes
from ...plotting import literal, panels
from .averages import Averager
from .intervals import interval_ends
from .subsets import typical_rows

_MOST_CURVES = 10
"""As many as matplotlib has colours."""
_GRID_POINTS = 30
_MOST_DOTS = 2000
_SPREAD_OF_CURVES = 0.7
"""The share of a level's width over which the curves of `by` stand side by side."""


def draw(averager: Averager, covariate: str, by: str | None, prob: float) -> Figure:
    built, ends = averager.built, interval_ends(prob)
    rows = np.flatnonzero(built.response.weights)
    if len(rows) > _MOST_DOTS:
        rows = typical_rows(built, averager.posterior, _MOST_DOTS)
    fitted = averager.posterior.at_most(100).fitted(built.designs, rows)
    residuals = built.response.y.to_numpy()[rows] - fitted
    x = averager.column(covariate).iloc[rows]
    values, curve_of = _curves(averager, by, rows)
    levels = averager.levels(covariate)
    grid = _grid(averager.column(covariate)) if levels is None else levels

    figure, (panel,) = panels(size=(6, 4))
    for number, value in enumerate(values):
        held = {} if by is None else {by: value}
        draws = averager.means([held | {covariate: at} for at in grid])
        mean, band = draws.mean(axis=1), np.quantile(draws, ends, axis=1)
        shown = f"{value:.4g}" if isinstance(value, float) else value
        label = f"the mean, with {prob:.0%} interval" if by is None else literal(f"{by} = {shown}")
        style, mine = {"color": f"C{number}", "label": label}, curve_of == number
        if levels is not None:
            level = codes(x[mine], grid)
            at: Any = _bars(panel, mean, band, level, (number, len(values)), style)
            on_curve = mean[level]
        else:
            at = pd.Index(x[mine])
            on_curve = _line(panel, grid, mean, band, at, style)
        dots: dict[str, Any] = {"color": style["color"], "alpha": 0.3}
        if by is None:
            dots = {"color": "0.6", "label": "partial residuals"}
        panel.plot(at, on_curve + residuals[mine], ".", markersize=3, zorder=0, **dots)
    if levels is not None:
        panel.set_xticks(range(len(grid)), map(literal, grid), rotation=90 if len(grid) > 12 else 0)
    panel.set(xlabel=literal(covariate), ylabel=literal(built.response.y.name))
    panel.set_title("Averaged over the other covariates", fontsize=9)
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    return figure


def _grid(column: pd.Series) -> pd.Index:
    # Quantiles of the two ends space numbers and dates alike.
    extent = pd.Series([column.min(), column.max()])
    return pd.Index(extent.quantile(np.linspace(0, 1, _GRID_POINTS)))


def _curves(averager: Averager, by: str | None, rows: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The values of `by` that get a curve, and the curve that each row belongs to."""
    if by is None:
        return [None], np.zeros(len(rows), int)
    column = averager.column(by).iloc[rows]
    if (levels := averager.levels(by)) is not None:
        if len(levels) > _MOST_CURVES:
            raise ValueError(
                f"{by!r} has over {_MOST_CURVES} levels, too many curves for a picture."
            )
        return list(levels), codes(column, levels)
    # These are the middles of its thirds.
    values = np.unique(column.quantile([1 / 6, 1 / 2, 5 / 6], interpolation="nearest"))
    if len(values) == 1:  # most rows have one value, as with a rare 1 among 0s
        values = np.unique([column.min(), *values, column.max()])
    return list(values), np.abs(column.to_numpy()[:, None] - values).argmin(axis=1)


def _bars(
    panel: Axes,
    mean: np.ndarray,
    band: np.ndarray,
    level: np.ndarray,
    curve: tuple[int, int],
    style: dict[str, Any],
) -> np.ndarray:
    """Draw a bar for each level, and give the places of its rows' dots."""
    number, count = curve
    places = np.arange(len(mean)) + ((number + 0.5) / count - 0.5) * _SPREAD_OF_CURVES
    panel.vlines(places, band[0], band[1], style["color"], linewidth=3)
    panel.plot(places, mean, "o", **style)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(level))
    return places[level] + jitter / count


def _line(
    panel: Axes,
    grid: pd.Index,
    mean: np.ndarray,
    band: np.ndarray,
    at: pd.Index,
    style: dict[str, Any],
) -> np.ndarray:
    """Draw the curve, and give its heights at the rows' values."""
    panel.fill_between(grid, band[0], band[1], color=style["color"], alpha=0.3, linewidth=0)
    panel.plot(grid, mean, **style)
    extent = grid[-1] - grid[0]  # shares of it are plain numbers, also for dates
    shares = (at - grid[0]) / extent if extent else np.zeros(len(at))
    return np.interp(shares, np.linspace(0, 1, len(grid)), mean)
