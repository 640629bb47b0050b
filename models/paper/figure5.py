"""Figure 5: Gaussian and beta likelihoods, with and without their normalising constants."""

from ..support.plotting import panels
from .figure4 import MEASURES
from .findings import Findings, Section
from .presets import Preset
from .trials import Trial

PAIRS = ("gaussian", "gaussian-unnormalised"), ("beta", "beta-unnormalised")


def trials(preset: Preset) -> list[Trial]:
    return [
        Trial(name, seed, warp)
        for seed in range(preset.seeds)
        for warp in preset.warps
        for name in ("cb", *PAIRS[0], *PAIRS[1])
    ]


def report(findings: Findings) -> Section:
    warps = findings.preset.warps
    figure, axes = panels(2, 4, size=(2.8, 2.6))
    claims = []
    for row, pair in zip(axes.reshape(2, -1), PAIRS, strict=True):
        for panel, measure in zip(row, MEASURES, strict=True):
            for name in pair:
                findings.curve(panel, measure, name, "warp", warps)
            claims.append(findings.beats(measure, *pair, warp=warps))
        row[0].legend(frameon=False, fontsize=7)
    claims += [
        findings.beats("elbo", "beta", "cb"),
        findings.beats("elbo", "beta", "gaussian"),
    ]
    for measure in ("inception_parameters", "inception_samples"):
        claims += [findings.beats(measure, "cb", other) for other in ("beta", "gaussian")]
    text = (
        "A negative γ makes exact 0s and 1s. There the beta's data is clipped to "
        "[1e-4, 1 − 1e-4], as in the paper, and the Gaussian's likelihood is unbounded. "
        "Claims that name no γ are at γ = 0."
    )
    return Section("Figure 5", text, figure, claims=claims)
