"""Figure 2: samples from the CB, Bernoulli and Gaussian VAEs."""

import numpy as np
import pandas as pd

from ..support.plotting import draw_items, panels
from .findings import NAMES, Claim, Estimate, Findings, Section
from .presets import Preset
from .trials import SHOWN, Trial, dataset

_LIKELIHOODS = ("cb", "bernoulli", "gaussian")


def trials(preset: Preset) -> list[Trial]:
    return [Trial(name, seed) for seed in range(preset.seeds) for name in _LIKELIHOODS]


def report(findings: Findings) -> Section:
    data = dataset(*findings.preset.data(colour=False), findings.data_dir).train.at_most(SHOWN)
    figure, axes = panels(1, 4, size=(2.3, 2.5))
    draw_items(axes[0], data.read().reshape(-1, *data.shape), columns=6)
    axes[0].set_title("data")
    grey: dict[str, dict[int, float]] = {name: {} for name in _LIKELIHOODS}
    for trial in trials(findings.preset):
        panel = axes[1 + _LIKELIHOODS.index(trial.likelihood)]
        panel.set_title(NAMES[trial.likelihood])
        path = trial.folder(findings.out) / "parameters.npy"
        if path.exists():
            images = np.load(path)
            grey[trial.likelihood][trial.seed] = np.mean((images > 0.1) & (images < 0.9))
            if trial.seed == 0:
                draw_items(panel, images, columns=6)

    claims = []
    for other in _LIKELIHOODS[1:]:
        gap = Estimate.of(pd.Series(grey[other]) - pd.Series(grey["cb"]))
        text = f"CB samples are sharper than {NAMES[other]} ones"
        claims.append(Claim(text, "by eye", f"share of grey pixels lower by {gap}", gap.above()))
    text = "The decoder's parameter for draws of z. A pixel between 0.1 and 0.9 counts as grey."
    return Section("Figure 2", text, figure, claims=claims)
