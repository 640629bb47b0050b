"""Draws mixture.png, from the first example of mixture.md."""

import re
from pathlib import Path

import pyro
import torch
from matplotlib.figure import Figure

from cb_ppl.pyro import ContinuousBernoulli

page = (Path(__file__).parents[1] / "mixture.md").read_text()
example = {}
exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], example)
x, counts = example["x"], pyro.param("counts").detach().sort(descending=True).values
weights = counts / counts.sum()
components = ContinuousBernoulli(logits=example["found"].detach())

figure = Figure((10, 3.1), layout="constrained")
scatter, *columns = figure.subplots(1, 3)
first = (weights.log() + components.log_prob(x[:, None]).sum(-1)).softmax(-1)[:, 0]
points = scatter.scatter(*x.T, c=first, s=8, cmap="coolwarm_r", vmin=0, vmax=1)
scatter.set(xlabel="column 1", ylabel="column 2")
figure.colorbar(points, label="probability of component 1")

grid = torch.linspace(0, 1, 200)
densities = weights[:, None] * components.log_prob(grid[:, None, None]).exp()
for d, panel in enumerate(columns):
    panel.hist(x[:, d], 20, range=(0, 1), density=True, color="0.85")
    for k, colour in enumerate(["tab:blue", "tab:red"]):
        label = f"component {k + 1}, weight {weights[k]:.2f}"
        panel.plot(grid, densities[:, k, d], color=colour, label=label)
    panel.plot(grid, densities[..., d].sum(-1), "k--", label="mixture")
    panel.set(xlabel=f"column {d + 1}", ylabel="density", ylim=(0, 6.5))
columns[0].legend(frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
