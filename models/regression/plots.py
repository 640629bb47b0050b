"""A regression's figures: the effect of a covariate, the checks, and the map of a `gp` term."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import betaincinv, ndtri

from ..data.factors import codes
from ..support.plotting import literal, panels, wrapped
from .averages import Averager
from .posterior import interval_quantiles, take_rows, typical_rows
from .predict import predict_means

Item = TypeVar("Item")

_MAX_CURVES = 10
"""That is as many as matplotlib has colours."""
_GRID_POINTS = 30
"""More points give a smoother curve, and each costs an average over the rows."""
_MAX_DOTS = 2000
_DRAWS_FOR_RESIDUALS = 100
"""This many draws estimate a fitted mean within a tenth of its sd, which no dot shows."""
_SPREAD_OF_CURVES = 0.7
"""The fraction of a level's width over which the curves of `by` stand side by side."""
_LETTERS_ACROSS = 60
"""Where the levels' names and their gaps take more letters, they run down the side."""
_LINE_HEIGHT, _MAX_HEIGHT = 0.17, 20
"""These are in inches. Where there are more levels than fit, only some are named."""

_CURVES = 40
"""About this many simulated data sets are shown. More would merge into a solid band."""
_PIXELS = 90
"""The points along each side of a map. The cost grows with their square."""
_MIN_REACH = 0.04
"""A map shows at least this fraction of its longer side around each location."""
_MAX_LOCATIONS = 5000


class _Curve(NamedTuple):
    """The mean response along the grid, for one value of `by`."""

    mean: np.ndarray
    band: np.ndarray
    """The lower and upper limits of its intervals."""
    color: str
    label: str
    number: int
    """Its index among the curves."""


def effect_figure(
    averager: Averager, covariate: str, by: str | None, prob: float, with_residuals: bool
) -> Figure:
    """Draw a line along a number, or bars along a factor, for each value of `by`."""
    built = averager.built
    probs = interval_quantiles(prob)
    rows = np.flatnonzero(built.response.weights)
    if len(rows) > _MAX_DOTS:
        rows = typical_rows(built, averager.posterior, _MAX_DOTS)
    fitted = predict_means(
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
        band = np.quantile(draws, probs, axis=1)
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
            style = {"color": "0.4" if by is None else curve.color, "label": label}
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
        figure, (panel,) = panels(size=(6.5, np.clip(1.5 + needed, 4, _MAX_HEIGHT)))
        step = math.ceil(needed / _MAX_HEIGHT)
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
    # Quantiles of the minimum and maximum space numbers and dates alike.
    extent = pd.Series([column.min(), column.max()])
    return pd.Index(extent.quantile(np.linspace(0, 1, _GRID_POINTS)))


def _curves(averager: Averager, by: str | None, rows: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Choose the values of `by` that get a curve, and the curve that each row belongs to."""
    if by is None:
        return [None], np.zeros(len(rows), int)
    column = averager.column(by).iloc[rows]
    if (levels := averager.levels(by)) is not None:
        if len(levels) > _MAX_CURVES:
            raise ValueError(
                f"{by!r} has over {_MAX_CURVES} levels, too many curves for a picture."
            )
        return list(levels), codes(column, levels)
    # These are the middles of its thirds.
    values = np.unique(column.quantile([1 / 6, 1 / 2, 5 / 6], interpolation="nearest"))
    if len(values) == 1:  # most rows have one value, as with a rare 1 among 0s
        values = np.unique([column.min(), *values, column.max()])
    return list(values), np.abs(column.to_numpy()[:, None] - values).argmin(axis=1)


def _bars(axes: _Axes, curve: _Curve, level: np.ndarray, curves: int) -> np.ndarray:
    """Draw a bar for each level, and return the positions of its rows' dots."""
    from_middle = (curve.number + 0.5) / curves - 0.5
    positions = np.arange(len(curve.mean)) + from_middle * _SPREAD_OF_CURVES
    bars = axes.panel.hlines if axes.is_sideways else axes.panel.vlines
    lower, upper = curve.band
    bars(positions, lower, upper, curve.color, linewidth=3.5)
    # A stroke marks the mean, since a disc would cover a short interval.
    stroke = "|" if axes.is_sideways else "_"
    x, y = axes.ordered(positions, curve.mean)
    axes.panel.plot(x, y, stroke, markersize=10, color=curve.color, label=curve.label)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(level))
    return positions[level] + jitter / curves


def _line(panel: Axes, curve: _Curve, grid: pd.Index, at: pd.Index) -> np.ndarray:
    """Draw the curve, and return its heights at the rows' values."""
    fill = to_rgba(curve.color, 0.25)
    panel.fill_between(grid, *curve.band, facecolor=fill, edgecolor=curve.color, linewidth=0.6)
    panel.plot(grid, curve.mean, color=curve.color, label=curve.label)
    extent = grid[-1] - grid[0]  # fractions of it are plain numbers, also for dates
    fractions = (at - grid[0]) / extent if extent else np.zeros(len(at))
    return np.interp(fractions, np.linspace(0, 1, len(grid)), curve.mean)


def _replicates(panel: Axes, y: pd.Series, drawn: np.ndarray, source: str) -> None:
    """Draw the data's cdf over those of some drawn data sets."""
    for replicate in drawn[:: max(1, len(drawn) // _CURVES)]:
        line = panel.ecdf(replicate, color="C0", alpha=0.2, linewidth=0.8)
    line.set_label(f"drawn from the {source}")
    panel.ecdf(y, color="black", label="data")
    panel.set(xlabel=literal(y.name), ylabel="proportion at or below", title="Predictive check")
    panel.legend(frameon=False)


def check_figure(y: pd.Series, drawn: np.ndarray) -> Figure:
    """Draw the predictive check, and each row against its predicted mean."""
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    _replicates(left, y, drawn, "fit")
    right.plot(drawn.mean(axis=0), y, ".", markersize=4)
    right.axline((y.mean(), y.mean()), slope=1, color="0.5", linewidth=0.8)
    right.set(xlabel="predicted mean", ylabel=literal(y.name), title="Each row")
    return figure


def prior_check_figure(y: pd.Series, drawn: np.ndarray) -> Figure:
    figure, (panel,) = panels(size=(5, 3.6))
    _replicates(panel, y, drawn, "priors")
    return figure


def residual_figure(values: np.ndarray, fitted: np.ndarray) -> Figure:
    """Draw the residuals against the normal's quantiles, and against the fitted means."""
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    count = len(values)
    ranks = np.arange(1, count + 1)
    expected = ndtri((ranks - 0.5) / count)
    # The k-th of n uniform numbers is Beta(k, n + 1 − k).
    envelope = (ndtri(betaincinv(ranks, count + 1 - ranks, prob)) for prob in (0.025, 0.975))
    left.fill_between(expected, *envelope, color="0.88", label="pointwise 95% envelope")
    left.plot(expected, np.sort(values), ".", markersize=4)
    left.legend(frameon=False, loc="upper left", fontsize=9)
    left.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
    left.set(xlabel="normal quantile", ylabel="quantile residual", title="Their distribution")
    right.plot(fitted, values, ".", markersize=4)
    right.axhline(0, color="0.5", linewidth=0.8)
    right.set(xlabel="fitted mean", ylabel="quantile residual", title="Against the fit")
    return figure


def _far_from(locations: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Mark the grid points that are much further from all locations than those are apart."""
    tree = KDTree(locations)
    two_nearest, _ = tree.query(locations, 2)
    spacing = np.median(np.asarray(two_nearest)[:, 1])  # the very nearest is the point itself
    reach = max(_MIN_REACH * np.ptp(locations, axis=0).max(), 2 * spacing)
    distances, _ = tree.query(grid)
    return np.asarray(distances > reach)


def map_figure(
    draws_at: Callable[[np.ndarray], np.ndarray], locations: np.ndarray, names: list[str]
) -> Figure:
    """Map a process's mean and sd near the data. Further off, it knows nothing but its prior."""
    sides = [np.linspace(column.min(), column.max(), _PIXELS) for column in locations.T]
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    far = _far_from(locations, grid)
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
        panel.plot(*locations[:_MAX_LOCATIONS].T, ".", color="black", markersize=1)
        panel.set(xlabel=xlabel, ylabel=ylabel, title=title, aspect="equal")
    return figure
