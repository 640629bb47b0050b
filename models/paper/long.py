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
    found = (findings.by_seed("elbo", name, colour=True, long=True).mean() for name in names)
    elbo = pd.Series(found, names)
    table = pd.DataFrame({"ELBO": elbo.round(), "published": PUBLISHED.elbo[elbo.index]})
    table["share of it"] = (elbo / table.published).map("{:.0%}".format)
    gap = elbo["cb"] - elbo["bernoulli-corrected"]
    holds = "unclear" if pd.isna(gap) else verdict(gap > 0)
    claim = Claim("ELBO: CB above Bernoulli with μ⁻¹, one seed", "by 91", f"by {gap:.0f}", holds)
    text = (
        f"One seed, for {findings.preset.long_colour_epochs} epochs in batches of 50. The networks "
        "and likelihoods are the paper's. Training starts more gently: with centred inputs, the "
        "decoder at the data's mean, an epoch of KL warm-up, a cosine schedule and gradients "
        "clipped by their norm."
    )
    return Section(
        "Table 1, trained longer",
        text,
        None,
        table.rename(NAMES).rename_axis("likelihood"),
        [claim],
    )
