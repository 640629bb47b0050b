"""The β-VAE sweep."""

from ..support.plotting import panels
from .findings import Findings, Section
from .presets import Preset
from .trials import Trial


def trials(preset: Preset) -> list[Trial]:
    return [
        Trial(name, seed, beta=beta)
        for seed in range(preset.seeds)
        for beta in preset.betas
        for name in ("cb", "bernoulli")
    ]


def report(findings: Findings) -> Section:
    betas = findings.preset.betas
    measures = "elbo", "knn_accuracy"
    figure, axes = panels(1, 2, size=(3.4, 2.7))
    for panel, measure in zip(axes, measures, strict=True):
        for name in ("cb", "bernoulli-corrected", "bernoulli"):
            findings.curve(panel, measure, name, "beta", betas)
    axes[0].legend(frameon=False, fontsize=8)
    claims = [
        findings.beats("elbo", "cb", other, beta=betas)
        for other in ("bernoulli", "bernoulli-corrected")
    ]
    text = "Trained with the KL term weighted by β, and scored by the plain ELBO."
    return Section("The β sweep", text, figure, claims=claims)
