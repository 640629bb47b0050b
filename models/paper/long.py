"""Table 1 again, with one long trial for each of four likelihoods."""

import pandas as pd

from .findings import NAMES, Claim, Findings, Section, verdict
from .presets import Preset
from .table1 import PUBLISHED
from .trials import Trial


def trials(preset: Preset) -> list[Trial]:
    return [
        Trial(name, 0, colour=True, long=True) for name in ("cb", "bernoulli", "gaussian", "beta")
    ]


def report(findings: Findings) -> Section:
    names = [name for name in PUBLISHED.index if "unnormalised" not in name]
    published = PUBLISHED.loc[names]

    def ours(measure: str) -> pd.Series:
        found = (findings.by_seed(measure, name, colour=True, long=True) for name in names)
        return pd.Series([seeds.mean() for seeds in found], names)

    elbo = ours("elbo")
    table = pd.DataFrame(
        {
            "ELBO": elbo.map("{:.0f}".format),
            "published": published.elbo,
            "share of it": (elbo / published.elbo).map("{:.0%}".format),
            "15-NN accuracy": ours("knn_accuracy").map("{:.2f}".format),
            "published accuracy": published.knn_accuracy,
        }
    )
    gap = elbo["cb"] - elbo["bernoulli-corrected"]
    holds = "unclear" if pd.isna(gap) else verdict(gap > 0)
    claim = Claim("ELBO: CB above Bernoulli with μ⁻¹, one seed", "by 91", f"by {gap:.0f}", holds)
    text = (
        f"One seed, for {findings.preset.long_colour_epochs} epochs in batches of 50. The networks "
        "and likelihoods are the paper's. Training starts more gently: with centred inputs, the "
        "decoder at the data's mean, an epoch of KL warm-up, a cosine schedule and gradients "
        "clipped by their norm."
    )
    table = table.rename(NAMES).rename_axis("likelihood")
    return Section("Table 1, trained longer", text, table=table, claims=[claim])
