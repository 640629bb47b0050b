"""The picture of a fit of λ."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cb_ppl import core
from cb_ppl.core import cbeta

from ..support.plotting import literal, panels, wrapped
from .exact import tabulate

_MOST_LABELS = 60
_MOST_COLOURS = 10
"""As many as matplotlib has."""


def plot_lambda(idata: Any) -> Figure:
    """Prior, posterior and fit, from the result of `fit_lambda`.

    Returns:
        A matplotlib figure, which is not shown or saved.
    """
    posterior = idata.posterior
    several = posterior["logits"].ndim > 2
    figure, axes = panels(1, 2 + several, size=(4.2, 5.0 if several else 3.2))
    name = "population_logits" if "population_logits" in posterior else "logits"
    logits = posterior[name].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)

    low, high = np.quantile(logits, [0.001, 0.999])
    grid = np.linspace(1.5 * low - high / 2, 1.5 * high - low / 2, 300)
    _draw_posteriors(axes[0], logits, posterior[name])
    prior = np.exp(cbeta.log_prob(tabulate(*posterior.attrs["prior"]), grid))
    axes[0].plot(grid, prior, color="black", linestyle="--", label="prior")
    axes[0].set(xlabel=name.replace("_", " "), ylabel="density", title="Prior and posterior")

    x = idata.observed_data["x"].values.ravel()
    predicted = idata.posterior_predictive["x"].values[:, :25].ravel()
    span = min(x.min(), np.quantile(predicted, 0.001)), max(x.max(), np.quantile(predicted, 0.999))
    bins = np.linspace(*span, int(np.clip(len(x) ** 0.5, 8, 50)))
    axes[1].hist(x, bins, density=True, color="0.75", label="data")
    if several:
        axes[1].hist(predicted, bins, density=True, histtype="step", color="C0", label="fit")
        _draw_means(axes[2], posterior["mean"])
    else:
        grid = np.linspace(*span, 200)
        density = np.exp(core.log_prob(logits, grid))
        axes[1].fill_between(grid, *np.quantile(density, [0.05, 0.95], axis=0), alpha=0.4, zorder=2)
        axes[1].plot(grid, density.mean(axis=0), color="C0", label="fit, with 90% band")
    axes[1].set(xlabel="value", ylabel="density", title="Fit")
    for panel in axes[:2]:
        panel.legend(frameon=False)
    return figure


def _draw_posteriors(panel: Any, logits: np.ndarray, variable: Any) -> None:
    """A few columns get a colour and a name each. Of more, the panel of means has the names."""
    count = logits.shape[1]
    if variable.ndim > 2 and count <= _MOST_COLOURS:
        names = variable[variable.dims[-1]].values
        for place, (column, name) in enumerate(zip(logits.T, names, strict=True)):
            # matplotlib leaves a label that starts with _ out of the legend.
            label = f" {wrapped(name, 20)}"
            colours = {"facecolor": (f"C{place}", 0.4), "edgecolor": f"C{place}"}
            panel.hist(column, 50, density=True, histtype="stepfilled", label=label, **colours)
        return
    for column in logits.T[:_MOST_LABELS]:
        panel.hist(column, 50, density=True, color="C0", alpha=0.7)
    shown = f", {min(count, _MOST_LABELS)} of {count} columns" if count > 1 else ""
    panel.patches[0].set_label(f"posterior{shown}")


def _draw_means(panel: Any, means: Any) -> None:
    low, middle, high = np.quantile(means.values, [0.05, 0.5, 0.95], axis=(0, 1))
    order, dim = np.argsort(middle), means.dims[-1]
    places = np.arange(len(order))
    panel.hlines(places, low[order], high[order])
    panel.plot(middle[order], places, ".")
    labels = [literal(label) for label in means[dim].values[order]]
    if len(order) <= _MOST_LABELS:
        panel.set_yticks(places, labels, fontsize=min(9, 300 / len(order)))
    panel.set(xlabel="mean, with 90% interval", title=f"Each {dim}")
