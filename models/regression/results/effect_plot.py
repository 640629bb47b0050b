"""The picture of the mean response along one covariate."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ...data.factors import codes
from ...support.plotting import literal, panels, wrapped
from .averages import Averager
from .intervals import interval_ends
from .subsets import typical_rows

_MOST_CURVES = 10
"""As many as matplotlib has colours."""
_GRID_POINTS = 30
_MOST_DOTS = 2000
_SPREAD_OF_CURVES = 0.7
"""The share of a level's width over which the curves of `by` stand side by side."""
_LETTERS_ACROSS = 60
_LINE_HEIGHT, _MOST_HEIGHT = 0.17, 20
"""In inches. Where there are more levels than fit, only some are named."""


def draw(
    averager: Averager, covariate: str, by: str | None, prob: float, with_residuals: bool
) -> Figure:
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

    axes = _Axes.for_levels(levels, len(values))
    for number, value in enumerate(values):
        held = {} if by is None else {by: value}
        draws = averager.means([held | {covariate: at} for at in grid])
        mean, band = draws.mean(axis=1), np.quantile(draws, ends, axis=1)
        shown = f"{value:.4g}" if isinstance(value, float) else value
        label = "the mean" if by is None else wrapped(f"{by} = {shown}")
        style, mine = {"color": f"C{number}", "label": label}, curve_of == number
        if levels is not None:
            level = codes(x[mine], grid)
            at: Any = _bars(axes, mean, band, level, (number, len(values)), style)
            on_curve = mean[level]
        else:
            at = pd.Index(x[mine])
            on_curve = _line(axes.panel, grid, mean, band, at, style)
        if with_residuals:
            own = {"color": "0.4", "label": "partial residuals"}
            dots = own if by is None else {"color": style["color"]}
            _dots(axes, at, on_curve + residuals[mine], len(rows), dots)

    names = axes.ordered(literal(covariate), literal(built.response.y.name))
    axes.panel.set(xlabel=names[0], ylabel=names[1])
    title = f"Averaged over the other covariates, with {100 * prob:g}% intervals"
    axes.panel.set_title(title, fontsize=9)
    axes.figure.legend(frameon=False, loc="outside lower center", ncols=2)
    return axes.figure


class _Axes(NamedTuple):
    figure: Figure
    panel: Axes
    is_sideways: bool
    """Whether the covariate runs down the side, where long or many names can be read."""

    @classmethod
    def for_levels(cls, levels: pd.Index | None, curves: int) -> "_Axes":
        names = [] if levels is None else [wrapped(level) for level in levels]
        is_sideways = len(names) * (2 + max(map(len, names), default=0)) > _LETTERS_ACROSS
        lines = len(names) * max(1 + curves / 4, *(1 + name.count("\n") for name in names), 0)
        height = np.clip(1.5 + _LINE_HEIGHT * lines, 4, _MOST_HEIGHT) if is_sideways else 4
        figure, (panel,) = panels(size=(6.5 if is_sideways else 6, height))
        if is_sideways:
            step = math.ceil(_LINE_HEIGHT * lines / _MOST_HEIGHT)
            panel.set_yticks(range(0, len(names), step), names[::step], fontsize=9)
            panel.set_ylim(len(names) - 0.4, -0.6)
        elif names:
            panel.set_xticks(range(len(names)), names)
            panel.set_xlim(-0.6, len(names) - 0.4)
        return cls(figure, panel, is_sideways)

    def ordered(self, of_covariate: Any, of_response: Any) -> tuple[Any, Any]:
        """As x and y."""
        return (of_response, of_covariate) if self.is_sideways else (of_covariate, of_response)


def _dots(axes: _Axes, at: Any, heights: np.ndarray, count: int, style: dict[str, Any]) -> None:
    """Behind all else, and the fainter the more there are, so that they hide no interval."""
    alpha = np.clip(7 / math.sqrt(count), 0.15, 0.6)
    style = style | {"alpha": alpha, "markersize": 5.5, "markeredgewidth": 0, "zorder": 0}
    axes.panel.plot(*axes.ordered(at, heights), ".", **style)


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
    axes: _Axes,
    mean: np.ndarray,
    band: np.ndarray,
    level: np.ndarray,
    curve: tuple[int, int],
    style: dict[str, Any],
) -> np.ndarray:
    """Draw a bar for each level, and give the places of its rows' dots."""
    number, count = curve
    places = np.arange(len(mean)) + ((number + 0.5) / count - 0.5) * _SPREAD_OF_CURVES
    bars = axes.panel.hlines if axes.is_sideways else axes.panel.vlines
    bars(places, band[0], band[1], style["color"], linewidth=3.5)
    # A stroke marks the mean, since a disc would cover a short interval.
    stroke = "|" if axes.is_sideways else "_"
    axes.panel.plot(*axes.ordered(places, mean), stroke, markersize=10, **style)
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
    fill = to_rgba(style["color"], 0.25)
    panel.fill_between(grid, *band, facecolor=fill, edgecolor=style["color"], linewidth=0.6)
    panel.plot(grid, mean, **style)
    extent = grid[-1] - grid[0]  # shares of it are plain numbers, also for dates
    shares = (at - grid[0]) / extent if extent else np.zeros(len(at))
    return np.interp(shares, np.linspace(0, 1, len(grid)), mean)
