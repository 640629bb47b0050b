"""Beyond the paper: what its clip on λ hid."""

import pandas as pd

from .findings import Claim, Estimate, Findings, Section, paired
from .presets import Preset
from .trials import MEASURES, Trial

_ROWS = {
    "CB with the paper's clip": ("cb", True),
    "torch's CB": ("torch-cb", False),
    "exact CB": ("cb", False),
    "Beta": ("beta", True),  # it has no logit to clip; this shares Figure 5's trial
}
"""Each row's likelihood, and whether its logits are clipped."""


def trials(preset: Preset) -> list[Trial]:
    return [
        Trial(name, seed, colour=colour, clipped=clipped)
        for seed in range(preset.seeds)
        for colour in (False, True)
        for name, clipped in _ROWS.values()
    ]


def report(findings: Findings) -> Section:
    columns = {}
    claims = []
    for colour, data in ((False, "grey"), (True, "colour")):
        for measure in ("elbo", "bits_per_dim", "knn_accuracy"):
            columns[f"{data}: {MEASURES[measure]}"] = {
                row: findings.estimate(measure, name, colour=colour, clipped=clipped)
                for row, (name, clipped) in _ROWS.items()
            }
        elbo = {
            row: findings.by_seed("elbo", name, colour=colour, clipped=clipped)
            for row, (name, clipped) in _ROWS.items()
        }
        for row in _ROWS:
            if row != "exact CB":
                gap = Estimate.of(paired(elbo["exact CB"], elbo[row]))
                text = f"ELBO, {data} images: exact CB above {row}"
                claims.append(Claim(text, "not in the paper", gap.margin, gap.above()))
    text = (
        "The same networks, training and epochs, at γ = 0. torch's CB is scored as torch computes "
        "it, although past a logit of 15.9 that is no density."
    )
    table = pd.DataFrame(columns).rename_axis("likelihood")
    return Section("Beyond the paper", text, table=table, claims=claims)
