"""Figure 4: the CB against the Bernoulli loss, on warped data."""

from ..support.plotting import panels
from .findings import NAMES, Claim, Estimate, Findings, Section
from .presets import Preset
from .trials import Trial

_PUBLISHED = {"cb": 1470, "bernoulli-corrected": 1416, "bernoulli": 1139}
"""ELBOs at γ = 0, from the authors' poster."""
MEASURES = ("elbo", "inception_parameters", "inception_samples", "knn_accuracy")


def trials(preset: Preset) -> list[Trial]:
    return [Trial("cb", seed, long=True) for seed in range(preset.seeds)] + [
        Trial(name, seed, warp)
        for seed in range(preset.seeds)
        for warp in preset.warps
        for name in ("cb", "bernoulli")
    ]


def report(findings: Findings) -> Section:
    warps = findings.preset.warps
    figure, axes = panels(1, 4, size=(2.8, 2.9))
    for panel, measure in zip(axes, MEASURES, strict=True):
        for name in _PUBLISHED:
            findings.curve(panel, measure, name, "warp", warps)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)

    claims = []
    for name, published in _PUBLISHED.items():
        ours = findings.estimate("elbo", name)
        close = ours.near(published, 0.03)
        claims.append(
            Claim(f"{NAMES[name]} ELBO at γ = 0, to 3%", str(published), str(ours), close)
        )
    cb = findings.estimate("elbo", "cb", long=True)
    gap = Estimate.of(findings.gap("elbo", "cb", "bernoulli"))
    reached = f"The CB ELBO passes the published one in {findings.preset.long_epochs} epochs"
    claims += [
        Claim(reached, str(_PUBLISHED["cb"]), str(cb), cb.above(_PUBLISHED["cb"])),
        Claim("CB gains 300 nats, to 20%", "about 300", str(gap), gap.near(300, 0.2)),
        findings.beats("elbo", "cb", "bernoulli-corrected", "by 54"),
        findings.beats("elbo", "bernoulli-corrected", "bernoulli", "by 277"),
        findings.beats("elbo", "cb", "bernoulli-corrected", warp=warps),
        findings.beats("log_likelihood", "cb", "bernoulli-corrected", warp=warps),
        *(findings.beats(m, "cb", "bernoulli", warp=warps) for m in ("log_likelihood", *MEASURES)),
    ]
    text = "Each γ is other data, so compare the curves at one γ, not along it."
    return Section("Figure 4", text, figure, claims=claims)
