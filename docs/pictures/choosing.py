"""Draws choosing.png."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from cb_ppl import pyro as laws

torch.manual_seed(0)
CB, Cobin = laws.ContinuousBernoulli, laws.ContinuousBinomial
figure = Figure((10, 5.4), layout="constrained")
smooth, levels, ends, rounded, tight, shares = figure.subplots(2, 3).flat
grid, classes = torch.linspace(0.002, 0.998, 300), torch.tensor([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])

for panel, law, title in [
    (smooth, CB(logits=-4.0), "A smooth slope\nContinuousBernoulli"),
    (
        ends,
        laws.ZeroOneInflated(Cobin(3, logits=0.5), -1.5, -1.0),
        "Exact 0s and 1s\nZeroOneInflated",
    ),
    (tight, Cobin(25, logits=2.0), "Tightly spread\nContinuousBinomial"),
]:
    panel.hist(law.sample((3000,)), 40, range=(0, 1), density=True, color="0.8")
    panel.plot(grid, law.log_prob(grid).exp())
    panel.set(title=title, yticks=[])

for panel, base, edges, title in [
    (levels, CB(logits=-7.0), torch.linspace(0, 1, 17), "Grey levels\nBinned, with equal cells"),
    (rounded, Cobin(2, logits=-1.5), classes, "Rounded, or in classes\nBinned, with edges"),
]:
    law, cells = laws.Binned(base, edges), torch.arange(len(edges) - 1)
    observed = law.sample((1000,)).long().bincount(minlength=len(cells)) / 1000
    panel.bar(edges[:-1], observed, edges.diff(), align="edge", color="0.8", edgecolor="white")
    panel.plot(edges[:-1] + edges.diff() / 2, law.log_prob(cells).exp(), "o")
    panel.set(title=title, yticks=[])

corners = torch.tensor([[0, 0], [1, 0], [0.5, 0.87]])
points = laws.ContinuousCategorical(logits=torch.tensor([6.0, 3, -6])).sample((900,)) @ corners
shares.fill(*corners.T, fill=False, edgecolor="0.5")
shares.plot(*points.T, ".", markersize=2)
shares.set(title="Shares of three parts\nContinuousCategorical", aspect="equal")
shares.set_axis_off()
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
