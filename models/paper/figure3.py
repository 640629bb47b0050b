"""Figure 3: the warp f_γ."""

import numpy as np

from ..data import warp
from ..support.plotting import panels
from .findings import Findings, Section


def report(findings: Findings) -> Section:
    figure, (panel,) = panels(size=(4.4, 2.8))
    x = np.linspace(0, 1, 500)
    for gamma in (-0.5, -0.25, 0.0, 0.25, 0.5):
        panel.plot(x, warp(x, gamma), label=f"γ = {gamma:g}")
    panel.set(xlabel="x", ylabel="warped x")
    figure.legend(frameon=False, loc="outside right center")
    return Section("Figure 3", "The warp, from binary data to constant data.", figure)
