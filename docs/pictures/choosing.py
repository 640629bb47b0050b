"""Draws choosing.png."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from cb_ppl import pyro as dist

torch.manual_seed(0)
CB, Cobin = dist.ContinuousBernoulli, dist.ContinuousBinomial
figure = Figure((10, 5.4), layout="constrained")
smooth, levels, inflated, rounded, tight, simplex = figure.subplots(2, 3).flat
grid, classes = torch.linspace(0.002, 0.998, 300), torch.tensor([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])

for panel, d, title in [
    (smooth, CB(logits=-4.0), "A smooth slope\nContinuousBernoulli"),
    (
        inflated,
        dist.ZeroOneInflated(Cobin(3, logits=0.5), -1.5, -1.0),
        "Exact 0s and 1s\nZeroOneInflated",
    ),
    (tight, Cobin(25, logits=2.0), "Tightly spread\nContinuousBinomial"),
]:
    panel.hist(d.sample((3000,)), 40, range=(0, 1), density=True, color="0.8")
    panel.plot(grid, d.log_prob(grid).exp())
    panel.set(title=title, yticks=[])

for panel, base, edges, title in [
    (levels, CB(logits=-7.0), torch.linspace(0, 1, 17), "Grey levels\nBinned, with equal bins"),
    (rounded, Cobin(2, logits=-1.5), classes, "Rounded, or in classes\nBinned, with edges"),
]:
    d, bins = dist.Binned(base, edges), torch.arange(len(edges) - 1)
    observed = d.sample((1000,)).long().bincount(minlength=len(bins)) / 1000
    panel.bar(edges[:-1], observed, edges.diff(), align="edge", color="0.8", edgecolor="white")
    panel.plot(edges[:-1] + edges.diff() / 2, d.log_prob(bins).exp(), "o")
    panel.set(title=title, yticks=[])

corners = torch.tensor([[0, 0], [1, 0], [0.5, 0.87]])
points = dist.ContinuousCategorical(logits=torch.tensor([6.0, 3, -6])).sample((900,)) @ corners
simplex.fill(*corners.T, fill=False, edgecolor="0.5")
simplex.plot(*points.T, ".", markersize=2)
simplex.set(title="Three parts of a whole\nContinuousCategorical", aspect="equal")
simplex.set_axis_off()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
