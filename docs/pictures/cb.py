"""Draws cb.png."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from cb_ppl import core

figure = Figure((9, 3), layout="constrained")
densities, means = figure.subplots(1, 2)
x, logits = np.linspace(0, 1, 300), np.linspace(-30, 30, 300)
for logit in (-8.0, -2.0, 0.0, 4.0):
    densities.plot(x, np.exp(core.log_prob(logit, x)), label=f"η = {logit:g}")
densities.set(xlabel="x", title="The density")
means.plot(logits, core.mean(logits), label="the mean")
means.plot(logits, expit(logits), ":", label="λ")
means.set(xlabel="η", title="The mean is not λ")
for panel in (densities, means):
    panel.legend(frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
