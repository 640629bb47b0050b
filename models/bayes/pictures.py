"""The picture of a fit of λ."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from cb_ppl.core import cbeta

from ..inference.arviz import InferenceData
from ..support.plotting import literal, panels, wrapped
from .exact import tabulate
from .summarised import Prior

_MAX_LABELS = 60
_MAX_COLOURS = 10
"""The length of matplotlib's colour cycle."""
_PREDICTED_SETS = 50
"""The data sets from each chain that the predictive histogram and its band use."""


def plot_lambda(idata: InferenceData) -> Figure:
    """Plot the prior, the posterior and the fit, from the result of `fit_lambda`.

    Returns:
        A matplotlib figure, which is not shown or saved.
    """
    posterior = idata.posterior
    has_several = posterior["logits"].ndim > 2
    if has_several:
        figure, (of_logits, of_data, of_means) = panels(1, 3, size=(4.2, 5.0))
        _draw_means(of_means, posterior["mean"])
    else:
        figure, (of_logits, of_data) = panels(1, 2, size=(4.2, 3.2))
    name = "population_logits" if "population_logits" in posterior else "logits"
    logits = posterior[name].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)

    _draw_posteriors(of_logits, logits, posterior[name])
    _draw_prior(of_logits, logits, posterior.attrs["prior"])
    of_logits.set(xlabel=name.replace("_", " "), ylabel="density", title="Prior and posterior")
    _draw_fit(of_data, idata)
    for panel in (of_logits, of_data):
        panel.legend(frameon=False)
    return figure


def _draw_prior(panel: Axes, logits: np.ndarray, prior: Prior) -> None:
    """Draw it over twice the width of the posterior."""
    low, high = np.quantile(logits, [0.001, 0.999])
    margin = (high - low) / 2
    grid = np.linspace(low - margin, high + margin, 300)
    density = np.exp(cbeta.log_prob(tabulate(*prior), grid))
    panel.plot(grid, density, color="black", linestyle="--", label="prior")


def _draw_fit(panel: Axes, idata: InferenceData) -> None:
    """Draw the data's histogram under those of predicted data sets."""
    x = idata.observed_data["x"].values.ravel()
    predicted = idata.posterior_predictive["x"].values[:, :_PREDICTED_SETS].reshape(-1, len(x))
    low = min(x.min(), np.quantile(predicted, 0.001))
    high = max(x.max(), np.quantile(predicted, 0.999))
    edges = np.linspace(low, high, int(np.clip(len(x) ** 0.5, 8, 50)))
    panel.hist(x, edges.tolist(), density=True, color="0.75", label="data")
    densities = [np.histogram(one, edges)[0] / (len(x) * np.diff(edges)) for one in predicted]
    lower, upper = np.quantile(densities, [0.05, 0.95], axis=0)
    panel.stairs(upper, edges, baseline=lower, fill=True, color="C0", alpha=0.3)
    panel.stairs(np.mean(densities, axis=0), edges, color="C0", label="fit, with 90% band")
    panel.set(xlabel="value", ylabel="density", title="Fit")


def _draw_posteriors(panel: Axes, logits: np.ndarray, variable: xr.DataArray) -> None:
    """A few columns get a colour and a name each. With more, only the panel of means names them."""
    count = logits.shape[1]
    if variable.ndim > 2 and count <= _MAX_COLOURS:
        names = variable[variable.dims[-1]].values
        for place, (column, name) in enumerate(zip(logits.T, names, strict=True)):
            # matplotlib leaves a label that starts with _ out of the legend.
            label = f" {wrapped(name, 20)}"
            edge = f"C{place}"
            colours: dict[str, Any] = {"facecolor": to_rgba(edge, 0.4), "edgecolor": edge}
            panel.hist(column, 50, density=True, histtype="stepfilled", label=label, **colours)
        return
    for column in logits.T[:_MAX_LABELS]:
        panel.hist(column, 50, density=True, color="C0", alpha=0.7)
    shown = f", {min(count, _MAX_LABELS)} of {count} columns" if count > 1 else ""
    panel.patches[0].set_label(f"posterior{shown}")


def _draw_means(panel: Axes, means: xr.DataArray) -> None:
    low, middle, high = np.quantile(means.values, [0.05, 0.5, 0.95], axis=(0, 1))
    order = np.argsort(middle)
    dim = means.dims[-1]
    places = np.arange(len(order))
    panel.hlines(places, low[order], high[order])
    panel.plot(middle[order], places, ".")
    labels = [literal(label) for label in means[dim].values[order]]
    if len(order) <= _MAX_LABELS:
        panel.set_yticks(places, labels, fontsize=min(9, 300 / len(order)))
    panel.set(xlabel="mean, with 90% interval", title=f"Each {dim}")
