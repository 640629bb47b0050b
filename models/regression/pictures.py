"""Pictures of a regression."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..plotting import literal, panels


def effect(
    predicted: pd.DataFrame,
    x: pd.Series,
    y: pd.Series,
    factor: bool,
    prob: float,
    held: dict[Any, Any],
) -> Figure:
    figure, (panel,) = panels(size=(6, 4))
    grid = np.arange(len(predicted)) if factor else predicted.index
    places = x.to_numpy()
    if factor:
        places = predicted.index.get_indexer(pd.Index(x)) + np.linspace(-0.2, 0.2, len(x))
        panel.set_xticks(grid, map(literal, predicted.index), rotation=90 if len(grid) > 12 else 0)
    panel.plot(places, y, ".", color="0.6", markersize=3, label="data", zorder=0)
    for prefix, label, alpha in (("", "a new value", 0.2), ("mean_", "the mean", 0.5)):
        band = grid, predicted[prefix + "lower"], predicted[prefix + "upper"]
        style = {"color": "C0", "alpha": alpha, "label": f"{prob:.0%} for {label}"}
        if factor:
            panel.vlines(*band, linewidth=10, **style)
        else:
            panel.fill_between(*band, linewidth=0, **style)
    panel.plot(grid, predicted["mean"], "o" if factor else "-", color="C0")
    panel.set(xlabel=literal(x.name), ylabel=literal(y.name))
    values = (f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}" for k, v in held.items())
    if held:
        panel.set_title(literal(textwrap.fill("At " + ", ".join(values), 80)), fontsize=9)
    figure.legend(frameon=False, loc="outside lower center", ncols=3)
    return figure


def check(y: pd.Series, predicted: np.ndarray) -> Figure:
    figure, (left, right) = panels(1, 2, size=(4.2, 3.4))
    predicted = predicted.reshape(-1, len(y))
    for replicate in predicted[:: max(1, len(predicted) // 40)]:
        line = left.ecdf(replicate, color="C0", alpha=0.2, linewidth=0.8)
    line.set_label("drawn from the fit")
    left.ecdf(y, color="black", label="data")
    left.set(xlabel=literal(y.name), ylabel="share at or below", title="Predictive check")
    left.legend(frameon=False)
    right.plot(predicted.mean(axis=0), y, ".", markersize=4)
    right.axline((y.mean(), y.mean()), slope=1, color="0.5", linewidth=0.8)
    right.set(xlabel="predicted mean", ylabel=literal(y.name), title="Each row")
    return figure
