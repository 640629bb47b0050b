"""The picture of the mean response along one covariate."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ...data.factors import codes
from ...support.plotting import literal, panels, wrapped
from . import prediction
from .averages import Averager
from .intervals import interval_ends
from .posterior import take_rows
from .subsets import typical_rows

Item = TypeVar("Item")

_MOST_CURVES = 10
"""That is as many as matplotlib has colours."""
_GRID_POINTS = 30
"""More points give a smoother curve, and each costs an average over the rows."""
_MOST_DOTS = 2000
_DRAWS_FOR_RESIDUALS = 100
"""So many draws place a fitted mean within a tenth of its sd, which no dot shows."""
_SPREAD_OF_CURVES = 0.7
"""The share of a level's width over which the curves of `by` stand side by side."""
_LETTERS_ACROSS = 60
"""Where the levels' names and their gaps take more letters, they run down the side."""
_LINE_HEIGHT, _MOST_HEIGHT = 0.17, 20
"""These are in inches. Where there are more levels than fit, only some are named."""


class _Curve(NamedTuple):
    """The mean response along the grid, for one value of `by`."""

    mean: np.ndarray
    band: np.ndarray
    """The lower and the upper ends of its intervals."""
    colour: str
    label: str
    number: int
    """Its place among the curves."""


def draw(
    averager: Averager, covariate: str, by: str | None, prob: float, with_residuals: bool
) -> Figure:
    """Draw a line along a number, or bars along a factor, for each value of `by`."""
    built = averager.built
    ends = interval_ends(prob)
    rows = np.flatnonzero(built.response.weights)
    if len(rows) > _MOST_DOTS:
        rows = typical_rows(built, averager.posterior, _MOST_DOTS)
    fitted = prediction.means(
        averager.posterior.at_most(_DRAWS_FOR_RESIDUALS), [take_rows(built.designs, rows)]
    )
    residuals = built.response.y.to_numpy()[rows] - fitted
    x = averager.column(covariate).iloc[rows]
    values, curve_of = _curves(averager, by, rows)
    levels = averager.levels(covariate)
    grid = _grid(averager.column(covariate)) if levels is None else levels

    axes = _Axes.for_levels(levels, len(values))
    for number, value in enumerate(values):
        held = {} if by is None else {by: value}
        points, draws = averager.means([held | {covariate: at} for at in grid])
        band = np.quantile(draws, ends, axis=1)
        curve = _Curve(points, band, f"C{number}", _label(by, value), number)
        mine = curve_of == number
        at: np.ndarray | pd.Index
        if levels is not None:
            level = codes(x[mine], grid)
            at = _bars(axes, curve, level, len(values))
            on_curve = curve.mean[level]
        else:
            at = pd.Index(x[mine])
            on_curve = _line(axes.panel, curve, grid, at)
        if with_residuals:
            label = "partial residuals" if number == len(values) - 1 else None
            style = {"color": "0.4" if by is None else curve.colour, "label": label}
            _dots(axes, at, on_curve + residuals[mine], len(rows), style)

    xlabel, ylabel = axes.ordered(literal(covariate), literal(built.response.y.name))
    axes.panel.set(xlabel=xlabel, ylabel=ylabel)
    groups = "\nand the population of groups" if averager.integrated else ""
    title = f"Averaged over the other covariates{groups}, with {100 * prob:g}% intervals"
    axes.panel.set_title(title, fontsize=9)
    axes.figure.legend(frameon=False, loc="outside lower center", ncols=2)
    return axes.figure


def _label(by: str | None, value: object) -> str:
    if by is None:
        return "the mean"
    shown = f"{value:.4g}" if isinstance(value, float) else value
    return wrapped(f"{by} = {shown}")


class _Axes(NamedTuple):
    figure: Figure
    panel: Axes
    is_sideways: bool
    """Whether the covariate runs down the side, where long or many names can be read."""

    @classmethod
    def for_levels(cls, levels: pd.Index | None, curves: int) -> "_Axes":
        """Make a figure with room for the names of the levels, if there are any."""
        names = [] if levels is None else [wrapped(level) for level in levels]
        longest = max(map(len, names), default=0)
        is_sideways = len(names) * (2 + longest) > _LETTERS_ACROSS
        if not is_sideways:
            figure, (panel,) = panels(size=(6, 4))
            if names:
                panel.set_xticks(range(len(names)), names)
                panel.set_xlim(-0.6, len(names) - 0.4)
            return cls(figure, panel, is_sideways)

        # Each level needs room for its bars, and for the lines of the tallest name.
        lines_of_bars = 1 + curves / 4
        lines_of_name = max(1 + name.count("\n") for name in names)
        needed = _LINE_HEIGHT * (len(names) * max(lines_of_bars, lines_of_name))
        figure, (panel,) = panels(size=(6.5, np.clip(1.5 + needed, 4, _MOST_HEIGHT)))
        step = math.ceil(needed / _MOST_HEIGHT)
        panel.set_yticks(range(0, len(names), step), names[::step], fontsize=9)
        panel.set_ylim(len(names) - 0.4, -0.6)
        return cls(figure, panel, is_sideways)

    def ordered(self, of_covariate: Item, of_response: Item) -> tuple[Item, Item]:
        """Put the two in the order of x and y."""
        return (of_response, of_covariate) if self.is_sideways else (of_covariate, of_response)


def _dots(
    axes: _Axes, at: np.ndarray | pd.Index, heights: np.ndarray, count: int, style: dict[str, Any]
) -> None:
    """Draw dots behind all else, the fainter the more there are, so that they hide no interval."""
    alpha = np.clip(7 / math.sqrt(count), 0.15, 0.6)
    style = style | {"alpha": alpha, "markersize": 5.5, "markeredgewidth": 0, "zorder": 0}
    axes.panel.plot(*axes.ordered(at, heights), ".", **style)


def _grid(column: pd.Series) -> pd.Index:
    # Quantiles of the two ends space numbers and dates alike.
    extent = pd.Series([column.min(), column.max()])
    return pd.Index(extent.quantile(np.linspace(0, 1, _GRID_POINTS)))


def _curves(averager: Averager, by: str | None, rows: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Choose the values of `by` that get a curve, and the curve that each row belongs to."""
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


def _bars(axes: _Axes, curve: _Curve, level: np.ndarray, curves: int) -> np.ndarray:
    """Draw a bar for each level, and give the places of its rows' dots."""
    from_middle = (curve.number + 0.5) / curves - 0.5
    places = np.arange(len(curve.mean)) + from_middle * _SPREAD_OF_CURVES
    bars = axes.panel.hlines if axes.is_sideways else axes.panel.vlines
    lower, upper = curve.band
    bars(places, lower, upper, curve.colour, linewidth=3.5)
    # A stroke marks the mean, since a disc would cover a short interval.
    stroke = "|" if axes.is_sideways else "_"
    x, y = axes.ordered(places, curve.mean)
    axes.panel.plot(x, y, stroke, markersize=10, color=curve.colour, label=curve.label)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(level))
    return places[level] + jitter / curves


def _line(panel: Axes, curve: _Curve, grid: pd.Index, at: pd.Index) -> np.ndarray:
    """Draw the curve, and give its heights at the rows' values."""
    fill = to_rgba(curve.colour, 0.25)
    panel.fill_between(grid, *curve.band, facecolor=fill, edgecolor=curve.colour, linewidth=0.6)
    panel.plot(grid, curve.mean, color=curve.colour, label=curve.label)
    extent = grid[-1] - grid[0]  # shares of it are plain numbers, also for dates
    shares = (at - grid[0]) / extent if extent else np.zeros(len(at))
    return np.interp(shares, np.linspace(0, 1, len(grid)), curve.mean)
